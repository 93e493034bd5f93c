#include "codegen/loop/primitive.h"

#include <math.h>

#include "base/error.h"
#include "codegen/loop/math.h"
#include "codegen/loop/threefry.h"

/* Without instructions for them, halves are converted with integer arithmetic. */

#define FLOAT32_INFINITY 0x7f800000
#define FLOAT16_REBIAS ((127 - 15) << 23)
#define FLOAT16_SHIFT 13

static loop_value *widen_half(loop_function *fn, loop_value *x)
{
    if (x->dtype == DG_FLOAT16 && fn->converts_float16)
        return loop_convert(fn, x, DG_FLOAT32);
    loop_value *bits = loop_convert(fn, loop_bitcast(fn, x, DG_UINT16), DG_INT32);
    if (x->dtype == DG_BFLOAT16)
        return loop_bitcast(fn, loop_with_int(fn, LOOP_SHL, bits, 16), DG_FLOAT32);
    loop_value *magnitude = loop_with_int(fn, LOOP_AND, bits, 0x7fff);
    loop_value *moved = loop_with_int(fn, LOOP_SHL, magnitude, FLOAT16_SHIFT);
    loop_value *denormal =
        loop_with_number(fn, LOOP_MUL, loop_convert(fn, magnitude, DG_FLOAT32), 0x1p-24);
    loop_value *wide = loop_select(fn, loop_with_int(fn, LOOP_LT, magnitude, 0x7c00),
                                   loop_with_int(fn, LOOP_ADD, moved, FLOAT16_REBIAS),
                                   loop_with_int(fn, LOOP_OR, moved, FLOAT32_INFINITY));
    wide = loop_select(fn, loop_with_int(fn, LOOP_LT, magnitude, 0x400),
                       loop_bitcast(fn, denormal, DG_INT32), wide);
    loop_value *sign = loop_with_int(fn, LOOP_SHL, loop_with_int(fn, LOOP_AND, bits, 0x8000), 16);
    return loop_bitcast(fn, loop_binary(fn, LOOP_OR, wide, sign), DG_FLOAT32);
}

/* Drops low bits, rounding to the nearest even. */
static loop_value *round_off(loop_function *fn, loop_value *bits, int count)
{
    loop_value *odd = loop_with_int(fn, LOOP_AND, loop_with_int(fn, LOOP_SHR, bits, count), 1);
    loop_value *bias = loop_with_int(fn, LOOP_ADD, odd, (1 << (count - 1)) - 1);
    return loop_with_int(fn, LOOP_SHR, loop_binary(fn, LOOP_ADD, bits, bias), count);
}

static loop_value *float16_bits(loop_function *fn, loop_value *x)
{
    loop_value *magnitude = loop_unary(fn, LOOP_ABS, x);
    loop_value *rebiased =
        loop_with_int(fn, LOOP_SUB, loop_bitcast(fn, magnitude, DG_UINT32), FLOAT16_REBIAS);
    /* Floats near 1/2 are as far apart as float16's denormals, so adding it rounds to those. */
    loop_value *denormal =
        loop_bitcast(fn, loop_with_number(fn, LOOP_ADD, magnitude, 0.5), DG_UINT32);
    loop_value *bits = loop_select(fn, loop_with_number(fn, LOOP_LT, magnitude, 0x1p-14),
                                   loop_with_int(fn, LOOP_AND, denormal, 0x7ff),
                                   round_off(fn, rebiased, FLOAT16_SHIFT));
    bits = loop_select(fn, loop_with_number(fn, LOOP_LT, magnitude, 65520), bits,
                       loop_int(fn, DG_UINT32, 0x7c00));
    loop_value *high = loop_with_int(fn, LOOP_SHR, loop_bitcast(fn, x, DG_UINT32), 16);
    return loop_binary(fn, LOOP_OR, bits, loop_with_int(fn, LOOP_AND, high, 0x8000));
}

static loop_value *narrow_to_half(loop_function *fn, loop_value *x, dg_dtype dtype)
{
    if (dtype == DG_FLOAT16 && fn->converts_float16)
        return loop_convert(fn, x, dtype);
    loop_value *bits = dtype == DG_FLOAT16 ? float16_bits(fn, x)
                                           : round_off(fn, loop_bitcast(fn, x, DG_UINT32), 16);
    loop_value *nan = loop_int(fn, DG_UINT32, dtype == DG_FLOAT16 ? 0x7e00 : 0x7fc0);
    bits = loop_select(fn, loop_binary(fn, LOOP_NE, x, x), nan, bits);
    return loop_bitcast(fn, loop_convert(fn, bits, DG_UINT16), dtype);
}

/* LLVM's saturating conversion goes lane by lane on x86. INT32_MAX is not exact in float32, so it
 * is selected afterwards. */
static loop_value *saturate(loop_function *fn, loop_value *x, dg_dtype dtype)
{
    x = loop_select(fn, loop_binary(fn, LOOP_EQ, x, x), x, loop_int(fn, x->dtype, 0));
    x = loop_max(fn, x, loop_int(fn, x->dtype, dtype_min(dtype)));
    if (dtype == DG_INT32)
        return loop_select(fn, loop_with_number(fn, LOOP_LT, x, 0x1p31), loop_truncate(fn, x),
                           loop_int(fn, dtype, INT32_MAX));
    x = loop_min(fn, x, loop_int(fn, x->dtype, dtype_max(dtype)));
    return loop_convert(fn, loop_truncate(fn, x), dtype);
}

loop_value *primitive_cast(loop_function *fn, loop_value *x, dg_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    if (dtype_is_half(x->dtype))
        x = widen_half(fn, x);
    if (dtype_is_half(dtype))
        return narrow_to_half(fn, loop_convert(fn, x, DG_FLOAT32), dtype);
    if (loop_is_float(x->dtype) && dtype_is_integer(dtype) &&
        (dtype == DG_INT32 || dg_dtype_size(dtype) < sizeof(int32_t)))
        return saturate(fn, x, dtype);
    return dtype == DG_BOOL ? loop_with_int(fn, LOOP_NE, x, 0) : loop_convert(fn, x, dtype);
}

static loop_value *negate(loop_function *fn, loop_value *x)
{
    if (dtype_is_float(x->dtype))
        return loop_unary(fn, LOOP_NEG, x);
    return loop_binary(fn, LOOP_SUB, loop_int(fn, x->dtype, 0), x);
}

loop_value *primitive_unary(loop_function *fn, ir_op op, loop_value *x)
{
    switch (op) {
    case IR_NEG:
        return negate(fn, x);
    case IR_ABS:
        if (dtype_is_float(x->dtype))
            return loop_unary(fn, LOOP_ABS, x);
        return dtype_is_signed(x->dtype) ? loop_max(fn, x, negate(fn, x)) : x;
    case IR_NOT:
        return loop_with_int(fn, LOOP_XOR, x, -1);
    case IR_SQRT:
        return loop_unary(fn, LOOP_SQRT, x);
    case IR_EXP:
        return math_exp(fn, x);
    case IR_LOG:
        return math_log(fn, x);
    case IR_SIN:
        return math_sin(fn, x);
    case IR_COS:
        return math_cos(fn, x);
    case IR_TANH:
        return math_tanh(fn, x);
    case IR_ERF:
        return math_erf(fn, x);
    case IR_FLOOR:
        return loop_unary(fn, LOOP_FLOOR, x);
    case IR_CEIL:
        return loop_unary(fn, LOOP_CEIL, x);
    default:
        ENSURE(op == IR_ROUND);
        return loop_unary(fn, LOOP_ROUND, x);
    }
}

/* The truncated quotient. The two divisors that can trap, 0 and -1, are handled separately. */
static loop_value *quotient(loop_function *fn, loop_value *a, loop_value *b)
{
    if (b->op == LOOP_CONST && b->bits > 0)
        return loop_binary(fn, LOOP_DIV, a, b);
    loop_value *is_special = loop_with_int(fn, LOOP_EQ, b, 0);
    if (dtype_is_signed(a->dtype))
        is_special = loop_binary(fn, LOOP_OR, is_special, loop_with_int(fn, LOOP_EQ, b, -1));
    loop_value *divisor = loop_select(fn, is_special, loop_int(fn, a->dtype, 1), b);
    return loop_select(fn, is_special, loop_binary(fn, LOOP_MUL, a, b),
                       loop_binary(fn, LOOP_DIV, a, divisor));
}

static loop_value *remainder_after(loop_function *fn, loop_value *a, loop_value *b,
                                   loop_value *times)
{
    return loop_binary(fn, LOOP_SUB, a, loop_binary(fn, LOOP_MUL, times, b));
}

static loop_value *floor_quotient(loop_function *fn, loop_value *a, loop_value *b)
{
    loop_value *truncated = quotient(fn, a, b);
    if (!dtype_is_signed(a->dtype))
        return truncated;
    loop_value *rest = remainder_after(fn, a, b, truncated);
    loop_value *inexact = loop_binary(fn, LOOP_AND, loop_with_int(fn, LOOP_NE, rest, 0),
                                      loop_with_int(fn, LOOP_NE, b, 0));
    loop_value *negative = loop_with_int(fn, LOOP_LT, loop_binary(fn, LOOP_XOR, a, b), 0);
    loop_value *too_high = loop_binary(fn, LOOP_AND, inexact, negative);
    return loop_binary(fn, LOOP_SUB, truncated, loop_convert(fn, too_high, a->dtype));
}

/* By squaring. A negative exponent has the parity that 1 and -1 need. */
static loop_value *integer_power(loop_function *fn, loop_value *base, loop_value *exponent)
{
    if (exponent->op == LOOP_CONST && exponent->bits == 2)
        return loop_binary(fn, LOOP_MUL, base, base);
    dg_dtype dtype = base->dtype;
    int lanes = base->lanes > exponent->lanes ? base->lanes : exponent->lanes;
    loop_value *product = loop_variable(fn, loop_splat(fn, loop_int(fn, dtype, 1), lanes));
    loop_value *factor = loop_variable(fn, base);
    loop_value *bit = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                               loop_index(fn, 8 * (int64_t)dg_dtype_size(dtype)), 1);
    loop_value *shifted = loop_binary(fn, LOOP_SHR, exponent, loop_convert(fn, bit, dtype));
    loop_value *is_set = loop_with_int(fn, LOOP_NE, loop_with_int(fn, LOOP_AND, shifted, 1), 0);
    loop_value *power = loop_get(fn, factor);
    loop_value *so_far = loop_get(fn, product);
    loop_set(fn, product,
             loop_select(fn, is_set, loop_binary(fn, LOOP_MUL, so_far, power), so_far));
    loop_set(fn, factor, loop_binary(fn, LOOP_MUL, power, power));
    loop_end(fn);
    if (!dtype_is_signed(dtype))
        return loop_get(fn, product);
    loop_value *vanishes =
        loop_binary(fn, LOOP_AND, loop_with_int(fn, LOOP_LT, exponent, 0),
                    loop_with_int(fn, LOOP_NE, primitive_unary(fn, IR_ABS, base), 1));
    return loop_select(fn, vanishes, loop_int(fn, dtype, 0), loop_get(fn, product));
}

static loop_value *extreme(loop_function *fn, ir_op op, loop_value *a, loop_value *b)
{
    loop_value *result = op == IR_MIN ? loop_min(fn, a, b) : loop_max(fn, a, b);
    if (!dtype_is_float(a->dtype))
        return result;
    return loop_select(fn, loop_binary(fn, LOOP_NE, b, b), b, result);
}

loop_value *primitive_binary(loop_function *fn, ir_op op, loop_value *a, loop_value *b)
{
    static const loop_op native[IR_OP_COUNT] = {
        [IR_ADD] = LOOP_ADD, [IR_SUB] = LOOP_SUB, [IR_MUL] = LOOP_MUL, [IR_AND] = LOOP_AND,
        [IR_OR] = LOOP_OR,   [IR_XOR] = LOOP_XOR, [IR_EQ] = LOOP_EQ,   [IR_NE] = LOOP_NE,
        [IR_LT] = LOOP_LT,   [IR_LE] = LOOP_LE,
    };
    bool is_float = dtype_is_float(a->dtype);
    switch (op) {
    case IR_DIV:
        return is_float ? loop_binary(fn, LOOP_DIV, a, b) : quotient(fn, a, b);
    case IR_REM:
        return is_float ? loop_library(fn, "fmod", a, b)
                        : remainder_after(fn, a, b, quotient(fn, a, b));
    case IR_FLOOR_DIV:
        return floor_quotient(fn, a, b);
    case IR_FLOOR_MOD:
        return remainder_after(fn, a, b, floor_quotient(fn, a, b));
    case IR_RANDOM:
        return loop_threefry(fn, a, b);
    case IR_POW:
        return is_float ? math_pow(fn, a, b) : integer_power(fn, a, b);
    case IR_MIN:
    case IR_MAX:
        return extreme(fn, op, a, b);
    default:
        ENSURE(native[op] != LOOP_CONST);
        return loop_binary(fn, native[op], a, b);
    }
}

loop_value *primitive_identity(loop_function *fn, ir_op combine, dg_dtype dtype)
{
    if (combine == IR_ADD || combine == IR_MUL)
        return loop_int(fn, dtype, combine == IR_MUL);
    if (dtype_is_float(dtype))
        return loop_number(fn, dtype, combine == IR_MIN ? INFINITY : -INFINITY);
    if (combine == IR_MAX)
        return loop_int(fn, dtype, dtype_min(dtype));
    return loop_int(fn, dtype, dtype == DG_UINT64 ? -1 : dtype_max(dtype));
}
