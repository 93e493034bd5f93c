/* What the ops' gradient formulas share. A formula follows PyTorch at ties and edges, reads only
 * what it saves, and never branches. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_GRADIENTS_H
#define DIMGUARD_FRONTEND_OPS_COMMON_GRADIENTS_H

#include "frontend/ops/common/composites.h"

/* The first result's gradient. Halves come as float32, so that a formula rounds only once. */
static inline dg_tensor *incoming(const op_backward *back)
{
    return widened(back->grads[0]);
}

/* An argument, and the first result, in the dtype of `incoming`. */
static inline dg_tensor *operand(const op_backward *back, int arg)
{
    return converted(op_saved(back, arg), compute_dtype(back->grads[0]->dtype));
}

static inline dg_tensor *outcome(const op_backward *back)
{
    return widened(op_saved_result(back, 0));
}

/* An argument, for its sizes only. */
static inline const dg_tensor *sized(const op_backward *back, int arg)
{
    return back->call->args[arg].tensor;
}

static inline sym size_arg(const op_backward *back, int arg)
{
    return back->call->args[arg].integer;
}

static inline shape list_arg(const op_backward *back, int arg)
{
    return back->call->args[arg].list;
}

/* Zeros with the sizes of the argument asked about, in the dtype of `incoming`. */
static inline dg_tensor *blank(const op_backward *back)
{
    return dg_zeros(sizes_of(sized(back, back->arg)), compute_dtype(back->grads[0]->dtype));
}

/* Sums away what broadcasting added to the argument asked about. */
static inline dg_tensor *unbroadcast(const op_backward *back, dg_tensor *gradient)
{
    const dg_tensor *wanted = sized(back, back->arg);
    return shape_same(&gradient->shape, &wanted->shape)
               ? gradient
               : op_sum_to_size(gradient, sizes_of(wanted));
}

static inline dg_tensor *only_where(dg_tensor *condition, dg_tensor *x)
{
    return dg_where(condition, x, dg_float(0));
}

static inline dg_tensor *except_where(dg_tensor *condition, dg_tensor *x)
{
    return dg_where(condition, dg_float(0), x);
}

static inline dg_tensor *is_zero(dg_tensor *x)
{
    return dg_eq(x, dg_float(0));
}

static inline dg_tensor *squared(dg_tensor *x)
{
    return dg_mul(x, x);
}

static inline dg_tensor *transposed(dg_tensor *x)
{
    return dg_transpose(x, -2, -1);
}

/* Adds each element's gradient to the place along the axis that it came from. */
dg_tensor *sent_back(const op_backward *back, int axis, dg_tensor *sources);

/* The whole formula of an op that is flat wherever it has a slope. */
dg_tensor *zero_gradient(const op_backward *back);

/* That of one that passes its argument on, broadcast or converted. */
dg_tensor *broadcast_gradient(const op_backward *back);

/* That of one that keeps the elements in order. */
dg_tensor *reshape_gradient(const op_backward *back);

#endif
