/* Rules that many ops share: for dtypes, axes, broadcasting and strides. */
#ifndef DIMGUARD_FRONTEND_OPS_RULES_H
#define DIMGUARD_FRONTEND_OPS_RULES_H

#include "base/dtype.h"
#include "frontend/ops/op.h"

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

/* The sizes of the axes from `first` up to but without `end`. */
shape shape_part(const shape *sizes, int first, int end);
shape shape_join(const shape *front, const shape *back);

/* The value `rank` times. */
dg_shape repeated(int rank, int64_t value);

/* min(a, b), without the min where the facts order them. */
sym lesser(sym a, sym b);

/* max(amount, 0), without the max where that is proven. */
sym positive_part(sym amount);

/* Requires that a size is not negative. */
void require_size(sym size);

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

/* Strides. None of these branches. */

/* Whether the form of its strides shows the tensor to be contiguous. */
bool is_known_contiguous(const dg_tensor *tensor);

/* New storage whose axes lie in the order of those of the tensor arguments. */
op_placement layout_like_operands(const op_call *call, int result, const shape *sizes);

/* Parts of descriptors. */

/* One result with the dtype and sizes of the first argument. */
void meta_like_first(const op_call *call, op_meta *results);

#endif
