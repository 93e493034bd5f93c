/* A caching allocator for GPU memory. The driver takes longer to allocate than most kernels run, so
 * released blocks are kept for reuse, up to twice the peak bytes in use. */
#ifndef DIMGUARD_RUNTIME_CUDA_MEMORY_H
#define DIMGUARD_RUNTIME_CUDA_MEMORY_H

#include <stdbool.h>
#include <stdint.h>

#include "runtime/buffer.h"

rt_buffer *cuda_allocate(int64_t device, size_t bytes);

/* Exactly that many bytes, which go back to the driver when they are released. */
rt_buffer *cuda_allocate_uncached(int64_t device, size_t bytes);

/* Call before releasing memory that was exported to another library. Its streams may still use the
 * memory, so the whole device is waited for before any block is reused. */
void cuda_note_foreign_use(int64_t device);

/* These copies are synchronous. */
void cuda_upload(int64_t device, void *to, const void *from, size_t bytes);
void cuda_download(int64_t device, void *to, const void *from, size_t bytes);

/* Call when a program is loaded (`is_loaded`) or freed. Blocks are cached only while some program
 * exists, and freeing any program empties the cache, since the blocks may have been for it. */
void cuda_note_program(bool is_loaded);

/* Gives the cached blocks back to the driver. */
void cuda_trim(void);

#endif
