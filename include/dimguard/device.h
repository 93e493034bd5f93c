/* Tensors on GPUs. Compiled functions take and give them, and dg_read downloads them; ops take
 * only fake ones, which need no GPU. A device is "cpu", "cuda" or "cuda:N". */
#ifndef DIMGUARD_DEVICE_H
#define DIMGUARD_DEVICE_H

#include <dimguard/tensor.h>

/* A contiguous tensor on that device. It shares the data if the tensor is already contiguous and on
 * that device. */
DG_API dg_tensor *dg_to_device(dg_tensor *tensor, const char *device);

/* N for a tensor on cuda:N, and -1 for any other. A model that is being compiled cannot ask. */
DG_API int dg_gpu_of(const dg_tensor *tensor);

#endif
