/* The driver's functions over the emulator. They refuse what the real ones do: no current context,
 * empty launches, and memory that is not the GPU's. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime/cuda/driver.h"
#include "tests/gpu/emulator.h"
#include "tests/support/testing.h"

#define MOST_BLOCKS 4096
#define MOST_NODES 256
#define INVALID_VALUE 1
#define INVALID_CONTEXT 201
#define INVALID_PTX 218
#define ILLEGAL_ADDRESS 700
#define ALLOCATION_ALIGNMENT 256

/* The names and parameters are the driver's. */
// NOLINTBEGIN(misc-unused-parameters, readability-non-const-*, readability-identifier-naming)
#define DECLARE(name, ...) __attribute__((visibility("default"))) int name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)

#pragma GCC diagnostic ignored "-Wunused-parameter"

mock_gpu mock = {true, 12040, 1, 90, .free_bytes = (size_t)1 << 30};

static struct {
    uintptr_t start;
    size_t bytes;
} blocks[MOST_BLOCKS];
static _Thread_local int context_depth;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static const char *fault = "an error of the mock's";

static void unlock(const int *unused)
{
    pthread_mutex_unlock(&lock);
}

/* For the rest of the block, no other thread is inside the mock. */
#define EXCLUSIVELY                                                                                \
    __attribute__((cleanup(unlock), unused)) const int locked_ = pthread_mutex_lock(&lock)

bool mock_owns(uintptr_t address, size_t bytes)
{
    for (int i = mock.blocks_held - 1; i >= 0; i--)
        if (address - blocks[i].start < blocks[i].bytes)
            return address - blocks[i].start + bytes <= blocks[i].bytes;
    return false;
}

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
    assert_true(context_depth-- > 0);
    return CUDA_OK;
}

int cuMemAlloc_v2(void **address, size_t bytes)
{
    EXCLUSIVELY;
    if (bytes > mock.free_bytes || mock.blocks_held == MOST_BLOCKS)
        return CUDA_OUT_OF_MEMORY;
    assert_int_equal(posix_memalign(address, ALLOCATION_ALIGNMENT, bytes), 0);
    memset(*address, 0x7b, bytes);
    mock.free_bytes -= bytes;
    blocks[mock.blocks_held].start = (uintptr_t)*address;
    blocks[mock.blocks_held++].bytes = bytes;
    return accept_if(bytes > 0);
}

int cuMemFree_v2(void *address)
{
    EXCLUSIVELY;
    int place = 0;
    while (blocks[place].start != (uintptr_t)address)
        assert_true(++place < mock.blocks_held);
    mock.free_bytes += blocks[place].bytes;
    blocks[place] = blocks[--mock.blocks_held];
    free(address);
    return accept_if(true);
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream)
{
    EXCLUSIVELY;
    mock.uploaded_bytes += bytes;
    memcpy(to, from, bytes);
    return accept_if(mock_owns((uintptr_t)to, bytes) && !mock_owns((uintptr_t)from, 1));
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream)
{
    EXCLUSIVELY;
    memcpy(to, from, bytes);
    return accept_if(mock_owns((uintptr_t)from, bytes) && !mock_owns((uintptr_t)to, 1));
}

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, uintptr_t stream)
{
    EXCLUSIVELY;
    memcpy(to, from, bytes);
    return accept_if(mock_owns((uintptr_t)from, bytes) && mock_owns((uintptr_t)to, bytes));
}

int cuStreamSynchronize(uintptr_t stream)
{
    EXCLUSIVELY;
    int status = mock.launch_status;
    mock.launch_status = CUDA_OK;
    return status ? status : accept_if(true);
}

int cuModuleLoadDataEx(cuda_handle *module, const void *image, unsigned option_count, int *options,
                       uintptr_t *values)
{
    EXCLUSIVELY;
    const char *ir = gpu_ir_of(image);
    if (!ir)
        return INVALID_PTX;
    if (getenv("DIMGUARD_ASSEMBLE"))
        assert_true(gpu_assemble(image));
    emulated_kernel *kernel = *module = memory_alloc(sizeof *kernel);
    *kernel = emulator_compile(ir);
    mock.modules_held++;
    return accept_if(true);
}

int cuModuleUnload(cuda_handle module)
{
    EXCLUSIVELY;
    rt_buffer_release(((emulated_kernel *)module)->code);
    memory_free(module);
    mock.modules_held--;
    return accept_if(true);
}

int cuModuleGetFunction(cuda_handle *function, cuda_handle module, const char *name)
{
    *function = module;
    return accept_if(strcmp(name, RT_ENTRY_NAME) == 0);
}

int cuFuncSetAttribute(cuda_handle function, int attribute, int value)
{
    return accept_if(attribute == CUDA_MOST_DYNAMIC_SHARED);
}

int cuLaunchKernel(cuda_handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   uintptr_t stream, void **parameters, void **extra)
{
    EXCLUSIVELY;
    int status = accept_if(grid_x > 0 && grid_x <= INT32_MAX && block_x == RT_GPU_THREADS &&
                           grid_y * grid_z * block_y * block_z == 1 &&
                           shared_bytes <= RT_GPU_SHARED_SCRATCH_BYTES);
    if (status || mock.launch_status)
        return status;
    const char *failure = emulator_launch(function, grid_x, shared_bytes, parameters);
    if (failure) {
        fault = failure;
        mock.launch_status = ILLEGAL_ADDRESS;
    }
    return CUDA_OK;
}

/* A graph and what is instantiated from it are one object. */
typedef struct mock_graph {
    int references;
    int count;
    arena copies;
    cuda_kernel_node nodes[MOST_NODES];
} mock_graph;

int cuGraphCreate(cuda_handle *graph, unsigned flags)
{
    mock_graph *made = *graph = memory_alloc(sizeof *made);
    made->references = 1;
    return accept_if(true);
}

int cuGraphAddKernelNode(cuda_handle *node, cuda_handle graph, const cuda_handle *after,
                         size_t after_count, const cuda_kernel_node *kernel)
{
    mock_graph *own = graph;
    assert_true(own->count < MOST_NODES);
    bool is_chained =
        own->count == 0 || (after_count == 1 && *after == &own->nodes[own->count - 1]);
    cuda_kernel_node *copy = *node = &own->nodes[own->count++];
    *copy = *kernel;
    copy->parameters = ARENA_ARRAY(&own->copies, void *, 4);
    for (int i = 0; i < 4; i++) {
        int count = i == 0 ? ((emulated_kernel *)kernel->function)->argument_count : 1;
        copy->parameters[i] = ARENA_COPY(&own->copies, int64_t, kernel->parameters[i], count);
    }
    return accept_if(is_chained);
}

int cuGraphInstantiateWithFlags(cuda_handle *runnable, cuda_handle graph, unsigned long long flags)
{
    ((mock_graph *)graph)->references++;
    *runnable = graph;
    return accept_if(true);
}

int cuGraphLaunch(cuda_handle runnable, uintptr_t stream)
{
    EXCLUSIVELY;
    const mock_graph *graph = runnable;
    mock.graph_launches++;
    int status = CUDA_OK;
    for (const cuda_kernel_node *each = graph->nodes; !status && each < graph->nodes + graph->count;
         each++)
        status = cuLaunchKernel(each->function, each->grid[0], each->grid[1], each->grid[2],
                                each->block[0], each->block[1], each->block[2], each->shared_bytes,
                                stream, each->parameters, each->extra);
    return status;
}

int cuGraphDestroy(cuda_handle graph)
{
    mock_graph *own = graph;
    if (--own->references == 0) {
        arena_clear(&own->copies);
        memory_free(own);
    }
    return accept_if(true);
}

int cuGraphExecDestroy(cuda_handle runnable)
{
    return cuGraphDestroy(runnable);
}

// NOLINTEND(misc-unused-parameters, readability-non-const-*, readability-identifier-naming)
