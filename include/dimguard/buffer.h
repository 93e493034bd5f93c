/* Plain arrays in host memory, for calls that must not allocate. */
#ifndef DIMGUARD_BUFFER_H
#define DIMGUARD_BUFFER_H

#include <dimguard/core.h>

/* As an input, set `dtype`, `rank`, `sizes` and `data`. If the model changes that input in place,
 * the call writes to `data`.
 *
 * As an output, either set `data` and `capacity` to memory of your own, or start it zeroed: calls
 * then allocate memory for it, and again only when an output outgrows that. A call sets the dtype,
 * rank and sizes, and writes the elements in row-major order. If your memory is too small, the call
 * fails, and `sizes` holds the sizes that it needs. After any error the elements are undefined. */
typedef struct dg_buffer {
    dg_dtype dtype;
    int rank;
    int64_t sizes[DG_MAX_RANK];
    void *data;             /* It need not be aligned. */
    const int64_t *strides; /* Of an input, in elements; NULL means contiguous. */
    size_t capacity;        /* Of an output, in bytes. */
    void *allocation;       /* The library's. Leave it as it is. */
} dg_buffer;

/* Frees what calls have allocated for an output, and zeroes it. */
DG_API void dg_buffer_release(dg_buffer *buffer);

#endif
