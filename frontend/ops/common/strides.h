/* The layouts of results: a view of an operand, or new storage with some order of axes. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_STRIDES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_STRIDES_H

#include "frontend/dispatch/op.h"

/* Decides a condition on which a view depends. Answering false can only make a view a copy. */
typedef bool (*condition_decider)(sym condition);

/* Calls `try_view`, first assuming only conditions that are trivially true. If that gives a copy,
 * and the call must branch or is in fake mode, it decides the conditions and tries again. Otherwise
 * the copy is marked `may_be_view` if other sizes could give a view. */
op_placement view_where_possible(const op_call *call, const dg_shape *sizes,
                                 op_placement (*try_view)(const op_call *call,
                                                          const dg_shape *sizes,
                                                          condition_decider decide));

/* Whether the elements lie in the format's order with no gaps. */
bool is_in_format(const dg_tensor *tensor, dg_memory_format format, condition_decider decide);

/* The functions below never branch. Where the order of strides depends on symbolic sizes, they
 * assume that those are above 1. */

/* Whether the stride expressions show the tensor to be contiguous. */
bool is_known_contiguous(const dg_tensor *tensor);

/* The format that the order of the strides resembles, whatever gaps they leave. */
dg_memory_format suggested_format(const dg_tensor *tensor);

/* New storage in a format, which is not DG_PRESERVE_FORMAT and suits the rank. */
op_placement layout_in_format(const dg_shape *sizes, dg_memory_format format);

/* New storage, channels last if one of the first two arguments suggests that. */
op_placement layout_like_images(const op_call *call, int result, const dg_shape *sizes);

/* New storage whose order of axes follows the strides of all tensor arguments, or of the first. */
op_placement layout_like_operands(const op_call *call, int result, const dg_shape *sizes);
op_placement layout_like_first(const op_call *call, int result, const dg_shape *sizes);

/* The view that has the first argument's strides and offset. */
op_placement view_of_first(const op_call *call);

/* The view that selects index 0 of each axis in the bit mask. */
op_placement view_without_axes(const dg_tensor *x, uint32_t axes);

#endif
