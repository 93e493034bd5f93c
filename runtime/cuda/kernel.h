/* A kernel's PTX, and the module that the driver compiles from it. */
#ifndef DIMGUARD_RUNTIME_CUDA_KERNEL_H
#define DIMGUARD_RUNTIME_CUDA_KERNEL_H

#include <stdbool.h>

#include "runtime/cuda/driver.h"

typedef struct cuda_kernel {
    const char *ptx;
    bool has_needs_line; /* The PTX has the RT_GPU_NEEDS line, and its two extra parameters. */
    int threads;
    int shared_bytes;
    int uses_partials;
    cuda_handle module;
    _Atomic(cuda_handle) function; /* NULL until it is loaded. */
} cuda_kernel;

/* Does not call the driver. The text must outlive the kernel. */
void cuda_kernel_init(cuda_kernel *kernel, const char *ptx);

/* Loads the kernel on the entered device, if it is not loaded yet. Loading is lazy because the
 * driver takes up to a second per kernel, and most variants have kernels for sizes that never
 * occur. */
void cuda_kernel_load(cuda_kernel *kernel);

#endif
