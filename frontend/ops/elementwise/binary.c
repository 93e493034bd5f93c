/* Elementwise ops on two tensors. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/elementwise/pointwise.h"

static ir_node *add(ir_node *a, ir_node *b)
{
    return ir_binary(a->dtype == DG_BOOL ? IR_OR : IR_ADD, a, b);
}

static ir_node *multiply(ir_node *a, ir_node *b)
{
    return ir_binary(a->dtype == DG_BOOL ? IR_AND : IR_MUL, a, b);
}

static ir_node *floor_remainder(ir_node *a, ir_node *b)
{
    if (!dtype_is_float(a->dtype))
        return ir_binary(IR_FLOOR_MOD, a, b);
    ir_node *rest = ir_binary(IR_REM, a, b);
    ir_node *signs_differ = ir_binary(IR_NE, node_below(rest, 0), node_below(b, 0));
    return ir_select(node_equals(rest, 0), rest, ir_select(signs_differ, node_add(rest, b), rest));
}

static ir_node *floor_quotient(ir_node *a, ir_node *b)
{
    if (!dtype_is_float(a->dtype))
        return ir_binary(IR_FLOOR_DIV, a, b);
    /* floor(a / b) would be one too large where the quotient rounds up to a whole number. */
    ir_node *quotient = ir_unary(IR_ROUND, node_div(node_sub(a, floor_remainder(a, b)), b));
    return ir_select(node_equals(b, 0), node_div(a, b), quotient);
}

static ir_node *truncated_quotient(ir_node *a, ir_node *b)
{
    return dtype_is_float(a->dtype) ? node_trunc(node_div(a, b)) : node_div(a, b);
}

static ir_node *greater(ir_node *a, ir_node *b)
{
    return ir_binary(IR_LT, b, a);
}

static ir_node *at_least(ir_node *a, ir_node *b)
{
    return ir_binary(IR_LE, b, a);
}

static ir_node *power(ir_node *a, ir_node *b)
{
    return a->dtype == DG_BOOL ? at_least(a, b) : ir_binary(IR_POW, a, b);
}

static ir_node *shifted_left(ir_node *a, ir_node *b)
{
    return node_mul(a, power(node_like(a, 2), b));
}

static ir_node *shifted_right(ir_node *a, ir_node *b)
{
    int value_bits = 8 * (int)dg_dtype_size(a->dtype) - dtype_is_signed(a->dtype);
    ir_node *keeps_some =
        ir_binary(IR_AND, at_least(b, node_like(b, 0)), node_below(b, value_bits));
    ir_node *sign = ir_unary(IR_NEG, ir_cast(node_below(a, 0), a->dtype));
    return ir_select(keeps_some, floor_quotient(a, power(node_like(a, 2), b)), sign);
}

static void check_pow(op_call *call)
{
    if (!call->args[1].tensor->is_number)
        expect_dtype(call, "operands", pointwise_dtype(call, 0), NUMBERS);
    pointwise_check(call);
}

#define SIGNATURE "(Tensor self, Tensor other) -> Tensor"
#define ON_NUMBERS                                                                                 \
    "float32[2,3] float32[3]; float32[4,1] float64[1,3]; float32[3,2]T 1.5; float16[4] "           \
    "float16[4]; int32[6] int64[6]+; int64[4] -3; int16[3] float32[]+; float32[0,3] float32[1,1]"
#define ON_ALL ON_NUMBERS "; bool[4,1] bool[3]; float32[9,1]! float32[9]!"
#define ON_BITS "int32[2,3] int8[3]; bool[4,1] bool[3]; uint8[5] 6"
#define ON_SHIFTS "int32[2,3] int32[3]+; int8[20] int8[20]~10; uint8[5] 7"

/* The op, its name in the schema, its gradient, samples and its traits. */
#define BINARY_OPS(X)                                                                              \
    X(add, "aten::add.Tensor", broadcast_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES, .binary = add) \
    X(sub, "aten::sub.Tensor", sub_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS,                     \
      .primitive = IR_SUB)                                                                         \
    X(mul, "aten::mul.Tensor", mul_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES, .binary = multiply)  \
    X(div, "aten::div.Tensor", div_gradient, ON_ALL, GIVES_FLOAT, FLOATS, .primitive = IR_DIV)     \
    X(floor_divide, "aten::floor_divide", zero_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS,         \
      .binary = floor_quotient)                                                                    \
    X(trunc_divide, "dimguard::trunc_divide", zero_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS,     \
      .binary = truncated_quotient)                                                                \
    X(remainder, "aten::remainder.Tensor", remainder_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS,   \
      .binary = floor_remainder)                                                                   \
    X(fmod, "aten::fmod.Tensor", fmod_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS,                  \
      .primitive = IR_REM)                                                                         \
    X(minimum, "aten::minimum", minimum_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES,                 \
      .primitive = IR_MIN)                                                                         \
    X(maximum, "aten::maximum", maximum_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES,                 \
      .primitive = IR_MAX)                                                                         \
    X(atan2, "aten::atan2", atan2_gradient,                                                        \
      "float32[2,3] float32[3]; int32[6] int8[6]; float64[9,1]! float64[9]!", GIVES_FLOAT, FLOATS, \
      .binary = node_atan2)                                                                        \
    X(bitwise_left_shift, "aten::bitwise_left_shift.Tensor", NULL, ON_SHIFTS, KEEPS_DTYPE,         \
      INTEGERS, .binary = shifted_left)                                                            \
    X(bitwise_right_shift, "aten::bitwise_right_shift.Tensor", NULL, ON_SHIFTS, KEEPS_DTYPE,       \
      INTEGERS, .binary = shifted_right)                                                           \
    X(bitwise_and, "aten::bitwise_and.Tensor", NULL, ON_BITS, KEEPS_DTYPE, BITS,                   \
      .primitive = IR_AND)                                                                         \
    X(bitwise_or, "aten::bitwise_or.Tensor", NULL, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_OR) \
    X(bitwise_xor, "aten::bitwise_xor.Tensor", NULL, ON_BITS, KEEPS_DTYPE, BITS,                   \
      .primitive = IR_XOR)                                                                         \
    X(eq, "aten::eq.Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_EQ)               \
    X(ne, "aten::ne.Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_NE)               \
    X(lt, "aten::lt.Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_LT)               \
    X(le, "aten::le.Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_LE)               \
    X(gt, "aten::gt.Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .binary = greater)                \
    X(ge, "aten::ge.Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .binary = at_least)               \
    X(logical_and, "aten::logical_and", NULL, ON_ALL, IS_LOGICAL, BOOLS, .primitive = IR_AND)      \
    X(logical_or, "aten::logical_or", NULL, ON_ALL, IS_LOGICAL, BOOLS, .primitive = IR_OR)         \
    X(logical_xor, "aten::logical_xor", NULL, ON_ALL, IS_LOGICAL, BOOLS, .primitive = IR_XOR)

#define DEFINE_FUNCTION(name)                                                                      \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *a, dg_tensor *b)                       \
    {                                                                                              \
        return op_apply(where, &name##_op, OP_ARGS(arg_tensor(a), arg_tensor(b)));                 \
    }
#define DEFINE(name, schema_name, ...)                                                             \
    static const op_def name##_op =                                                                \
        POINTWISE_OP(schema_name, pointwise_check, SIGNATURE, __VA_ARGS__);                        \
    DEFINE_FUNCTION(name)
BINARY_OPS(DEFINE)

static const op_def pow_op = POINTWISE_OP(
    "aten::pow.Tensor_Tensor", check_pow, "(Tensor self, Tensor exponent) -> Tensor", pow_gradient,
    "float32[2,3]+ float32[3]; float32[5] 2; float32[5] 3; float32[5]+ 0.5; int32[4] 2;"
    "float64[9,1]! float64[9]!",
    KEEPS_DTYPE, ALL_DTYPES, .binary = power);
DEFINE_FUNCTION(pow)

#define LIST(name, ...) &name##_op,
op_family binary_ops = {&pow_op, BINARY_OPS(LIST) NULL};
