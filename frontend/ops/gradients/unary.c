/* Gradients of the elementwise ops on one tensor. */
#include "frontend/ops/common/gradients.h"

#include <math.h>

static dg_tensor *one_minus(dg_tensor *x)
{
    return dg_sub(dg_float(1), x);
}

static dg_tensor *gelu_slope(dg_tensor *x)
{
    dg_tensor *below = times(plus(dg_erf(times(x, M_SQRT1_2)), 1), 0.5);
    dg_tensor *density = times(dg_exp(times(squared(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return dg_add(below, dg_mul(x, density));
}

static dg_tensor *gelu_tanh_slope(dg_tensor *x)
{
    dg_tensor *scaled = times(x, M_2_SQRTPI * M_SQRT1_2);
    dg_tensor *bend = times(squared(x), GELU_CUBIC_WEIGHT);
    dg_tensor *gate = dg_tanh(dg_mul(scaled, plus(bend, 1)));
    dg_tensor *opening = dg_mul(one_minus(squared(gate)), dg_mul(scaled, plus(times(bend, 3), 1)));
    return times(dg_add(plus(gate, 1), opening), 0.5);
}

static dg_tensor *silu_slope(dg_tensor *x)
{
    dg_tensor *gate = dg_sigmoid(x);
    return dg_mul(gate, plus(dg_mul(x, one_minus(gate)), 1));
}

dg_tensor *zero_gradient(const op_backward *back)
{
    (void)back;
    return NULL;
}

dg_tensor *neg_gradient(const op_backward *back)
{
    return dg_neg(incoming(back));
}

/* A formula in the incoming gradient `g`, and either the operand `x` or the result `y`. */
#define FORMULA(name, known, source, formula)                                                      \
    dg_tensor *name##_gradient(const op_backward *back)                                            \
    {                                                                                              \
        dg_tensor *g = incoming(back);                                                             \
        dg_tensor *(known) = (source);                                                             \
        return (formula);                                                                          \
    }
#define FROM_OPERAND(name, formula) FORMULA(name, x, operand(back, 0), formula)
#define FROM_RESULT(name, formula) FORMULA(name, y, outcome(back), formula)

FROM_OPERAND(abs, dg_mul(g, dg_sign(x)))
FROM_OPERAND(log, dg_div(g, x))
FROM_OPERAND(log1p, dg_div(g, plus(x, 1)))
FROM_OPERAND(sin, dg_mul(g, dg_cos(x)))
FROM_OPERAND(cos, dg_mul(g, dg_neg(dg_sin(x))))
FROM_OPERAND(asin, dg_mul(g, dg_rsqrt(one_minus(squared(x)))))
FROM_OPERAND(acos, dg_mul(g, dg_neg(dg_rsqrt(one_minus(squared(x))))))
FROM_OPERAND(atan, dg_div(g, plus(squared(x), 1)))
FROM_OPERAND(sinh, dg_mul(g, dg_cosh(x)))
FROM_OPERAND(cosh, dg_mul(g, dg_sinh(x)))
FROM_OPERAND(asinh, dg_mul(g, dg_rsqrt(plus(squared(x), 1))))
FROM_OPERAND(acosh, dg_mul(g, dg_rsqrt(plus(squared(x), -1))))
FROM_OPERAND(atanh, dg_div(g, one_minus(squared(x))))
FROM_OPERAND(erf, dg_mul(g, times(dg_exp(dg_neg(squared(x))), M_2_SQRTPI)))
FROM_OPERAND(gelu, dg_mul(g, gelu_slope(x)))
FROM_OPERAND(gelu_tanh, dg_mul(g, gelu_tanh_slope(x)))
FROM_OPERAND(silu, dg_mul(g, silu_slope(x)))
FROM_OPERAND(softplus, dg_mul(g, dg_sigmoid(x)))

FROM_RESULT(relu, except_where(dg_le(y, dg_float(0)), g))
FROM_RESULT(sqrt, dg_div(g, times(y, 2)))
FROM_RESULT(rsqrt, dg_mul(times(g, -0.5), dg_mul(squared(y), y)))
FROM_RESULT(reciprocal, dg_mul(dg_neg(g), squared(y)))
FROM_RESULT(exp, dg_mul(g, y))
FROM_RESULT(expm1, dg_mul(g, plus(y, 1)))
FROM_RESULT(tan, dg_mul(g, plus(squared(y), 1)))
FROM_RESULT(tanh, dg_mul(g, one_minus(squared(y))))
FROM_RESULT(sigmoid, dg_mul(g, dg_mul(y, one_minus(y))))
