/* Helpers for the ops' gradient formulas. A formula follows PyTorch at ties and edge cases, reads
 * only saved tensors, and never branches. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_GRADIENTS_H
#define DIMGUARD_FRONTEND_OPS_COMMON_GRADIENTS_H

#include "frontend/ops/common/composites.h"

/* The first result's gradient. A 16-bit float is widened to float32, so that a formula rounds only
 * once. */
static inline dg_tensor *result_grad(const op_backward *back)
{
    return widened(back->grads[0]);
}

/* A saved argument, and the saved first result, in the dtype of `result_grad`. */
static inline dg_tensor *operand(const op_backward *back, int arg)
{
    return converted(op_saved(back, arg), compute_dtype(back->grads[0]->dtype));
}

static inline dg_tensor *forward_result(const op_backward *back)
{
    return widened(op_saved_result(back, 0));
}

/* An argument whose sizes may be read, but not its elements. */
static inline const dg_tensor *shape_only_arg(const op_backward *back, int arg)
{
    return back->call->args[arg].tensor;
}

static inline sym size_arg(const op_backward *back, int arg)
{
    return back->call->args[arg].integer;
}

static inline dg_shape list_arg(const op_backward *back, int arg)
{
    return back->call->args[arg].list;
}

/* Zeros with the sizes of the argument being differentiated, in the dtype of `result_grad`. */
static inline dg_tensor *zeros_like_arg(const op_backward *back)
{
    return dg_zeros(sizes_of(shape_only_arg(back, back->arg)),
                    compute_dtype(back->grads[0]->dtype));
}

/* Sums over the axes that broadcasting added to the argument being differentiated. */
static inline dg_tensor *unbroadcast(const op_backward *back, dg_tensor *gradient)
{
    const dg_tensor *wanted = shape_only_arg(back, back->arg);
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

/* Scatter-adds each element's gradient to the index along the axis that it came from. */
dg_tensor *scatter_gradient_to_sources(const op_backward *back, int axis, dg_tensor *sources);

/* The gradient of a piecewise constant op. */
dg_tensor *zero_gradient(const op_backward *back);

/* The gradient of an op that only broadcasts or converts its argument. */
dg_tensor *broadcast_gradient(const op_backward *back);

/* The gradient of an op that only changes the sizes. */
dg_tensor *reshape_gradient(const op_backward *back);

#endif
