/* Devices and their memory. A device is a number: 0 is the CPU, and N + 1 is cuda:N.
 * Whatever needs a GPU raises DG_ERROR_DEVICE if it cannot be used or has no memory left. */
#ifndef DIMGUARD_RUNTIME_DEVICE_H
#define DIMGUARD_RUNTIME_DEVICE_H

#include "runtime/tensor.h"

#define RT_CPU 0
#define RT_FIRST_GPU 1
#define RT_MAX_GPUS 64

/* From NULL, "cpu", "cuda" or "cuda:N". Raises DG_ERROR_ARGUMENT, and touches no driver. */
int64_t rt_device_parse(const char *name);

/* In the scratch arena. */
const char *rt_device_name(int64_t device);

/* As rt_buffer_new. The host cannot read the `data` of a GPU's buffer. */
rt_buffer *rt_device_allocate(int64_t device, size_t bytes);

/* Contiguous, with the tensor's dtype and sizes. The reference to its buffer is the caller's. */
rt_tensor rt_device_allocate_like(const rt_tensor *tensor, int64_t device);

/* The tensor in the form that programs on the device take: contiguous, and aligned if on a GPU. It
 * is copied only if necessary. The caller owns a reference to the result's buffer. */
rt_tensor rt_tensor_on_device(const rt_tensor *tensor, int64_t device);

/* As rt_tensor_copy, between any devices. The two may overlap. */
void rt_device_copy(const rt_tensor *to, const rt_tensor *from);

#endif
