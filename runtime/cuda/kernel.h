/* A kernel's PTX, and what the driver has made of it. */
#ifndef DIMGUARD_RUNTIME_CUDA_KERNEL_H
#define DIMGUARD_RUNTIME_CUDA_KERNEL_H

#include <stdbool.h>

#include "runtime/cuda/driver.h"

typedef struct cuda_kernel {
    const char *ptx;
    bool states_needs; /* It has the line RT_GPU_NEEDS, and the parameters that come with that. */
    int threads;
    int shared_bytes;
    int uses_partials;
    cuda_handle module;
    _Atomic(cuda_handle) function; /* NULL until it is loaded. */
} cuda_kernel;

/* It touches no driver. The text must outlive the kernel. */
void cuda_kernel_init(cuda_kernel *kernel, const char *ptx);

/* On the device that has been entered, unless it is loaded. The driver takes up to a second to
 * compile one, and most variants have tiles for sizes that never come. */
void cuda_kernel_load(cuda_kernel *kernel);

#endif
