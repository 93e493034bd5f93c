/* Elementwise ops on two tensors. */
#include "frontend/ops/common/special.h"
#include "frontend/ops/elementwise/pointwise.h"
#include "frontend/ops/mutation/forms.h"

#include <math.h>

static ir_node *add(ir_node *a, ir_node *b)
{
    return ir_binary(a->dtype == DG_BOOL ? IR_OR : IR_ADD, a, b);
}

static ir_node *multiply(ir_node *a, ir_node *b)
{
    return ir_binary(a->dtype == DG_BOOL ? IR_AND : IR_MUL, a, b);
}

/* Whether a truncating division's remainder is nonzero and differs in sign from the divisor. */
static ir_node *needs_floor_adjustment(ir_node *truncated_rem, ir_node *divisor)
{
    return ir_binary(IR_AND, ir_binary(IR_NE, truncated_rem, node_like(truncated_rem, 0)),
                     ir_binary(IR_NE, node_below(truncated_rem, 0), node_below(divisor, 0)));
}

static ir_node *floor_remainder(ir_node *a, ir_node *b)
{
    if (!dtype_is_float(a->dtype))
        return ir_binary(IR_FLOOR_MOD, a, b);
    ir_node *truncated_rem = ir_binary(IR_REM, a, b);
    return ir_select(needs_floor_adjustment(truncated_rem, b), node_add(truncated_rem, b),
                     truncated_rem);
}

static ir_node *floor_quotient(ir_node *a, ir_node *b)
{
    if (!dtype_is_float(a->dtype))
        return ir_binary(IR_FLOOR_DIV, a, b);
    /* floor(a / b) would be one too large where the quotient rounds up to a whole number. */
    ir_node *truncated_rem = ir_binary(IR_REM, a, b);
    ir_node *whole = ir_unary(IR_ROUND, node_div(node_sub(a, truncated_rem), b));
    whole = ir_select(needs_floor_adjustment(truncated_rem, b), node_plus(whole, -1), whole);
    ir_node *quotient = node_div(a, b);
    whole = ir_select(node_equals(whole, 0), node_mul(quotient, node_like(a, 0)), whole);
    return ir_select(node_equals(b, 0), quotient, whole);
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

/* Computes in float64, and scales by a power of 2 where a square would overflow or underflow. */
static ir_node *hypotenuse(ir_node *a, ir_node *b)
{
    ir_node *x = ir_cast(a, DG_FLOAT64);
    ir_node *y = ir_cast(b, DG_FLOAT64);
    ir_node *scale = node_like(x, 1);
    if (a->dtype == DG_FLOAT64) {
        ir_node *larger = ir_binary(IR_MAX, ir_unary(IR_ABS, x), ir_unary(IR_ABS, y));
        scale = ir_select(node_below(larger, 0x1p500), scale, node_like(x, 0x1p-600));
        scale = ir_select(node_below(larger, 0x1p-500), node_like(x, 0x1p600), scale);
        x = node_mul(x, scale);
        y = node_mul(y, scale);
    }
    ir_node *length = node_div(ir_unary(IR_SQRT, node_add(node_mul(x, x), node_mul(y, y))), scale);
    /* An infinity wins even over a NaN. */
    ir_node *is_infinite = ir_binary(IR_OR, node_isinf(a), node_isinf(b));
    return ir_select(is_infinite, node_like(a, INFINITY), ir_cast(length, a->dtype));
}

static ir_node *shifted_left(ir_node *a, ir_node *b)
{
    return node_mul(a, power(node_like(a, 2), b));
}

static ir_node *shifted_right(ir_node *a, ir_node *b)
{
    int value_bits = 8 * (int)dg_dtype_size(a->dtype) - dtype_is_signed(a->dtype);
    ir_node *is_shift_in_range =
        ir_binary(IR_AND, at_least(b, node_like(b, 0)), node_below(b, value_bits));
    ir_node *sign = ir_unary(IR_NEG, ir_cast(node_below(a, 0), a->dtype));
    return ir_select(is_shift_in_range, floor_quotient(a, power(node_like(a, 2), b)), sign);
}

static dg_tensor *sub_gradient(const op_backward *back)
{
    dg_tensor *g = broadcast_gradient(back);
    return back->arg == 0 ? g : dg_neg(g);
}

static dg_tensor *mul_gradient(const op_backward *back)
{
    return unbroadcast(back, dg_mul(result_grad(back), operand(back, 1 - back->arg)));
}

static dg_tensor *div_gradient(const op_backward *back)
{
    dg_tensor *divisor = operand(back, 1);
    if (back->arg == 0)
        return unbroadcast(back, dg_div(result_grad(back), divisor));
    dg_tensor *slope = dg_neg(dg_div(dg_div(operand(back, 0), divisor), divisor));
    return unbroadcast(back, dg_mul(result_grad(back), slope));
}

/* The gradient of the remainder of a division that rounds as `divide` does. */
static dg_tensor *division_remainder_gradient(const op_backward *back,
                                              dg_tensor *(*divide)(const char *where, dg_tensor *a,
                                                                   dg_tensor *b))
{
    if (back->arg == 0)
        return broadcast_gradient(back);
    dg_tensor *quotient = divide(op_internal_caller, operand(back, 0), operand(back, 1));
    return unbroadcast(back, dg_mul(result_grad(back), dg_neg(quotient)));
}

static dg_tensor *remainder_gradient(const op_backward *back)
{
    return division_remainder_gradient(back, dg_floor_divide_at);
}

static dg_tensor *fmod_gradient(const op_backward *back)
{
    return division_remainder_gradient(back, dg_trunc_divide_at);
}

static dg_tensor *pow_gradient(const op_backward *back)
{
    dg_tensor *base = operand(back, 0);
    dg_tensor *exponent = operand(back, 1);
    if (back->arg == 0) {
        dg_tensor *slope = dg_mul(exponent, dg_pow(base, plus(exponent, -1)));
        return unbroadcast(back, except_where(is_zero(exponent), dg_mul(result_grad(back), slope)));
    }
    dg_tensor *is_flat = dg_logical_and(is_zero(base), dg_ge(exponent, dg_float(0)));
    dg_tensor *slope = except_where(is_flat, dg_mul(forward_result(back), dg_log(base)));
    return unbroadcast(back, dg_mul(result_grad(back), slope));
}

static dg_tensor *atan2_gradient(const op_backward *back)
{
    dg_tensor *y = operand(back, 0);
    dg_tensor *x = operand(back, 1);
    dg_tensor *norm_squared = dg_add(squared(x), squared(y));
    dg_tensor *slope =
        except_where(is_zero(norm_squared), dg_div(back->arg == 0 ? x : dg_neg(y), norm_squared));
    return unbroadcast(back, dg_mul(result_grad(back), slope));
}

static dg_tensor *hypot_gradient(const op_backward *back)
{
    return unbroadcast(
        back, dg_mul(result_grad(back), dg_div(operand(back, back->arg), forward_result(back))));
}

static dg_tensor *zeta_gradient(const op_backward *back)
{
    if (back->arg == 0)
        raise_error(DG_ERROR_UNSUPPORTED, "zeta has no gradient for its exponent");
    dg_tensor *exponent = operand(back, 0);
    dg_tensor *slope = dg_mul(dg_neg(exponent), dg_zeta(plus(exponent, 1), operand(back, 1)));
    return unbroadcast(back, dg_mul(result_grad(back), slope));
}

static dg_tensor *minimum_gradient(const op_backward *back)
{
    return min_max_gradient(back, 1, dg_gt_at);
}

static dg_tensor *maximum_gradient(const op_backward *back)
{
    return min_max_gradient(back, 1, dg_lt_at);
}

static void check_pow(op_call *call)
{
    if (!call->args[1].tensor->is_number)
        expect_dtype(call, "operands", pointwise_dtype(call, 0), NUMBERS);
    pointwise_check(call);
}

#define SIGNATURE "(Tensor self, Tensor other) -> Tensor"
/* Lists of samples for the tests. */
#define ON_NUMBERS                                                                                 \
    "float32[2,3] float32[3]; float32[4,1] float64[1,3]; float32[3,2]T 1.5; float16[4] "           \
    "float16[4]; int32[6] int64[6]+; int64[4] -3; int16[3] float32[]+; float32[0,3] float32[1,1]"
#define ON_EDGES ON_NUMBERS "; float32[9,1]! float32[9]!"
#define ON_ALL ON_EDGES "; bool[4,1] bool[3]"
#define ON_BITS "int32[2,3] int8[3]; bool[4,1] bool[3]; uint8[5] 6"
#define TWO_INTEGERS "int32[6] int32[6]+"
#define TWO_NUMBERS "float32[3,2]T float32[3,2];" TWO_INTEGERS
#define ON_SHIFTS "int32[2,3] int32[3]+; int8[20] int8[20]~10; uint8[5] 7"

/* The op's namespace, name and overload, its gradient, samples and traits. */
#define BINARY_OPS(X)                                                                              \
    X(aten, add, ".Tensor", broadcast_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES, .binary = add)    \
    X(aten, sub, ".Tensor", sub_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_SUB)   \
    X(aten, mul, ".Tensor", mul_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES, .binary = multiply,     \
      .keeps_scalar_precision = true)                                                              \
    X(aten, div, ".Tensor", div_gradient, ON_ALL, GIVES_FLOAT, FLOATS, .primitive = IR_DIV,        \
      .keeps_scalar_precision = true)                                                              \
    X(aten, floor_divide, "", zero_gradient, ON_EDGES, KEEPS_DTYPE, NUMBERS,                       \
      .binary = floor_quotient, .keeps_scalar_precision = true)                                    \
    X(dimguard, trunc_divide, "", zero_gradient, ON_EDGES, KEEPS_DTYPE, NUMBERS,                   \
      .binary = truncated_quotient, .keeps_scalar_precision = true)                                \
    X(aten, remainder, ".Tensor", remainder_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS,            \
      .binary = floor_remainder)                                                                   \
    X(aten, fmod, ".Tensor", fmod_gradient, ON_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_REM) \
    X(aten, minimum, "", minimum_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES, .primitive = IR_MIN)   \
    X(aten, maximum, "", maximum_gradient, ON_ALL, KEEPS_DTYPE, ALL_DTYPES, .primitive = IR_MAX)   \
    X(aten, atan2, "", atan2_gradient,                                                             \
      "float32[2,3] float32[3]; int32[6] int8[6]; float64[9,1]! float64[9]!", GIVES_FLOAT, FLOATS, \
      .binary = node_atan2)                                                                        \
    X(aten, hypot, "", hypot_gradient, "float32[2,3] float32[3]; float64[9,1]! float64[9]!",       \
      KEEPS_DTYPE, FLOATS, .binary = hypotenuse)                                                   \
    X(dimguard, zeta, "", zeta_gradient, "3 float64[6]+", GIVES_FLOAT, FLOATS,                     \
      .binary = node_zeta)                                                                         \
    X(aten, bitwise_left_shift, ".Tensor", NULL, ON_SHIFTS, KEEPS_DTYPE, INTEGERS,                 \
      .binary = shifted_left)                                                                      \
    X(aten, bitwise_right_shift, ".Tensor", NULL, ON_SHIFTS, KEEPS_DTYPE, INTEGERS,                \
      .binary = shifted_right)                                                                     \
    X(aten, bitwise_and, ".Tensor", NULL, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_AND)         \
    X(aten, bitwise_or, ".Tensor", NULL, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_OR)           \
    X(aten, bitwise_xor, ".Tensor", NULL, ON_BITS, KEEPS_DTYPE, BITS, .primitive = IR_XOR)         \
    X(aten, eq, ".Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_EQ)                 \
    X(aten, ne, ".Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_NE)                 \
    X(aten, lt, ".Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_LT)                 \
    X(aten, le, ".Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .primitive = IR_LE)                 \
    X(aten, gt, ".Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .binary = greater)                  \
    X(aten, ge, ".Tensor", NULL, ON_ALL, COMPARES, ALL_DTYPES, .binary = at_least)                 \
    X(aten, logical_and, "", NULL, ON_ALL, IS_LOGICAL, BOOLS, .primitive = IR_AND)                 \
    X(aten, logical_or, "", NULL, ON_ALL, IS_LOGICAL, BOOLS, .primitive = IR_OR)                   \
    X(aten, logical_xor, "", NULL, ON_ALL, IS_LOGICAL, BOOLS, .primitive = IR_XOR)

/* The primitives, which neither broadcast nor promote. */
#define PRIMITIVES(X)                                                                              \
    X(add, broadcast_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_ADD)             \
    X(sub, sub_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_SUB)                   \
    X(mul, mul_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_MUL)                   \
    X(div, div_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_DIV)                   \
    X(fmod, fmod_gradient, TWO_NUMBERS, KEEPS_DTYPE, NUMBERS, .primitive = IR_REM)                 \
    X(floor_divide, NULL, TWO_INTEGERS, KEEPS_DTYPE, INTEGERS, .primitive = IR_FLOOR_DIV)          \
    X(remainder, NULL, TWO_INTEGERS, KEEPS_DTYPE, INTEGERS, .primitive = IR_FLOOR_MOD)             \
    X(pow, pow_gradient, "float32[2,3]+ float32[2,3]", KEEPS_DTYPE, NUMBERS, .primitive = IR_POW)  \
    X(minimum, minimum_gradient, TWO_NUMBERS, KEEPS_DTYPE, ALL_DTYPES, .primitive = IR_MIN)        \
    X(maximum, maximum_gradient, TWO_NUMBERS, KEEPS_DTYPE, ALL_DTYPES, .primitive = IR_MAX)        \
    X(bitwise_and, NULL, TWO_INTEGERS, KEEPS_DTYPE, BITS, .primitive = IR_AND)                     \
    X(bitwise_or, NULL, TWO_INTEGERS, KEEPS_DTYPE, BITS, .primitive = IR_OR)                       \
    X(bitwise_xor, NULL, TWO_INTEGERS, KEEPS_DTYPE, BITS, .primitive = IR_XOR)                     \
    X(eq, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_EQ)                             \
    X(ne, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_NE)                             \
    X(lt, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_LT)                             \
    X(le, NULL, TWO_NUMBERS, COMPARES, ALL_DTYPES, .primitive = IR_LE)

#define DEFINE_CALLS(space, name, overload)                                                        \
    IN_PLACE_FORM(space, name, overload, ", Tensor other")                                         \
    OUT_FORM(space, name, overload, "Tensor self, Tensor other", 2)                                \
    dg_tensor *dg_##name##_at(const char *where, dg_tensor *a, dg_tensor *b)                       \
    {                                                                                              \
        return op_apply(where, &name##_op, OP_ARGS(arg_tensor(a), arg_tensor(b)));                 \
    }
#define DEFINE(space, name, overload, ...)                                                         \
    static const op_def name##_op =                                                                \
        POINTWISE_OP(#space "::" #name overload, pointwise_check, SIGNATURE, __VA_ARGS__);         \
    DEFINE_CALLS(space, name, overload)
BINARY_OPS(DEFINE)
PRIMITIVES(DEFINE_PRIMITIVE)

static const op_def pow_op = POINTWISE_OP(
    "aten::pow.Tensor_Tensor", check_pow, "(Tensor self, Tensor exponent) -> Tensor", pow_gradient,
    "float32[2,3]+ float32[3]; float32[5] 2; float32[5] 3; float32[5]+ 0.5; int32[4] 2;"
    "float64[9,1]! float64[9]!",
    KEEPS_DTYPE, ALL_DTYPES, .binary = power);
DEFINE_CALLS(aten, pow, ".Tensor_Tensor")

#define LIST(space, name, ...) &name##_op, &name##_in_place, &name##_out,
op_family binary_ops = {&pow_op, &pow_in_place, &pow_out,
                        BINARY_OPS(LIST) PRIMITIVES(LIST_PRIMITIVE) NULL};
