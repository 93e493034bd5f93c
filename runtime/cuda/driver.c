#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"
#include "runtime/device.h"

typedef struct gpu_state {
    _Atomic(cuda_handle) context; /* Retained for the life of the process. */
    int architecture;
} gpu_state;

cuda_driver cuda;
static gpu_state gpus[RT_MAX_GPUS];
static bool is_loaded;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void cuda_lock(void)
{
    pthread_mutex_lock(&lock);
}

void cuda_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void unlock_deferred(void *unused)
{
    (void)unused;
    cuda_unlock();
}

void cuda_lock_for_frame(void)
{
    cuda_lock();
    arena_defer(scratch(), unlock_deferred, &lock);
}

void cuda_expect(int status, const char *action)
{
    if (status == CUDA_OK)
        return;
    const char *cause = NULL;
    (void)cuda.cuGetErrorString(status, &cause);
    raise_error(DG_ERROR_DEVICE, "the CUDA driver could not %s: %s (error %d)", action,
                cause ? cause : "unknown error", status);
}

static void find_function(void *library, const char *name, void *target)
{
    void *address = dlsym(library, name);
    if (!address)
        raise_error(DG_ERROR_DEVICE, "the CUDA driver is too old: it lacks %s", name);
    memcpy(target, (const void *)&address, sizeof address);
}

static void load_driver(void)
{
    void *library = dlopen(CUDA_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        raise_error(DG_ERROR_DEVICE, "no CUDA driver is installed: %s", dlerror());
#define FIND(name, ...) find_function(library, #name, (void *)&cuda.name);
    CUDA_FUNCTIONS(FIND)
    int version = 0;
    cuda_expect(cuda.cuDriverGetVersion(&version), "tell its version");
    if (version < CUDA_OLDEST_DRIVER)
        raise_error(DG_ERROR_DEVICE,
                    "the CUDA driver is too old: it supports CUDA %d.%d, and %d.%d is needed",
                    version / 1000, version % 1000 / 10, CUDA_OLDEST_DRIVER / 1000,
                    CUDA_OLDEST_DRIVER % 1000 / 10);
    int status = cuda.cuInit(0);
    if (status == CUDA_NO_DEVICE)
        raise_error(DG_ERROR_DEVICE, "the CUDA driver finds no GPU");
    cuda_expect(status, "start");
    is_loaded = true;
}

static int attribute_of(int handle, int attribute)
{
    int value = 0;
    cuda_expect(cuda.cuDeviceGetAttribute(&value, attribute, handle), "describe the GPU");
    return value;
}

/* A failure is not remembered, so a later call tries again. */
static void open_gpu(int ordinal)
{
    CATCH(frame)
        raise_again();
    cuda_lock_for_frame();
    gpu_state *gpu = &gpus[ordinal];
    if (gpu->context)
        return;
    if (!is_loaded)
        load_driver();
    int count = 0;
    cuda_expect(cuda.cuDeviceGetCount(&count), "count the GPUs");
    if (ordinal >= count)
        raise_error(DG_ERROR_DEVICE, "there is no cuda:%d: the CUDA driver finds %d GPU%s", ordinal,
                    count, count == 1 ? "" : "s");
    int handle = 0;
    cuda_expect(cuda.cuDeviceGet(&handle, ordinal), "find the GPU");
    gpu->architecture = 10 * attribute_of(handle, CUDA_CAPABILITY_MAJOR) +
                        attribute_of(handle, CUDA_CAPABILITY_MINOR);
    if (gpu->architecture < CUDA_OLDEST_ARCHITECTURE)
        raise_error(DG_ERROR_DEVICE, "cuda:%d is too old: it is sm_%d, and sm_%d is needed",
                    ordinal, gpu->architecture, CUDA_OLDEST_ARCHITECTURE);
    cuda_handle context = NULL;
    cuda_expect(cuda.cuDevicePrimaryCtxRetain(&context, handle), "open the GPU");
    gpu->context = context;
}

static void pop_context(void *context)
{
    (void)cuda.cuCtxPopCurrent_v2(&context);
}

void cuda_enter(int64_t device)
{
    ENSURE(device >= RT_FIRST_GPU && device < RT_FIRST_GPU + RT_MAX_GPUS);
    gpu_state *gpu = &gpus[device - RT_FIRST_GPU];
    if (!gpu->context)
        open_gpu((int)(device - RT_FIRST_GPU));
    cuda_expect(cuda.cuCtxPushCurrent_v2(gpu->context), "use the GPU on this thread");
    arena_defer(scratch(), pop_context, gpu->context);
}

void cuda_release(int64_t device, int (*release)(cuda_handle), cuda_handle handle)
{
    cuda_handle context = gpus[device - RT_FIRST_GPU].context;
    /* The push fails after the driver has shut down, which has released everything anyway. */
    if (handle && cuda.cuCtxPushCurrent_v2(context) == CUDA_OK) {
        (void)release(handle);
        pop_context(context);
    }
}

int cuda_architecture(int64_t device)
{
    return gpus[device - RT_FIRST_GPU].architecture;
}

static _Thread_local uintptr_t current_stream = CUDA_THREAD_STREAM;

uintptr_t dg_use_gpu_stream(uintptr_t stream)
{
    uintptr_t earlier = current_stream;
    current_stream = stream;
    return earlier;
}

uintptr_t cuda_stream(void)
{
    return current_stream;
}

void cuda_wait(void)
{
    cuda_expect(cuda.cuStreamSynchronize(cuda_stream()), "finish the GPU's work");
}
