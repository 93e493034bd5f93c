/* GPU memory. The driver takes longer to allocate than most kernels run, so released blocks are
 * kept for reuse. */
#ifndef DIMGUARD_RUNTIME_CUDA_MEMORY_H
#define DIMGUARD_RUNTIME_CUDA_MEMORY_H

#include <stdint.h>

#include "runtime/buffer.h"

rt_buffer *cuda_allocate(int64_t device, size_t bytes);

/* Exactly that many bytes, which go back to the driver when they are released. */
rt_buffer *cuda_allocate_exactly(int64_t device, size_t bytes);

/* They have finished when they return. */
void cuda_upload(int64_t device, void *to, const void *from, size_t bytes);
void cuda_download(int64_t device, void *to, const void *from, size_t bytes);

/* Copies consecutive pieces of that many bytes to the places, within the GPU. */
void cuda_scatter(int64_t device, void *const *places, int count, const void *from, size_t bytes);

/* Gives the kept blocks back to the driver. */
void cuda_trim(void);

#endif
