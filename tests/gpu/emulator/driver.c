/* The driver's functions. They refuse what the real ones do: no current context, empty launches,
 * too much shared memory, and memory that is not the GPU's. */
#include "runtime/cuda/driver.h"

#include <pthread.h>
#include <stdlib.h>

#include "tests/gpu/emulator/streams.h"

#define INVALID_VALUE 1
#define INVALID_CONTEXT 201
#define INVALID_PTX 218
#define ILLEGAL_ADDRESS 700

/* The names and parameters are the driver's. */
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-*, readability-identifier-naming)
#define DECLARE(name, ...) MOCK_API int name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)
DECLARE(cuMemcpyDtoDAsync_v2, void *to, const void *from, size_t bytes, uintptr_t stream)

#pragma GCC diagnostic ignored "-Wunused-parameter"

mock_gpu mock = {true, 12040, 1, 90, .free_bytes = (size_t)1 << 31};

static _Thread_local int context_depth;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *fault = "an error of the emulator's";

static void unlock(const int *unused)
{
    pthread_mutex_unlock(&lock);
}

/* For the rest of the block, no other thread is inside the driver. */
#define EXCLUSIVELY                                                                                \
    __attribute__((cleanup(unlock), unused)) const int locked_ = pthread_mutex_lock(&lock)

static int accept_if(bool is_valid)
{
    if (context_depth == 0)
        return INVALID_CONTEXT;
    return is_valid ? CUDA_OK : INVALID_VALUE;
}

int cuInit(unsigned flags)
{
    return mock.device_count > 0 ? CUDA_OK : CUDA_NO_DEVICE;
}

int cuDriverGetVersion(int *version)
{
    *version = mock.version;
    return CUDA_OK;
}

int cuGetErrorString(int status, const char **text)
{
    *text = fault;
    return CUDA_OK;
}

int cuDeviceGetCount(int *count)
{
    *count = mock.device_count;
    return CUDA_OK;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return CUDA_OK;
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = attribute == CUDA_CAPABILITY_MAJOR ? mock.architecture / 10 : mock.architecture % 10;
    return CUDA_OK;
}

int cuDevicePrimaryCtxRetain(cuda_handle *context, int device)
{
    *context = &mock;
    return CUDA_OK;
}

int cuCtxPushCurrent_v2(cuda_handle context)
{
    context_depth++;
    return CUDA_OK;
}

int cuCtxPopCurrent_v2(cuda_handle *context)
{
    return context_depth-- > 0 ? CUDA_OK : INVALID_CONTEXT;
}

int cuCtxSynchronize(void)
{
    EXCLUSIVELY;
    mock.counts.waits++;
    stream_finish_all();
    return accept_if(true);
}

int cuMemAlloc_v2(void **address, size_t bytes)
{
    EXCLUSIVELY;
    if (accept_if(bytes > 0) != CUDA_OK)
        return accept_if(false);
    uint64_t made = device_allocate(bytes);
    memcpy((void *)address, &made, sizeof made);
    return made ? CUDA_OK : CUDA_OUT_OF_MEMORY;
}

int cuMemFree_v2(void *address)
{
    EXCLUSIVELY;
    stream_finish_all();
    return accept_if(device_free((uintptr_t)address));
}

static char *on_device(const void *address, size_t bytes)
{
    return device_locate((uintptr_t)address, bytes);
}

static int copy(uintptr_t stream, void *to, const void *from, size_t bytes, bool is_staged)
{
    int status = accept_if(to && from && !on_device(to, 1) && !on_device(from, 1));
    if (status == CUDA_OK)
        stream_copy(stream, to, from, bytes, is_staged);
    return status;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream)
{
    EXCLUSIVELY;
    mock.uploaded_bytes += bytes;
    return copy(stream, on_device(to, bytes), from, bytes, true);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream)
{
    EXCLUSIVELY;
    mock.downloaded_bytes += bytes;
    return copy(stream, to, on_device(from, bytes), bytes, false);
}

/* For tests that stand in for another library. */
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream)
{
    EXCLUSIVELY;
    return copy(stream, on_device(to, bytes), on_device(from, bytes), bytes, false);
}

int cuStreamSynchronize(uintptr_t stream)
{
    EXCLUSIVELY;
    mock.counts.waits++;
    const char *found = stream_wait(stream);
    fault = found ? found : fault;
    return found ? ILLEGAL_ADDRESS : accept_if(true);
}

int cuModuleLoadDataEx(cuda_handle *module, const void *image, unsigned option_count, int *options,
                       uintptr_t *values)
{
    if (mock.on_load)
        mock.on_load(image);
    EXCLUSIVELY;
    char *log = NULL;
    size_t log_bytes = 0;
    for (unsigned i = 0; i < option_count; i++) {
        if (options[i] == CUDA_JIT_ERROR_LOG)
            memcpy((void *)&log, &values[i], sizeof log);
        if (options[i] == CUDA_JIT_ERROR_LOG_BYTES)
            log_bytes = values[i];
    }
    *module = ptx_parse(image, log, log_bytes);
    mock.modules_held += *module != NULL;
    return *module ? accept_if(true) : INVALID_PTX;
}

int cuModuleUnload(cuda_handle module)
{
    EXCLUSIVELY;
    stream_finish_all();
    ptx_free(module);
    mock.modules_held--;
    return accept_if(true);
}

int cuModuleGetFunction(cuda_handle *function, cuda_handle module, const char *name)
{
    const ptx_kernel *kernel = *function = module;
    const char *entry = strstr(kernel->text, ".entry ");
    return accept_if(entry && strncmp(entry + strlen(".entry "), name, strlen(name)) == 0);
}

int cuFuncSetAttribute(cuda_handle function, int attribute, int value)
{
    ptx_kernel *kernel = function;
    int status = accept_if(attribute == CUDA_MAX_DYNAMIC_SHARED && value >= 0 &&
                           kernel->shared_bytes + (size_t)value <= MAX_SHARED_BYTES);
    if (status == CUDA_OK)
        kernel->max_dynamic_bytes = (size_t)value;
    return status;
}

static int describe(ptx_launch *launch, const cuda_kernel_node *node)
{
    const ptx_kernel *kernel = node->function;
    *launch =
        (ptx_launch){kernel, node->grid[0], node->block[0], .dynamic_bytes = node->shared_bytes};
    for (size_t i = 0, start = 0; i < (size_t)kernel->parameter_count;
         start = kernel->parameter_ends[i++])
        memcpy(launch->parameters + start, node->parameters[i], kernel->parameter_ends[i] - start);
    return accept_if(launch->blocks > 0 && launch->blocks <= INT32_MAX && launch->threads > 0 &&
                     launch->threads % WARP == 0 && launch->threads <= kernel->max_threads &&
                     node->grid[1] * node->grid[2] * node->block[1] * node->block[2] == 1 &&
                     launch->dynamic_bytes <= kernel->max_dynamic_bytes);
}

int cuLaunchKernel(cuda_handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   uintptr_t stream, void **parameters, void **extra)
{
    EXCLUSIVELY;
    ptx_launch launch;
    int status = describe(&launch, &(cuda_kernel_node){function,
                                                       {grid_x, grid_y, grid_z},
                                                       {block_x, block_y, block_z},
                                                       shared_bytes,
                                                       parameters,
                                                       extra});
    if (status == CUDA_OK)
        stream_launch(stream, &launch);
    return status;
}

typedef struct graph_node {
    struct graph_node *next;
    ptx_launch launch;
} graph_node;

/* A graph and what is instantiated from it are one object. It must be a chain. */
typedef struct chain {
    int references;
    graph_node *first;
    graph_node *last;
} chain;

int cuGraphCreate(cuda_handle *graph, unsigned flags)
{
    chain *made = *graph = ptx_allocate(1, sizeof *made);
    made->references = 1;
    return accept_if(true);
}

int cuGraphAddKernelNode(cuda_handle *node, cuda_handle graph, const cuda_handle *after,
                         size_t after_count, const cuda_kernel_node *kernel)
{
    chain *own = graph;
    if (own->last && (after_count != 1 || *after != own->last))
        return INVALID_VALUE;
    graph_node *added = *node = ptx_allocate(sizeof *added, 1);
    *(own->last ? &own->last->next : &own->first) = added;
    own->last = added;
    return describe(&added->launch, kernel);
}

int cuGraphInstantiateWithFlags(cuda_handle *runnable, cuda_handle graph, unsigned long long flags)
{
    ((chain *)graph)->references++;
    *runnable = graph;
    return accept_if(true);
}

int cuGraphLaunch(cuda_handle runnable, uintptr_t stream)
{
    EXCLUSIVELY;
    mock.graph_launches++;
    for (const graph_node *each = ((const chain *)runnable)->first; each; each = each->next)
        stream_launch(stream, &each->launch);
    return accept_if(true);
}

int cuGraphDestroy(cuda_handle graph)
{
    chain *own = graph;
    if (--own->references > 0)
        return accept_if(true);
    for (graph_node *each = own->first, *next = NULL; each; each = next) {
        next = each->next;
        free(each);
    }
    free(own);
    return accept_if(true);
}

int cuGraphExecDestroy(cuda_handle runnable)
{
    return cuGraphDestroy(runnable);
}

// NOLINTEND(misc-unused-parameters, readability-non-const-*, readability-identifier-naming)
