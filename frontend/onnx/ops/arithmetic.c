/* Elementwise arithmetic and logic. */
#include "frontend/onnx/translate.h"

static void unary_any_dtype(onnx_call *call)
{
    call->outputs[0] = call->node->op->unary(op_internal_caller, input(call, 0));
}

/* The result has the input's dtype. */
static void unary(onnx_call *call)
{
    unary_any_dtype(call);
    call->outputs[0] = converted(call->outputs[0], input(call, 0)->dtype);
}

static void variadic(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *result = input(call, 0);
    for (int i = 1; i < call->input_count; i++)
        result = call->node->op->binary(op_internal_caller, result, input(call, i));
    call->outputs[0] = result;
}

static void binary(onnx_call *call)
{
    expect_one_dtype(call, 0);
    call->outputs[0] = call->node->op->binary(op_internal_caller, input(call, 0), input(call, 1));
}

static void mean(onnx_call *call)
{
    variadic(call);
    call->outputs[0] = dg_div(call->outputs[0], dg_integer(call->input_count));
}

static void divide(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *a = input(call, 0);
    dg_tensor *b = input(call, 1);
    op_check_divisor(a, b);
    call->outputs[0] = dtype_is_float(a->dtype) ? dg_div(a, b) : dg_trunc_divide(a, b);
}

static void modulo(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *a = input(call, 0);
    dg_tensor *b = input(call, 1);
    op_check_divisor(a, b);
    call->outputs[0] = flag_attribute(call, "fmod", false) ? dg_fmod(a, b) : dg_remainder(a, b);
}

static void power(onnx_call *call)
{
    dg_tensor *base = input(call, 0);
    dg_tensor *exponent = input(call, 1);
    dg_dtype working = compute_dtype(base->dtype);
    if (!dtype_is_float(working) && dtype_is_float(exponent->dtype))
        working = DG_FLOAT64;
    dg_tensor *result = dg_pow(converted(base, working), converted(exponent, working));
    call->outputs[0] = converted(result, base->dtype);
}

static void bit_shift(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *x = input(call, 0);
    if (!dtype_is_integer(x->dtype))
        refuse(call, "the dtype %s", dg_dtype_name(x->dtype));
    dg_tensor *count = input(call, 1);
    int64_t width = 8 * (int64_t)dg_dtype_size(x->dtype);
    /* A negative count is treated as the dtype's width. The factor then wraps to 0, and both
     * multiplying and dividing by it give 0. */
    dg_tensor *factor =
        dg_pow(dg_integer(2), dg_where(dg_lt(count, dg_integer(0)), dg_integer(width), count));
    if (choice_attribute(call, "direction", "LEFT RIGHT") == 0) {
        call->outputs[0] = dg_mul(x, factor);
        return;
    }
    /* Shifting the complement of a negative number, and complementing again, extends the sign. */
    dg_tensor *is_negative = dg_lt(x, dg_integer(0));
    dg_tensor *y = dg_trunc_divide(dg_where(is_negative, dg_bitwise_not(x), x), factor);
    call->outputs[0] = dg_where(is_negative, dg_bitwise_not(y), y);
}

/* ONNX's Sign propagates NaN, unlike PyTorch's. */
static void sign(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    call->outputs[0] = dtype_is_float(x->dtype) ? dg_where(dg_isnan(x), x, dg_sign(x)) : dg_sign(x);
}

static void is_inf(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *wanted =
        dg_where(dg_lt(x, dg_integer(0)), dg_bool(flag_attribute(call, "detect_negative", true)),
                 dg_bool(flag_attribute(call, "detect_positive", true)));
    call->outputs[0] = dg_logical_and(dg_isinf(x), wanted);
}

static void choose(onnx_call *call)
{
    expect_one_dtype(call, 1);
    call->outputs[0] = dg_where(input(call, 0), input(call, 1), input(call, 2));
}

static dg_tensor *clip_bound(const onnx_call *call, const char *attribute, int index)
{
    if (onnx_find_attribute(call, attribute))
        return converted(dg_float(float_attribute(call, attribute, 0)), input(call, 0)->dtype);
    return optional_input(call, index) ? as_scalar(input(call, index)) : NULL;
}

static void clip(onnx_call *call)
{
    expect_one_dtype(call, 0);
    call->outputs[0] =
        dg_clamp(input(call, 0), clip_bound(call, "min", 1), clip_bound(call, "max", 2));
}

#define UNARY(name, op) {#name, unary, 1, .unary = dg_##op##_at}
#define BINARY(name, op) {#name, binary, 2, .binary = dg_##op##_at}

const onnx_op onnx_arithmetic[] = {
    UNARY(Abs, abs),
    UNARY(Acos, acos),
    UNARY(Acosh, acosh),
    UNARY(Asin, asin),
    UNARY(Asinh, asinh),
    UNARY(Atan, atan),
    UNARY(Atanh, atanh),
    UNARY(BitwiseNot, bitwise_not),
    UNARY(Ceil, ceil),
    UNARY(Cos, cos),
    UNARY(Cosh, cosh),
    UNARY(Erf, erf),
    UNARY(Exp, exp),
    UNARY(Expm1, expm1),
    UNARY(Floor, floor),
    UNARY(Log, log),
    UNARY(Log1p, log1p),
    UNARY(Mish, mish),
    UNARY(Neg, neg),
    UNARY(Not, logical_not),
    UNARY(Reciprocal, reciprocal),
    UNARY(Relu, relu),
    UNARY(Round, round),
    UNARY(Sigmoid, sigmoid),
    UNARY(Sin, sin),
    UNARY(Sinh, sinh),
    UNARY(Softplus, softplus),
    UNARY(Sqrt, sqrt),
    UNARY(Tan, tan),
    UNARY(Tanh, tanh),
    BINARY(Add, add),
    BINARY(And, logical_and),
    BINARY(BitwiseAnd, bitwise_and),
    BINARY(BitwiseOr, bitwise_or),
    BINARY(BitwiseXor, bitwise_xor),
    BINARY(Equal, eq),
    BINARY(Greater, gt),
    BINARY(GreaterOrEqual, ge),
    BINARY(Less, lt),
    BINARY(LessOrEqual, le),
    BINARY(Mul, mul),
    BINARY(Or, logical_or),
    BINARY(Sub, sub),
    BINARY(Xor, logical_xor),
    {"Max", variadic, ANY_NUMBER, .binary = dg_maximum_at},
    {"Min", variadic, ANY_NUMBER, .binary = dg_minimum_at},
    {"Sum", variadic, ANY_NUMBER, .widens = true, .binary = dg_add_at},
    {"Mean", mean, ANY_NUMBER, .widens = true, .binary = dg_add_at},
    {"Sign", sign, .max_inputs = 1},
    {"Div", divide, .max_inputs = 2},
    {"Mod", modulo, 2, .attributes = "fmod"},
    {"Pow", power, .max_inputs = 2},
    {"BitShift", bit_shift, 2, .attributes = "direction"},
    {"IsNaN", unary_any_dtype, 1, .unary = dg_isnan_at},
    {"IsInf", is_inf, 1, .attributes = "detect_negative detect_positive"},
    {"Where", choose, .max_inputs = 3},
    {"Clip", clip, 3, .attributes = "min max"},
    {0},
};
