/* Ops whose results share their base's storage. ops.h says what all ops share. */
#ifndef DIMGUARD_OPS_VIEWS_H
#define DIMGUARD_OPS_VIEWS_H

#include <dimguard/lists.h>

/* The elements in row-major order, with new sizes, of which one may be -1 for what is left. It
 * copies where the strides allow no view. */
DG_API dg_tensor *dg_reshape_at(const char *where, dg_tensor *x, dg_shape sizes);
#define dg_reshape(x, sizes) dg_reshape_at(DG_HERE, x, sizes)

/* As dg_reshape, but an error where the strides allow no view. */
DG_API dg_tensor *dg_view_at(const char *where, dg_tensor *x, dg_shape sizes);
#define dg_view(x, sizes) dg_view_at(DG_HERE, x, sizes)

/* dg_view with the sizes of `other`. */
DG_API dg_tensor *dg_view_as_at(const char *where, dg_tensor *x, dg_tensor *other);
#define dg_view_as(x, other) dg_view_as_at(DG_HERE, x, other)

/* dg_reshape that joins the axes from the first to the last, inclusive. */
DG_API dg_tensor *dg_flatten_at(const char *where, dg_tensor *x, int first_axis, int last_axis);
#define dg_flatten(x, first_axis, last_axis) dg_flatten_at(DG_HERE, x, first_axis, last_axis)

/* Splits one axis into these sizes, of which one may be -1. */
DG_API dg_tensor *dg_unflatten_at(const char *where, dg_tensor *x, int axis, dg_shape sizes);
#define dg_unflatten(x, axis, sizes) dg_unflatten_at(DG_HERE, x, axis, sizes)

/* Axis i of the result is axis `axes[i]` of `x`. */
DG_API dg_tensor *dg_permute_at(const char *where, dg_tensor *x, dg_shape axes);
#define dg_permute(x, axes) dg_permute_at(DG_HERE, x, axes)

/* Swaps two axes. */
DG_API dg_tensor *dg_transpose_at(const char *where, dg_tensor *x, int axis, int other_axis);
#define dg_transpose(x, axis, other_axis) dg_transpose_at(DG_HERE, x, axis, other_axis)

/* Transposes a matrix, and leaves a vector or a scalar as it is. */
DG_API dg_tensor *dg_t_at(const char *where, dg_tensor *x);
#define dg_t(x) dg_t_at(DG_HERE, x)

/* Moves each of the axes to its destination. The others keep their order. */
DG_API dg_tensor *dg_movedim_at(const char *where, dg_tensor *x, dg_shape axes,
                                dg_shape destinations);
#define dg_movedim(x, axes, destinations) dg_movedim_at(DG_HERE, x, axes, destinations)

/* Inserts an axis of size 1. */
DG_API dg_tensor *dg_unsqueeze_at(const char *where, dg_tensor *x, int axis);
#define dg_unsqueeze(x, axis) dg_unsqueeze_at(DG_HERE, x, axis)

/* Drops the axis if its size is 1. The rank depends on that, so a trace branches on the size. */
DG_API dg_tensor *dg_squeeze_at(const char *where, dg_tensor *x, int axis);
#define dg_squeeze(x, axis) dg_squeeze_at(DG_HERE, x, axis)

/* The same for each of DG_AXES(...) or DG_ALL_AXES. */
DG_API dg_tensor *dg_squeeze_axes_at(const char *where, dg_tensor *x, dg_shape axes);
#define dg_squeeze_axes(x, axes) dg_squeeze_axes_at(DG_HERE, x, axes)

/* Broadcasts without copying. A size of -1 keeps the tensor's own. */
DG_API dg_tensor *dg_expand_at(const char *where, dg_tensor *x, dg_shape sizes);
#define dg_expand(x, sizes) dg_expand_at(DG_HERE, x, sizes)

/* For dg_slice: an end past every axis. */
#define DG_END INT64_MAX

/* Python's x[start:end:step] along the axis, with a positive step. The ends are clamped. */
DG_API dg_tensor *dg_slice_at(const char *where, dg_tensor *x, int axis, dg_int start, dg_int end,
                              dg_int step);
#define dg_slice(x, axis, start, end, step)                                                        \
    dg_slice_at(DG_HERE, x, axis, DG_INT(start), DG_INT(end), DG_INT(step))

/* `length` elements of the axis from `start`, which are required to exist. */
DG_API dg_tensor *dg_narrow_at(const char *where, dg_tensor *x, int axis, dg_int start,
                               dg_int length);
#define dg_narrow(x, axis, start, length)                                                          \
    dg_narrow_at(DG_HERE, x, axis, DG_INT(start), DG_INT(length))

/* One index of the axis, which is required to exist. The axis is dropped. */
DG_API dg_tensor *dg_select_at(const char *where, dg_tensor *x, int axis, dg_int index);
#define dg_select(x, axis, index) dg_select_at(DG_HERE, x, axis, DG_INT(index))

/* The elements at (i, i + offset) of the two axes, which are replaced by a new last axis. */
DG_API dg_tensor *dg_diagonal_at(const char *where, dg_tensor *x, int offset, int axis,
                                 int other_axis);
#define dg_diagonal(x, offset, axis, other_axis)                                                   \
    dg_diagonal_at(DG_HERE, x, offset, axis, other_axis)

/* Windows of `size` elements, `step` apart, which lie along a new last axis. */
DG_API dg_tensor *dg_unfold_at(const char *where, dg_tensor *x, int axis, dg_int size, dg_int step);
#define dg_unfold(x, axis, size, step) dg_unfold_at(DG_HERE, x, axis, DG_INT(size), DG_INT(step))

/* Pieces of `size`, of which the last may be shorter. Their number is specialised. */
DG_API dg_tensors dg_split_at(const char *where, dg_tensor *x, dg_int size, int axis);
#define dg_split(x, size, axis) dg_split_at(DG_HERE, x, DG_INT(size), axis)

/* Pieces of these sizes, which are required to add up to the axis. */
DG_API dg_tensors dg_split_with_sizes_at(const char *where, dg_tensor *x, dg_shape sizes, int axis);
#define dg_split_with_sizes(x, sizes, axis) dg_split_with_sizes_at(DG_HERE, x, sizes, axis)

/* For dg_as_strided: keep the tensor's storage offset. */
#define DG_OWN_OFFSET INT64_MAX

/* Any view of the tensor's storage, in elements. */
DG_API dg_tensor *dg_as_strided_at(const char *where, dg_tensor *x, dg_shape sizes,
                                   dg_shape strides, dg_int offset);
#define dg_as_strided(x, sizes, strides, offset)                                                   \
    dg_as_strided_at(DG_HERE, x, sizes, strides, DG_INT(offset))

/* At most `chunks` pieces of one size, of which the last may be shorter. */
DG_API dg_tensors dg_chunk_at(const char *where, dg_tensor *x, int chunks, int axis);
#define dg_chunk(x, chunks, axis) dg_chunk_at(DG_HERE, x, chunks, axis)

/* dg_select at each index of the axis, whose size is specialised. */
DG_API dg_tensors dg_unbind_at(const char *where, dg_tensor *x, int axis);
#define dg_unbind(x, axis) dg_unbind_at(DG_HERE, x, axis)

#endif
