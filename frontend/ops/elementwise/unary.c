/* Elementwise ops on one tensor. */
#include "frontend/ops/common/special.h"
#include "frontend/ops/elementwise/pointwise.h"
#include "frontend/ops/mutation/forms.h"

#include <math.h>

/* The coefficient of the cubic term in GELU's tanh approximation. */
#define GELU_CUBIC_WEIGHT 0.044715

static ir_node *relu(ir_node *x)
{
    return ir_binary(IR_MAX, x, node_like(x, 0));
}

static ir_node *one_plus_exp_neg(ir_node *x)
{
    return node_plus(ir_unary(IR_EXP, ir_unary(IR_NEG, x)), 1);
}

static ir_node *sigmoid(ir_node *x)
{
    return node_reciprocal(one_plus_exp_neg(x));
}

static ir_node *silu(ir_node *x)
{
    return node_div(x, one_plus_exp_neg(x));
}

static ir_node *gelu(ir_node *x)
{
    return node_mul(node_times(x, 0.5), node_plus(ir_unary(IR_ERF, node_times(x, M_SQRT1_2)), 1));
}

static ir_node *gelu_tanh(ir_node *x)
{
    ir_node *cubic = node_add(x, node_times(node_mul(node_mul(x, x), x), GELU_CUBIC_WEIGHT));
    ir_node *gate = ir_unary(IR_TANH, node_times(cubic, M_2_SQRTPI * M_SQRT1_2));
    return node_mul(node_times(x, 0.5), node_plus(gate, 1));
}

static ir_node *softplus(ir_node *x)
{
    return node_add(relu(x), node_log1p(ir_unary(IR_EXP, ir_unary(IR_NEG, ir_unary(IR_ABS, x)))));
}

static ir_node *mish(ir_node *x)
{
    return node_mul(x, ir_unary(IR_TANH, softplus(x)));
}

static dg_tensor *one_minus(dg_tensor *x)
{
    return dg_sub(dg_float(1), x);
}

static dg_tensor *gelu_derivative(dg_tensor *x)
{
    dg_tensor *cdf = times(plus(dg_erf(times(x, M_SQRT1_2)), 1), 0.5);
    dg_tensor *density = times(dg_exp(times(squared(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return dg_add(cdf, dg_mul(x, density));
}

static dg_tensor *gelu_tanh_derivative(dg_tensor *x)
{
    dg_tensor *scaled = times(x, M_2_SQRTPI * M_SQRT1_2);
    dg_tensor *quadratic = times(squared(x), GELU_CUBIC_WEIGHT);
    dg_tensor *gate = dg_tanh(dg_mul(scaled, plus(quadratic, 1)));
    dg_tensor *gate_term =
        dg_mul(one_minus(squared(gate)), dg_mul(scaled, plus(times(quadratic, 3), 1)));
    return times(dg_add(plus(gate, 1), gate_term), 0.5);
}

static dg_tensor *silu_derivative(dg_tensor *x)
{
    dg_tensor *gate = dg_sigmoid(x);
    return dg_mul(gate, plus(dg_mul(x, one_minus(gate)), 1));
}

static dg_tensor *mish_derivative(dg_tensor *x)
{
    dg_tensor *gate = dg_tanh(dg_softplus(x));
    return dg_add(gate, dg_mul(dg_mul(x, dg_sigmoid(x)), one_minus(squared(gate))));
}

static dg_tensor *erfcx_gradient(const op_backward *back)
{
    dg_tensor *slope = plus(times(dg_mul(operand(back, 0), forward_result(back)), 2), -M_2_SQRTPI);
    return dg_mul(result_grad(back), slope);
}

static dg_tensor *neg_gradient(const op_backward *back)
{
    return dg_neg(result_grad(back));
}

/* A formula in the incoming gradient `g`, and either the operand `x` or the result `y`. */
#define FORMULA(name, variable, source, formula)                                                   \
    static dg_tensor *name##_gradient(const op_backward *back)                                     \
    {                                                                                              \
        dg_tensor *g = result_grad(back);                                                          \
        dg_tensor *(variable) = (source);                                                          \
        return (formula);                                                                          \
    }
#define FROM_OPERAND(name, formula) FORMULA(name, x, operand(back, 0), formula)
#define FROM_RESULT(name, formula) FORMULA(name, y, forward_result(back), formula)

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
FROM_OPERAND(erfc, dg_mul(g, times(dg_exp(dg_neg(squared(x))), -M_2_SQRTPI)))
FROM_OPERAND(erfinv, dg_mul(g, times(dg_exp(squared(dg_erfinv(x))), 1 / M_2_SQRTPI)))
FROM_OPERAND(log2, dg_div(g, times(x, M_LN2)))
FROM_OPERAND(log10, dg_div(g, times(x, M_LN10)))
FROM_OPERAND(lgamma, dg_mul(g, dg_digamma(x)))
FROM_OPERAND(digamma, dg_mul(g, dg_zeta(dg_integer(2), x)))
FROM_OPERAND(gelu, dg_mul(g, gelu_derivative(x)))
FROM_OPERAND(gelu_tanh, dg_mul(g, gelu_tanh_derivative(x)))
FROM_OPERAND(silu, dg_mul(g, silu_derivative(x)))
FROM_OPERAND(mish, dg_mul(g, mish_derivative(x)))
FROM_OPERAND(softplus, dg_mul(g, dg_sigmoid(x)))

FROM_RESULT(relu, except_where(dg_le(y, dg_float(0)), g))
FROM_RESULT(sqrt, dg_div(g, times(y, 2)))
FROM_RESULT(rsqrt, dg_mul(times(g, -0.5), dg_mul(squared(y), y)))
FROM_RESULT(reciprocal, dg_mul(dg_neg(g), squared(y)))
FROM_RESULT(exp, dg_mul(g, y))
FROM_RESULT(expm1, dg_mul(g, plus(y, 1)))
FROM_RESULT(tan, dg_mul(g, plus(squared(y), 1)))
FROM_RESULT(tanh, dg_mul(g, one_minus(squared(y))))
FROM_RESULT(ndtri, dg_mul(g, times(dg_exp(times(squared(y), 0.5)), sqrt(2 * M_PI))))
FROM_RESULT(sigmoid, dg_mul(g, dg_mul(y, one_minus(y))))

/* Lists of samples for the tests. */
#define ON_FLOATS "float32[2,3]; float32[3,2]T; float64[9]!; float32[9]!; float16[4]; float32[0,2]"
#define ON_NUMBERS ON_FLOATS "; int32[5]; uint8[]"
#define ONE_FLOAT "float32[3,2]T"
#define ONE_NUMBER ONE_FLOAT "; int32[5]"
#define ON_DOUBLES "float64[12]"
#define ON_BITS "int8[2,3]; bool[4]"

/* The op's namespace and name, its gradient, samples and traits. */
#define UNARY_OPS(X)                                                                               \
    X(aten, neg, neg_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_NEG)              \
    X(aten, abs, abs_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_ABS)              \
    X(aten, sign, zero_gradient, ON_NUMBERS, KEEPS_DTYPE, ALL_DTYPES, .unary = node_sign)          \
    X(aten, relu, relu_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .unary = relu)                  \
    X(aten, bitwise_not, NULL, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_NOT)                    \
    X(aten, floor, zero_gradient, ON_NUMBERS, ROUNDS, NUMBERS, .primitive = IR_FLOOR)              \
    X(aten, ceil, zero_gradient, ON_NUMBERS, ROUNDS, NUMBERS, .primitive = IR_CEIL)                \
    X(aten, round, zero_gradient, ON_NUMBERS, ROUNDS, NUMBERS, .primitive = IR_ROUND)              \
    X(aten, trunc, zero_gradient, ON_NUMBERS, ROUNDS, NUMBERS, .unary = node_trunc)                \
    X(aten, sqrt, sqrt_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_SQRT)            \
    X(aten, rsqrt, rsqrt_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_rsqrt)           \
    X(aten, reciprocal, reciprocal_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS,                      \
      .unary = node_reciprocal)                                                                    \
    X(aten, exp, exp_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_EXP)               \
    X(aten, expm1, expm1_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_expm1)           \
    X(aten, log, log_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_LOG)               \
    X(aten, log1p, log1p_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_log1p)           \
    X(aten, sin, sin_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_SIN)               \
    X(aten, cos, cos_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_COS)               \
    X(aten, tan, tan_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_tan)                 \
    X(aten, asin, asin_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_asin)              \
    X(aten, acos, acos_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_acos)              \
    X(aten, atan, atan_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_atan)              \
    X(aten, sinh, sinh_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_sinh)              \
    X(aten, cosh, cosh_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_cosh)              \
    X(aten, tanh, tanh_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_TANH)            \
    X(aten, asinh, asinh_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_asinh)           \
    X(aten, acosh, acosh_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_acosh)           \
    X(aten, atanh, atanh_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_atanh)           \
    X(aten, erf, erf_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_ERF)               \
    X(aten, erfc, erfc_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_erfc)              \
    X(dimguard, erfcx, erfcx_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_erfcx)       \
    X(aten, erfinv, erfinv_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_erfinv)        \
    X(dimguard, ndtri, ndtri_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_ndtri)       \
    X(aten, log2, log2_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_log2)              \
    X(aten, log10, log10_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_log10)           \
    X(aten, lgamma, lgamma_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_lgamma)        \
    X(aten, digamma, digamma_gradient, ON_DOUBLES, GIVES_FLOAT, FLOATS, .unary = node_digamma)     \
    X(aten, sigmoid, sigmoid_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = sigmoid)          \
    X(aten, gelu, gelu_gradient, "float32[2,3]; float64[5]", KEEPS_DTYPE, FLOATS, .unary = gelu)   \
    X(dimguard, gelu_tanh, gelu_tanh_gradient, "float32[2,3]; float64[5]", KEEPS_DTYPE, FLOATS,    \
      .unary = gelu_tanh)                                                                          \
    X(aten, silu, silu_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = silu)                    \
    X(aten, mish, mish_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = mish)                    \
    X(aten, softplus, softplus_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = softplus)        \
    X(aten, isnan, NULL, ON_NUMBERS, COMPARES, ALL_DTYPES, .unary = node_isnan)                    \
    X(aten, isinf, NULL, ON_NUMBERS, COMPARES, ALL_DTYPES, .unary = node_isinf)                    \
    X(aten, logical_not, NULL, ON_NUMBERS, IS_LOGICAL, BOOLS, .primitive = IR_NOT)

/* The primitives, which neither broadcast nor promote. */
#define PRIMITIVES(X)                                                                              \
    X(neg, neg_gradient, ONE_NUMBER, KEEPS_DTYPE, NUMBERS, .primitive = IR_NEG)                    \
    X(abs, abs_gradient, ONE_NUMBER, KEEPS_DTYPE, NUMBERS, .primitive = IR_ABS)                    \
    X(bitwise_not, NULL, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_NOT)                          \
    X(sqrt, sqrt_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_SQRT)                   \
    X(exp, exp_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_EXP)                      \
    X(log, log_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_LOG)                      \
    X(sin, sin_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_SIN)                      \
    X(cos, cos_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_COS)                      \
    X(tanh, tanh_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_TANH)                   \
    X(erf, erf_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_ERF)                      \
    X(floor, zero_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_FLOOR)                 \
    X(ceil, zero_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_CEIL)                   \
    X(round, zero_gradient, ONE_FLOAT, KEEPS_DTYPE, FLOATS, .primitive = IR_ROUND)

#define SIGNATURE "(Tensor self) -> Tensor"
#define DEFINE(space, name, ...)                                                                   \
    static const op_def name##_op =                                                                \
        POINTWISE_OP(#space "::" #name, pointwise_check, SIGNATURE, __VA_ARGS__);                  \
    IN_PLACE_FORM(space, name, "", "")                                                             \
    OUT_FORM(space, name, "", "Tensor self", 1)                                                    \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *x)                                     \
    {                                                                                              \
        return op_apply(where, &name##_op, OP_ARGS(arg_tensor(x)));                                \
    }
UNARY_OPS(DEFINE)
PRIMITIVES(DEFINE_PRIMITIVE)

#define LIST(space, name, ...) &name##_op, &name##_in_place, &name##_out,
op_family unary_ops = {UNARY_OPS(LIST) PRIMITIVES(LIST_PRIMITIVE) NULL};
