/* Elementwise ops on one tensor. */
#include "frontend/ops/pointwise.h"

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
    ir_node *cubic = node_add(x, node_times(node_mul(node_mul(x, x), x), 0.044715));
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

/* The op, its samples and its traits. */
#define UNARY_OPS(X)                                                                               \
    X(aten, neg, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_NEG)                            \
    X(aten, abs, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_ABS)                            \
    X(aten, sign, ON_NUMBERS, KEEPS_DTYPE, ALL_DTYPES, .unary = node_sign)                         \
    X(aten, relu, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .unary = relu)                                 \
    X(aten, bitwise_not, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_NOT)                          \
    X(aten, floor, ON_NUMBERS, ROUNDS, NUMBERS, .primitive = IR_FLOOR)                             \
    X(aten, ceil, ON_NUMBERS, ROUNDS, NUMBERS, .primitive = IR_CEIL)                               \
    X(aten, round, ON_NUMBERS, ROUNDS, NUMBERS, .primitive = IR_ROUND)                             \
    X(aten, trunc, ON_NUMBERS, ROUNDS, NUMBERS, .unary = node_trunc)                               \
    X(aten, sqrt, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_SQRT)                           \
    X(aten, rsqrt, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_rsqrt)                           \
    X(aten, reciprocal, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_reciprocal)                 \
    X(aten, exp, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_EXP)                             \
    X(aten, expm1, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_expm1)                           \
    X(aten, log, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_LOG)                             \
    X(aten, log1p, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_log1p)                           \
    X(aten, sin, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_SIN)                             \
    X(aten, cos, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_COS)                             \
    X(aten, tan, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_tan)                               \
    X(aten, asin, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_asin)                             \
    X(aten, acos, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_acos)                             \
    X(aten, atan, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_atan)                             \
    X(aten, sinh, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_sinh)                             \
    X(aten, cosh, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_cosh)                             \
    X(aten, tanh, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_TANH)                           \
    X(aten, asinh, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_asinh)                           \
    X(aten, acosh, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_acosh)                           \
    X(aten, atanh, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = node_atanh)                           \
    X(aten, erf, ON_NUMBERS, GIVES_FLOAT, FLOATS, .primitive = IR_ERF)                             \
    X(aten, sigmoid, ON_NUMBERS, GIVES_FLOAT, FLOATS, .unary = sigmoid)                            \
    X(aten, gelu, "float32[2,3]; float64[5]", KEEPS_DTYPE, FLOATS, .unary = gelu)                  \
    X(dimguard, gelu_tanh, "float32[2,3]; float64[5]", KEEPS_DTYPE, FLOATS, .unary = gelu_tanh)    \
    X(aten, silu, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = silu)                                   \
    X(aten, softplus, ON_FLOATS, KEEPS_DTYPE, FLOATS, .unary = softplus)                           \
    X(aten, isnan, ON_NUMBERS, COMPARES, ALL_DTYPES, .unary = node_isnan)                          \
    X(aten, isinf, ON_NUMBERS, COMPARES, ALL_DTYPES, .unary = node_isinf)                          \
    X(aten, logical_not, ON_NUMBERS, IS_LOGICAL, BOOLS, .primitive = IR_NOT)

#define DEFINE(space, name, ...)                                                                   \
    static const op_def name##_op =                                                                \
        POINTWISE_OP(#space "::" #name, "(Tensor self) -> Tensor", __VA_ARGS__);                   \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *x)                                     \
    {                                                                                              \
        return op_apply(where, &name##_op, OP_ARGS(arg_tensor(x)));                                \
    }
UNARY_OPS(DEFINE)

#define LIST(space, name, ...) &name##_op,
op_family unary_ops = {UNARY_OPS(LIST) NULL};
