/* Elementwise ops on one tensor. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/elementwise/pointwise.h"

#include <math.h>

static ir_node *relu(ir_node *x)
{
    return ir_binary(IR_MAX, x, node_like(x, 0));
}

static ir_node *one_plus_decay(ir_node *x)
{
    return node_plus(ir_unary(IR_EXP, ir_unary(IR_NEG, x)), 1);
}

static ir_node *sigmoid(ir_node *x)
{
    return node_reciprocal(one_plus_decay(x));
}

static ir_node *silu(ir_node *x)
{
    return node_div(x, one_plus_decay(x));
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

#define ON_FLOATS "float32[2,3]; float32[3,2]T; float64[9]!; float32[9]!; float16[4]; float32[0,2]"
#define ON_NUMBERS ON_FLOATS "; int32[5]; uint8[]"
#define ON_BITS "int8[2,3]; bool[4]"

/* The op, its gradient, samples and its traits. */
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
    X(aten, sigmoid, sigmoid_gradient, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = sigmoid)          \
    X(aten, gelu, gelu_gradient, "float32[2,3]; float64[5]", KEEPS_DTYPE, FLOATS, .unary = gelu)   \
    X(dimguard, gelu_tanh, gelu_tanh_gradient, "float32[2,3]; float64[5]", KEEPS_DTYPE, FLOATS,    \
      .unary = gelu_tanh)                                                                          \
    X(aten, silu, silu_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = silu)                    \
    X(aten, softplus, softplus_gradient, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = softplus)        \
    X(aten, isnan, NULL, ON_NUMBERS, COMPARES, ALL_DTYPES, .unary = node_isnan)                    \
    X(aten, isinf, NULL, ON_NUMBERS, COMPARES, ALL_DTYPES, .unary = node_isinf)                    \
    X(aten, logical_not, NULL, ON_NUMBERS, IS_LOGICAL, BOOLS, .primitive = IR_NOT)

#define DEFINE(space, name, ...)                                                                   \
    static const op_def name##_op =                                                                \
        POINTWISE_OP(#space "::" #name, pointwise_check, "(Tensor self) -> Tensor", __VA_ARGS__);  \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *x)                                     \
    {                                                                                              \
        return op_apply(where, &name##_op, OP_ARGS(arg_tensor(x)));                                \
    }
UNARY_OPS(DEFINE)

#define LIST(space, name, ...) &name##_op,
op_family unary_ops = {UNARY_OPS(LIST) NULL};
