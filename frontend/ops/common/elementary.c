#include "frontend/ops/common/elementary.h"

#include <math.h>

static ir_node *one_minus(ir_node *x)
{
    return node_sub(node_like(x, 1), x);
}

static ir_node *with_sign_of(ir_node *magnitude, ir_node *x)
{
    return ir_select(node_below(x, 0), ir_unary(IR_NEG, magnitude), magnitude);
}

ir_node *node_sign(ir_node *x)
{
    if (x->dtype == DG_BOOL)
        return x;
    ir_node *positive = ir_binary(IR_LT, node_like(x, 0), x);
    return node_sub(ir_cast(positive, x->dtype), ir_cast(node_below(x, 0), x->dtype));
}

ir_node *node_trunc(ir_node *x)
{
    return ir_select(node_below(x, 0), ir_unary(IR_CEIL, x), ir_unary(IR_FLOOR, x));
}

ir_node *node_reciprocal(ir_node *x)
{
    return node_div(node_like(x, 1), x);
}

ir_node *node_rsqrt(ir_node *x)
{
    return node_reciprocal(ir_unary(IR_SQRT, x));
}

ir_node *node_expm1(ir_node *x)
{
    ir_node *t = ir_unary(IR_TANH, node_times(x, 0.5));
    return ir_select(node_below(ir_unary(IR_ABS, x), 1), node_div(node_times(t, 2), one_minus(t)),
                     node_plus(ir_unary(IR_EXP, x), -1));
}

ir_node *node_log1p(ir_node *x)
{
    /* The quotient corrects the rounding error of 1 + x. */
    ir_node *sum = node_plus(x, 1);
    ir_node *rounded_x = node_plus(sum, -1);
    ir_node *quotient =
        ir_select(ir_binary(IR_EQ, rounded_x, x), node_like(x, 1), node_div(x, rounded_x));
    return ir_select(node_equals(sum, 1), x, node_mul(ir_unary(IR_LOG, sum), quotient));
}

ir_node *node_tan(ir_node *x)
{
    return node_div(ir_unary(IR_SIN, x), ir_unary(IR_COS, x));
}

ir_node *node_atan(ir_node *x)
{
    ir_node *magnitude = ir_unary(IR_ABS, x);
    ir_node *is_small = node_below(magnitude, 1);
    ir_node *t = ir_select(is_small, magnitude, node_reciprocal(magnitude));
    /* The first guess is within 0.005 on [0, 1]. Each step subtracts tan(angle - atan t), which
     * leaves a third of the error's cube. */
    ir_node *angle = node_div(t, node_plus(node_times(node_mul(t, t), 0.28), 1));
    for (int step = 0; step < (x->dtype == DG_FLOAT64 ? 2 : 1); step++) {
        ir_node *sine = ir_unary(IR_SIN, angle);
        ir_node *cosine = ir_unary(IR_COS, angle);
        angle = node_sub(angle, node_div(node_sub(sine, node_mul(t, cosine)),
                                         node_add(cosine, node_mul(t, sine))));
    }
    return with_sign_of(ir_select(is_small, angle, node_sub(node_like(x, M_PI_2), angle)), x);
}

/* Whether `x` is negative or -0. */
static ir_node *has_minus_sign(ir_node *x)
{
    return ir_binary(IR_OR, node_below(x, 0), node_below(node_reciprocal(x), 0));
}

ir_node *node_atan2(ir_node *y, ir_node *x)
{
    ir_node *rise = ir_unary(IR_ABS, y);
    ir_node *run = ir_unary(IR_ABS, x);
    /* Two zeros have a slope of 0, and two infinities one of 1. */
    ir_node *slope = ir_select(ir_binary(IR_EQ, rise, run), node_sign(rise), node_div(rise, run));
    ir_node *angle = node_atan(slope);
    angle = ir_select(has_minus_sign(x), node_sub(node_like(x, M_PI), angle), angle);
    return ir_select(has_minus_sign(y), ir_unary(IR_NEG, angle), angle);
}

ir_node *node_asin(ir_node *x)
{
    return node_atan(node_div(x, ir_unary(IR_SQRT, node_mul(one_minus(x), node_plus(x, 1)))));
}

ir_node *node_acos(ir_node *x)
{
    return node_times(node_atan(ir_unary(IR_SQRT, node_div(one_minus(x), node_plus(x, 1)))), 2);
}

/* exp(|x|) / 2 + sign * exp(-|x|) / 2, by way of exp(|x| / 2). */
static ir_node *half_exponentials(ir_node *x, double sign)
{
    ir_node *root = ir_unary(IR_EXP, node_times(ir_unary(IR_ABS, x), 0.5));
    ir_node *rising = node_mul(node_times(root, 0.5), root);
    return node_add(rising, node_div(node_like(x, sign / 4), rising));
}

ir_node *node_sinh(ir_node *x)
{
    ir_node *t = ir_unary(IR_TANH, node_times(x, 0.5));
    return ir_select(node_below(ir_unary(IR_ABS, x), 1),
                     node_div(node_times(t, 2), one_minus(node_mul(t, t))),
                     with_sign_of(half_exponentials(x, -1), x));
}

ir_node *node_cosh(ir_node *x)
{
    return half_exponentials(x, 1);
}

/* The last step of asinh and acosh: log1p(excess), or log(2 x) for an `x` so large that its square
 * may overflow, where both functions equal that. */
static ir_node *inverse_hyperbolic_log(ir_node *x, ir_node *excess)
{
    return ir_select(node_below(x, 1e9), node_log1p(excess), node_plus(ir_unary(IR_LOG, x), M_LN2));
}

ir_node *node_asinh(ir_node *x)
{
    ir_node *magnitude = ir_unary(IR_ABS, x);
    ir_node *square = node_mul(x, x);
    ir_node *rest = node_div(square, node_plus(ir_unary(IR_SQRT, node_plus(square, 1)), 1));
    return with_sign_of(inverse_hyperbolic_log(magnitude, node_add(magnitude, rest)), x);
}

ir_node *node_acosh(ir_node *x)
{
    ir_node *above = node_plus(x, -1);
    ir_node *root = node_mul(ir_unary(IR_SQRT, above), ir_unary(IR_SQRT, node_plus(x, 1)));
    return inverse_hyperbolic_log(x, node_add(above, root));
}

ir_node *node_atanh(ir_node *x)
{
    return node_times(node_sub(node_log1p(x), node_log1p(ir_unary(IR_NEG, x))), 0.5);
}

ir_node *node_isnan(ir_node *x)
{
    return ir_binary(IR_NE, x, x);
}

ir_node *node_isinf(ir_node *x)
{
    if (!dtype_is_float(x->dtype))
        return ir_broadcast(ir_int(x->graph, DG_BOOL, 0), &x->shape);
    return node_equals(ir_unary(IR_ABS, x), INFINITY);
}
