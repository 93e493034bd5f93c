/* Helpers for ops' `check` functions, and common `meta` and `decompose` functions. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_CHECKS_H
#define DIMGUARD_FRONTEND_OPS_COMMON_CHECKS_H

#include "frontend/dispatch/op.h"

/* Raise DG_ERROR_SHAPE unless the tensor argument has exactly, or at least, this rank. */
void expect_rank(const op_call *call, int arg, int rank);
void expect_min_rank(const op_call *call, int arg, int rank);

/* Rewrites an axis argument to count from the front, and returns it. */
int wrap_axis_arg(op_call *call, int arg, int rank);

/* The same for a list, which may not repeat an axis. Returns a bit for each axis. */
uint32_t wrap_axes_arg(op_call *call, int arg, int rank);

/* Require that a size is not negative, and that a step is positive. */
void require_nonnegative_size(sym size);
void require_step(sym step);

/* Whether a size argument is the placeholder -1. It branches if that is not proven either way. */
bool is_minus_one(sym size, const char *why);

/* Replaces the call's arguments, so that an op can reuse the other functions of an op that takes
 * these. */
void replace_args(op_call *call, const op_arg *args, int count);

/* One result with the dtype and sizes of the first argument. */
void meta_like_first(const op_call *call, op_meta *results);

/* One result with the dtype of the first argument and the sizes that the second lists. */
void meta_sizes_from_arg(const op_call *call, op_meta *results);

/* The first argument's elements: as they are, or reshaped to the sizes that the second lists. */
void decompose_unchanged(const op_call *call, ir_node **results);
void decompose_reshape(const op_call *call, ir_node **results);

#endif
