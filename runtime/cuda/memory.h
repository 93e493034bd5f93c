/* GPU memory. The driver takes longer to allocate than most kernels run, so released blocks are
 * kept for reuse: at most twice the bytes that were once in use at the same time. */
#ifndef DIMGUARD_RUNTIME_CUDA_MEMORY_H
#define DIMGUARD_RUNTIME_CUDA_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

#include "runtime/buffer.h"

rt_buffer *cuda_allocate(int64_t device, size_t bytes);

/* Exactly that many bytes, which go back to the driver when they are released. */
rt_buffer *cuda_allocate_exactly(int64_t device, size_t bytes);

/* They have finished when they return. */
void cuda_upload(int64_t device, void *to, const void *from, size_t bytes);
void cuda_download(int64_t device, void *to, const void *from, size_t bytes);

/* A program has been loaded, or is gone. Blocks are kept only while there is one, and each takes
 * the kept blocks with it, since it may be the one that needed them. */
void cuda_note_user(bool arrives);

/* Gives the kept blocks back to the driver. */
void cuda_trim(void);

#endif
