/* The plain tensor descriptor: all that guards and programs know of a real tensor. */
#ifndef DIMGUARD_RUNTIME_TENSOR_H
#define DIMGUARD_RUNTIME_TENSOR_H

#include <dimguard/buffer.h>

#include "runtime/buffer.h"

/* Compiled guards load these fields as 64-bit integers. The arrays are inline, so that a guard can
 * read any axis before it has checked the rank. Artifacts hold their offsets. */
typedef struct rt_tensor {
    void *data; /* The first element. It need not be aligned. */
    int64_t dtype;
    int64_t device; /* 0 is the CPU. */
    int64_t rank;
    int64_t sizes[DG_MAX_RANK];
    int64_t strides[DG_MAX_RANK]; /* In elements. */
    rt_buffer *buffer;            /* What keeps `data` alive; may be NULL. */
} rt_tensor;

/* A contiguous descriptor without data. Raises if the sizes are invalid or their bytes overflow. */
rt_tensor rt_tensor_describe(dg_dtype dtype, int rank, const int64_t *sizes);

/* As rt_tensor_describe, in place, since copying descriptors would cost a tenth of a short call. */
void rt_tensor_init(rt_tensor *tensor, dg_dtype dtype, int rank, const int64_t *sizes);

/* As rt_tensor_describe, with a new buffer that is not zeroed. The caller owns its reference. */
rt_tensor rt_tensor_allocate(dg_dtype dtype, int rank, const int64_t *sizes);

/* Describes the caller's own memory, and validates the description. NULL strides mean
 * contiguous. */
void rt_tensor_init_over(rt_tensor *tensor, dg_dtype dtype, int rank, const int64_t *sizes,
                         const int64_t *strides, void *data);

int64_t rt_tensor_numel(const rt_tensor *tensor);

/* The bytes of the elements when contiguous. Raises DG_ERROR_LIMIT above the limit on tensors. */
size_t rt_tensor_bytes(const rt_tensor *tensor);

/* Elements from the first to the last in memory, inclusive; 0 if there are none. */
int64_t rt_tensor_span(const rt_tensor *tensor);
size_t rt_tensor_span_bytes(const rt_tensor *tensor);

/* Strides of axes of size 1, and those of an empty tensor, do not count. */
bool rt_tensor_is_contiguous(const rt_tensor *tensor);

/* Whether their spans have a byte in common. */
bool rt_tensors_overlap(const rt_tensor *a, const rt_tensor *b);

/* Both have the same dtype and sizes, and any strides. */
void rt_tensor_copy(const rt_tensor *to, const rt_tensor *from);

/* A dg_buffer with the tensor's dtype, sizes and data, but no strides. */
dg_buffer rt_tensor_as_contiguous_buffer(const rt_tensor *tensor);

/* Steps a row-major index. False once it has wrapped around to zeros. */
bool rt_next_index(int rank, const int64_t *sizes, int64_t *index);

void *rt_tensor_element(const rt_tensor *tensor, const int64_t *index);

/* The slice from `first` up to `end` along the axis. It takes no reference to the buffer. */
rt_tensor rt_tensor_slice(const rt_tensor *tensor, int axis, int64_t first, int64_t end);

/* Such as "[2, 3]", in the scratch arena. */
const char *rt_sizes_text(const int64_t *sizes, int rank);

#endif
