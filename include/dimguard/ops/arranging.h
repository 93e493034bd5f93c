/* Ops that make, copy, join and rearrange tensors. ops.h says what all ops share. */
#ifndef DIMGUARD_OPS_ARRANGING_H
#define DIMGUARD_OPS_ARRANGING_H

#include <dimguard/lists.h>

/* Converts the elements. Floats become integers by truncating, and saturate. It gives `x` if
 * that has the dtype. */
DG_API dg_tensor *dg_to_at(const char *where, dg_tensor *x, dg_dtype dtype);
#define dg_to(x, dtype) dg_to_at(DG_HERE, x, dtype)

/* The order in which a tensor's axes lie in memory. */
typedef enum dg_memory_format {
    DG_CONTIGUOUS_FORMAT = 0,
    DG_PRESERVE_FORMAT = 1,  /* The source's order. Only for dg_clone_as. */
    DG_CHANNELS_LAST = 2,    /* For rank 4: axis 1 is the innermost. */
    DG_CHANNELS_LAST_3D = 3, /* The same for rank 5. */
} dg_memory_format;

/* A copy, with its axes in the same order in memory. */
DG_API dg_tensor *dg_clone_at(const char *where, dg_tensor *x);
#define dg_clone(x) dg_clone_at(DG_HERE, x)

/* A copy in that format. */
DG_API dg_tensor *dg_clone_as_at(const char *where, dg_tensor *x, dg_memory_format format);
#define dg_clone_as(x, format) dg_clone_as_at(DG_HERE, x, format)

/* `x` itself if it is row-major with no gaps, else a copy that is. */
DG_API dg_tensor *dg_contiguous_at(const char *where, dg_tensor *x);
#define dg_contiguous(x) dg_contiguous_at(DG_HERE, x)

/* The same for another format. */
DG_API dg_tensor *dg_contiguous_as_at(const char *where, dg_tensor *x, dg_memory_format format);
#define dg_contiguous_as(x, format) dg_contiguous_as_at(DG_HERE, x, format)

/* A new tensor filled with the value, which is a number or a tensor of rank 0. */
DG_API dg_tensor *dg_full_at(const char *where, dg_shape sizes, dg_tensor *value, dg_dtype dtype);
#define dg_full(sizes, value, dtype) dg_full_at(DG_HERE, sizes, value, dtype)

/* A new tensor of zeros. */
DG_API dg_tensor *dg_zeros_at(const char *where, dg_shape sizes, dg_dtype dtype);
#define dg_zeros(sizes, dtype) dg_zeros_at(DG_HERE, sizes, dtype)

/* A new tensor of ones. */
DG_API dg_tensor *dg_ones_at(const char *where, dg_shape sizes, dg_dtype dtype);
#define dg_ones(sizes, dtype) dg_ones_at(DG_HERE, sizes, dtype)

/* int64: start, start + step, ... up to but without `end`. */
DG_API dg_tensor *dg_arange_at(const char *where, dg_int start, dg_int end, dg_int step);
#define dg_arange(start, end, step) dg_arange_at(DG_HERE, DG_INT(start), DG_INT(end), DG_INT(step))

/* Joins tensors along an axis that they have. */
DG_API dg_tensor *dg_cat_at(const char *where, dg_tensors parts, int axis);
#define dg_cat(parts, axis) dg_cat_at(DG_HERE, parts, axis)

/* Joins tensors of equal sizes along a new axis. */
DG_API dg_tensor *dg_stack_at(const char *where, dg_tensors parts, int axis);
#define dg_stack(parts, axis) dg_stack_at(DG_HERE, parts, axis)

/* Tiles it `repeats[i]` times along axis i of the result. More repeats than axes add axes in
 * front. */
DG_API dg_tensor *dg_repeat_at(const char *where, dg_tensor *x, dg_shape repeats);
#define dg_repeat(x, repeats) dg_repeat_at(DG_HERE, x, repeats)

/* Each element `repeats` times in a row along the axis. */
DG_API dg_tensor *dg_repeat_interleave_at(const char *where, dg_tensor *x, dg_int repeats,
                                          int axis);
#define dg_repeat_interleave(x, repeats, axis)                                                     \
    dg_repeat_interleave_at(DG_HERE, x, DG_INT(repeats), axis)

/* A copy with the order along each of the axes reversed. */
DG_API dg_tensor *dg_flip_at(const char *where, dg_tensor *x, dg_shape axes);
#define dg_flip(x, axes) dg_flip_at(DG_HERE, x, axes)

/* Zeroes what is above a diagonal of the last two axes: 0 is the main one, and 1 the next up. */
DG_API dg_tensor *dg_tril_at(const char *where, dg_tensor *x, dg_int diagonal);
#define dg_tril(x, diagonal) dg_tril_at(DG_HERE, x, DG_INT(diagonal))

/* Zeroes what is below that diagonal. */
DG_API dg_tensor *dg_triu_at(const char *where, dg_tensor *x, dg_int diagonal);
#define dg_triu(x, diagonal) dg_triu_at(DG_HERE, x, DG_INT(diagonal))

/* Pads with the value. The amounts are pairs (before, after), from the last axis backwards. A
 * negative one crops. */
DG_API dg_tensor *dg_pad_at(const char *where, dg_tensor *x, dg_shape amounts, double value);
#define dg_pad(x, amounts, value) dg_pad_at(DG_HERE, x, amounts, value)

#endif
