/* Kernels and constants on a GPU. The programs of one function load each of them once. */
#ifndef DIMGUARD_RUNTIME_CUDA_RESOURCES_H
#define DIMGUARD_RUNTIME_CUDA_RESOURCES_H

#include "runtime/abi.h"
#include "runtime/buffer.h"

/* Returns a reference to a buffer whose `data` is a cuda_kernel or a constant's address. Callers
 * with the same `family` share it, and must keep the source alive and unchanged while they hold it.
 * The device must have been entered. */
rt_buffer *cuda_resource_load(int64_t device, const void *family, const rt_resource *source);

/* Accepts NULL. */
void cuda_resource_release(rt_buffer *loaded);

#endif
