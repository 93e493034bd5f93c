/* Rules that many ops share: for dtypes, axes, broadcasting and strides. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_RULES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_RULES_H

#include "base/dtype.h"
#include "frontend/dispatch/op.h"

/* Dtypes. */

typedef enum dtype_set {
    BOOLS = 1,
    INTEGERS = 2,
    FLOATS = 4,
    BITS = BOOLS | INTEGERS,
    NUMBERS = INTEGERS | FLOATS,
    ALL_DTYPES = BOOLS | NUMBERS,
} dtype_set;

/* Raises DG_ERROR_DTYPE unless the dtype is in the set. `role` is such as "an index". */
void expect_dtype(const op_call *call, const char *role, dg_dtype dtype, dtype_set accepted);

/* Raises DG_ERROR_DTYPE unless the tensor argument, if given, has the dtype of the first. */
void expect_same_dtype(const op_call *call, int arg);

/* Raises DG_ERROR_ARGUMENT unless the argument is a dtype. */
void expect_dtype_arg(const op_call *call, int arg);

/* The dtype that operands meet in, by PyTorch's rule. NULL operands are left out. */
dg_dtype promoted_dtype(dg_tensor *const *operands, int count);

/* Halves compute in float32. */
dg_dtype compute_dtype(dg_dtype dtype);

/* The dtype itself if it is a float, else float32. */
dg_dtype float_dtype(dg_dtype dtype);

/* Axes and sizes. */

/* Raise DG_ERROR_SHAPE unless the tensor argument has exactly, or at least, this rank. */
void expect_rank(const op_call *call, int arg, int rank);
void expect_rank_from(const op_call *call, int arg, int rank);

/* Rewrites an axis argument to count from the front, and returns it. */
int wrap_axis_arg(op_call *call, int arg, int rank);

/* The same for a list, which may not repeat an axis. Returns a bit for each axis. */
uint32_t wrap_axes_arg(op_call *call, int arg, int rank);

uint32_t axis_bits(const shape *axes);

/* Ops along an axis treat a scalar as one element. */
shape at_least_1d(const shape *sizes);

/* The sizes with one replaced, inserted or dropped. */
shape with_size(const shape *sizes, int axis, sym size);
shape with_axis(const shape *sizes, int axis, sym size);
shape without_axis(const shape *sizes, int axis);
shape without_axes(const shape *sizes, uint32_t axes);

/* The sizes with `count` axes from `first` replaced by others. */
shape with_axes_replaced(const shape *sizes, int first, int count, const shape *others);

/* The sizes of the axes from `first` up to but without `end`. */
shape shape_part(const shape *sizes, int first, int end);
shape shape_join(const shape *front, const shape *back);

/* The number of elements along the axes, a bit each. */
sym count_along(const shape *sizes, uint32_t axes);

/* The value `rank` times. */
dg_shape repeated(int rank, int64_t value);

void list_append(dg_shape *list, sym value);

/* The axes from `first` up to but without `end`. */
dg_shape axes_between(int first, int end);

/* min(a, b), without the min where the facts order them. */
sym lesser(sym a, sym b);

/* max(amount, 0), without the max where that is proven. */
sym positive_part(sym amount);

/* Require that a size is not negative, and that a step is positive. */
void require_size(sym size);
void require_step(sym step);

/* Whether a given size is the placeholder -1. Where that is not proven either way, it is a branch.
 */
bool means_minus_one(sym size, const char *why);

/* Broadcasting. */

/* Requires that the sizes broadcast against each other. */
void require_broadcast(const shape *a, const shape *b);

/* Requires that `from` broadcasts to exactly `to`. */
void require_broadcast_to(const shape *from, const shape *to);

/* The common sizes in their simplest provable form, once require_broadcast has passed. */
shape broadcast_shape(const shape *a, const shape *b);

/* Strides. */

/* Decides a condition on which a view depends. Answering false can only make a view a copy. */
typedef bool (*oracle)(sym condition);

/* What `place` gives under the conditions that hold by their form. Unless that is a view, it is
 * doubtful where other sizes may give one, and if the call settles views or is in fake mode, these
 * are branched on. */
op_placement view_where_possible(const op_call *call, const shape *sizes,
                                 op_placement (*place)(const op_call *call, const shape *sizes,
                                                       oracle known));

/* Whether the elements lie in the format's order with no gaps. */
bool is_in_format(const dg_tensor *tensor, dg_memory_format format, oracle known);

/* The functions below never branch. Where the order of strides depends on symbolic sizes, they take
 * it as it is at sizes above 1. */

/* Whether the form of its strides shows the tensor to be contiguous. */
bool is_known_contiguous(const dg_tensor *tensor);

/* The format that the order of the strides resembles, whatever gaps they leave. */
dg_memory_format suggested_format(const dg_tensor *tensor);

/* New storage in a format, which is not DG_PRESERVE_FORMAT and suits the rank. */
op_placement layout_in_format(const shape *sizes, dg_memory_format format);

/* New storage, channels last if one of the first two arguments suggests that. */
op_placement layout_like_images(const op_call *call, int result, const shape *sizes);

/* New storage whose axes lie in the order of those of the tensor arguments, or of the first. */
op_placement layout_like_operands(const op_call *call, int result, const shape *sizes);
op_placement layout_like_first(const op_call *call, int result, const shape *sizes);

/* The view that keeps element 0 of the axes, a bit each. */
op_placement view_without_axes(const dg_tensor *x, uint32_t axes);

/* Parts of descriptors. */

/* For a `check` whose op shares the other functions with one that takes these arguments. */
void replace_args(op_call *call, const op_arg *args, int count);

/* One result with the dtype and sizes of the first argument. */
void meta_like_first(const op_call *call, op_meta *results);

/* One result with the dtype of the first argument and the sizes that the second lists. */
void meta_listed(const op_call *call, op_meta *results);

#endif
