/* The ops' gradient formulas, by family, and what they share. They follow PyTorch at ties and
 * edges, read only what it saves, and never branch. What their ops require of sizes is taken on
 * trust, so it must follow from what the op itself required. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_GRADIENTS_H
#define DIMGUARD_FRONTEND_OPS_COMMON_GRADIENTS_H

#include "frontend/ops/common/composites.h"

/* Of the cube in the approximation of GELU by tanh. */
#define GELU_CUBIC_WEIGHT 0.044715

typedef dg_tensor *gradient_formula(const op_backward *back);

/* unary.c */
gradient_formula zero_gradient, neg_gradient, abs_gradient, relu_gradient, sqrt_gradient,
    rsqrt_gradient, reciprocal_gradient, exp_gradient, expm1_gradient, log_gradient, log1p_gradient,
    sin_gradient, cos_gradient, tan_gradient, asin_gradient, acos_gradient, atan_gradient,
    sinh_gradient, cosh_gradient, tanh_gradient, asinh_gradient, acosh_gradient, atanh_gradient,
    erf_gradient, sigmoid_gradient, gelu_gradient, gelu_tanh_gradient, silu_gradient,
    softplus_gradient;

/* binary.c. The first serves any op that passes its argument on, broadcast or converted. */
gradient_formula broadcast_gradient, sub_gradient, mul_gradient, div_gradient, remainder_gradient,
    fmod_gradient, pow_gradient, atan2_gradient, minimum_gradient, maximum_gradient, where_gradient,
    masked_fill_gradient, clamp_gradient;

/* arranging.c */
gradient_formula sum_to_size_gradient, reshape_gradient, permute_gradient, diagonal_gradient,
    slice_gradient, narrow_gradient, select_gradient, split_gradient, unbind_gradient,
    slice_scatter_gradient, cat_gradient, stack_gradient, repeat_gradient, flip_gradient,
    tril_gradient, triu_gradient, pad_gradient, extend_gradient;

/* indexing.c */
gradient_formula take_gradient, gather_gradient, scatter_gradient, scatter_add_gradient,
    put_along_gradient, pick_gradient, put_gradient, masked_select_gradient;

/* reductions.c */
gradient_formula sum_gradient, mean_gradient, prod_gradient, extreme_gradient, logsumexp_gradient,
    var_gradient, cumsum_gradient, cumprod_gradient, running_extreme_gradient, softmax_gradient,
    log_softmax_gradient, sort_gradient, topk_gradient;

/* layers.c */
gradient_formula matmul_gradient, linear_gradient, attention_gradient, layer_norm_gradient,
    rms_norm_gradient;

/* windows.c */
gradient_formula unfold_gradient, fold_gradient, windows_gradient, max_pool_gradient,
    avg_pool_gradient, convolution_gradient, transposed_convolution_gradient;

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

static inline dg_shape list_arg(const op_backward *back, int arg)
{
    const shape *list = &back->call->args[arg].list;
    return list_of(list->sizes, list->rank);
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

#endif
