/* The CUDA driver API, declared here and loaded on first use, so that building needs no CUDA. */
#ifndef DIMGUARD_RUNTIME_CUDA_DRIVER_H
#define DIMGUARD_RUNTIME_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#define CUDA_LIBRARY "libcuda.so.1"

/* CUDA 11.8, the first to read the PTX that sm_90 needs. */
#define CUDA_OLDEST_DRIVER 11080
#define CUDA_OLDEST_ARCHITECTURE 80

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NO_DEVICE = 100,
    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,
    CUDA_MAX_DYNAMIC_SHARED = 8,
    CUDA_JIT_ERROR_LOG = 5,
    CUDA_JIT_ERROR_LOG_BYTES = 6,
    CUDA_LEGACY_STREAM = 1,
    CUDA_THREAD_STREAM = 2, /* The per-thread stream, which waits for the legacy default stream. */
};

/* Contexts, modules, functions and graphs. */
typedef void *cuda_handle;

typedef struct cuda_kernel_node {
    cuda_handle function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void **parameters;
    void **extra;
} cuda_kernel_node;

/* The driver's functions, by exported name, with their parameters. All return a status. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuInit, unsigned flags)                                                                      \
    X(cuDriverGetVersion, int *version)                                                            \
    X(cuGetErrorString, int status, const char **text)                                             \
    X(cuDeviceGetCount, int *count)                                                                \
    X(cuDeviceGet, int *device, int ordinal)                                                       \
    X(cuDeviceGetAttribute, int *value, int attribute, int device)                                 \
    X(cuDevicePrimaryCtxRetain, cuda_handle *context, int device)                                  \
    X(cuCtxPushCurrent_v2, cuda_handle context)                                                    \
    X(cuCtxPopCurrent_v2, cuda_handle *context)                                                    \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuMemAlloc_v2, void **address, size_t bytes)                                                 \
    X(cuMemFree_v2, void *address)                                                                 \
    X(cuMemcpyHtoDAsync_v2, void *to, const void *from, size_t bytes, uintptr_t stream)            \
    X(cuMemcpyDtoHAsync_v2, void *to, const void *from, size_t bytes, uintptr_t stream)            \
    X(cuStreamSynchronize, uintptr_t stream)                                                       \
    X(cuModuleLoadDataEx, cuda_handle *module, const void *image, unsigned option_count,           \
      int *options, uintptr_t *values)                                                             \
    X(cuModuleUnload, cuda_handle module)                                                          \
    X(cuModuleGetFunction, cuda_handle *function, cuda_handle module, const char *name)            \
    X(cuFuncSetAttribute, cuda_handle function, int attribute, int value)                          \
    X(cuLaunchKernel, cuda_handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,     \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,                 \
      uintptr_t stream, void **parameters, void **extra)                                           \
    X(cuGraphCreate, cuda_handle *graph, unsigned flags)                                           \
    X(cuGraphAddKernelNode, cuda_handle *node, cuda_handle graph, const cuda_handle *after,        \
      size_t after_count, const cuda_kernel_node *kernel)                                          \
    X(cuGraphInstantiateWithFlags, cuda_handle *runnable, cuda_handle graph,                       \
      unsigned long long flags)                                                                    \
    X(cuGraphLaunch, cuda_handle runnable, uintptr_t stream)                                       \
    X(cuGraphExecDestroy, cuda_handle runnable)                                                    \
    X(cuGraphDestroy, cuda_handle graph)

#define CUDA_FIELD(name, ...) int (*(name))(__VA_ARGS__);
typedef struct cuda_driver {
    CUDA_FUNCTIONS(CUDA_FIELD)
} cuda_driver;

/* Valid after the first cuda_enter. */
extern cuda_driver cuda;

/* Makes the device's primary context current until the scratch arena is cleared, and then restores
 * the thread's previous one. Raises DG_ERROR_DEVICE if the driver or the device is unusable. */
void cuda_enter(int64_t device);

/* Calls `release(handle)` in the context of a device that has been entered. It never raises. */
void cuda_release(int64_t device, int (*release)(cuda_handle), cuda_handle handle);

/* The compute capability, such as 90, of a device that has been entered. */
int cuda_architecture(int64_t device);

/* Raises DG_ERROR_DEVICE unless the status is CUDA_OK. `action` is such as "load a kernel". */
void cuda_expect(int status, const char *action);

/* The stream that this thread queues its work on; see dg_use_gpu_stream. */
uintptr_t cuda_stream(void);

/* Waits for this thread's stream. A kernel's failure is reported here. */
void cuda_wait(void);

/* Takes the lock on shared GPU state, and holds it until the scratch arena is cleared. */
void cuda_lock_for_frame(void);

/* The same lock, for code that cannot raise. It is recursive. */
void cuda_lock(void);
void cuda_unlock(void);

#endif
