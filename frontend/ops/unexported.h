/* Ops for importers and gradients that have no public function. They raise, and are attributed to
 * current_where(). */
#ifndef DIMGUARD_FRONTEND_OPS_UNEXPORTED_H
#define DIMGUARD_FRONTEND_OPS_UNEXPORTED_H

#include "frontend/dispatch/op.h"

/* A view of all of `x`. */
dg_tensor *op_alias(dg_tensor *x);

/* As dg_slice, but the storage offset of an empty result, and the stride of an axis of one element,
 * may differ from PyTorch's. */
dg_tensor *op_slice(dg_tensor *x, int axis, sym start, sym end, sym step);

/* A copy of `x` in which `part` replaces the elements that dg_slice, dg_select or dg_diagonal would
 * view. */
dg_tensor *op_slice_scatter(dg_tensor *x, dg_tensor *part, int axis, sym start, sym end, sym step);
dg_tensor *op_select_scatter(dg_tensor *x, dg_tensor *part, int axis, sym index);
dg_tensor *op_diagonal_scatter(dg_tensor *x, dg_tensor *part, int offset, int axis, int other_axis);

/* x[indices], and a copy of `x` with `values` put there. A NULL index takes a whole axis. */
dg_tensor *op_index(dg_tensor *x, dg_tensors indices);
dg_tensor *op_index_put(dg_tensor *x, dg_tensors indices, dg_tensor *values, bool accumulate);

/* The same as op_index_put, with an integer tensor for each of the axes, which are in ascending
 * order. */
dg_tensor *op_put(dg_tensor *x, dg_shape axes, dg_tensors indices, dg_tensor *values,
                  bool accumulate);

/* In these four, a negative index counts from the end. */

/* As numpy.take: the axes of the index replace `axis`. */
dg_tensor *op_take(dg_tensor *x, int axis, dg_tensor *index);

/* As dg_gather. */
dg_tensor *op_take_along(dg_tensor *x, int axis, dg_tensor *index);

/* As dg_scatter. `combine` is IR_SELECT to overwrite, or an op that IR_REDUCE can combine with. */
dg_tensor *op_put_along(dg_tensor *x, int axis, dg_tensor *index, dg_tensor *updates,
                        ir_op combine);

/* Checks that the index is in [-limit, limit), and returns it as int64 in [0, limit). */
dg_tensor *op_checked_index(dg_tensor *index, sym limit);

/* The same, but a negative index is an error. */
dg_tensor *op_nonnegative_index(dg_tensor *index, sym limit);

/* Fails if both hold integers and dividing them would divide by 0. That is a requirement where
 * sizes or constants decide it, and otherwise an assertion unless it is proven not to happen. */
void op_check_divisor(dg_tensor *dividend, dg_tensor *divisor);

/* As dg_amax and dg_amin, but an empty reduction gives the dtype's lowest or highest value. */
dg_tensor *op_amax_or_identity(dg_tensor *x, dg_shape axes, bool keepdim);
dg_tensor *op_amin_or_identity(dg_tensor *x, dg_shape axes, bool keepdim);

/* The gradient of a broadcast: sums `x` down to these sizes. It does not branch on whether a size
 * is 1. */
dg_tensor *op_sum_to_size(dg_tensor *x, dg_shape sizes);

/* The inverse of unfolding, by overlap-add: windows along the axis, whose kernel is the last axis,
 * become `size` elements. Element k of window i is added at index i * stride + k * dilation -
 * before, if that is in range. */
dg_tensor *op_fold(dg_tensor *windows, int axis, sym size, sym stride, sym dilation, sym before);

/* Pads the last axes, one amount each, with a scalar. A negative amount crops. */
dg_tensor *op_pad(dg_tensor *x, dg_shape before, dg_shape after, dg_tensor *fill);

typedef enum extend_mode {
    EXTEND_EDGE,
    EXTEND_REFLECT,
    EXTEND_WRAP,
} extend_mode;

/* Pads one axis with its own elements. A negative amount crops first. */
dg_tensor *op_extend(dg_tensor *x, int axis, sym before, sym after, extend_mode mode);

typedef enum random_distribution {
    RANDOM_UNIFORM, /* In [0, 1). */
    RANDOM_NORMAL,
} random_distribution;

/* Fresh random numbers on each run, in the compute_dtype of the float `dtype`. The seed may be
 * NULL. */
dg_tensor *op_random(random_distribution distribution, dg_shape sizes, dg_dtype dtype,
                     const int64_t *seed);

/* The integers of 2 or 4 bits in uint8 [rows, width], as uint8 or int8 [rows, width * 8 / bits]. */
dg_tensor *op_unpack_bits(dg_tensor *bytes, int bits, bool is_signed);

/* As dg_linear. A kernel may round `x` to int8, with a scale for each row and block. */
dg_tensor *op_quantizable_linear(dg_tensor *x, dg_tensor *weight, dg_tensor *bias);

/* The cubic convolution weight for each distance. `sharpness` is Keys' coefficient a, such as
 * -0.75. */
dg_tensor *cubic_weights(dg_tensor *distances, double sharpness);

/* The `count` overlapping windows with which an adaptive pool covers an axis, a row each. */
typedef struct adaptive_windows {
    dg_tensor *positions; /* Indices along the axis. A row may go on past its window's end. */
    dg_tensor *ends;
    dg_tensor *lengths;
} adaptive_windows;

adaptive_windows adaptive_windows_of(sym size, sym count);

/* How a kernel slides over the last axes of a tensor. Each list has a value for each such axis. */
typedef struct op_window {
    dg_shape kernel;
    dg_shape strides;
    dg_shape dilations;
    dg_shape before;
    dg_shape after;
    bool ceil_mode; /* Keeps a last window that overhangs, unless it starts past the input. */
} op_window;

/* Every window: [..., output sizes..., kernel...], padded with the scalar. An input that is shorter
 * than the kernel by less than a stride still has one window. */
dg_tensor *op_windows(dg_tensor *x, const op_window *window, dg_tensor *fill);

/* Adds each element of op_windows' result to the element of `x` that it came from. */
dg_tensor *op_fold_windows(dg_tensor *windows, const dg_tensor *x, const op_window *window);

/* The window's kernel and ceil mode are not read. The bias may be NULL. */
dg_tensor *op_convolution(dg_tensor *x, dg_tensor *weight, dg_tensor *bias, const op_window *window,
                          sym groups);

/* The weight is [channels, out / groups, ...]. The padding is cut from the result, and a negative
 * amount lengthens it. */
dg_tensor *op_transposed_convolution(dg_tensor *x, dg_tensor *weight, dg_tensor *bias,
                                     const op_window *window, sym groups);

#endif
