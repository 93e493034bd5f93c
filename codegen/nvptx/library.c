/* A GPU has no C library, so its float64 functions and fmod are implemented here. */
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "codegen/loop/math.h"
#include "codegen/nvptx/schedule.h"

#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define SPARE_BITS (63 - FRACTION_BITS)

#define ADD(a, b) loop_binary(fn, LOOP_ADD, a, b)
#define SUB(a, b) loop_binary(fn, LOOP_SUB, a, b)
#define MUL(a, b) loop_binary(fn, LOOP_MUL, a, b)
#define DIV(a, b) loop_binary(fn, LOOP_DIV, a, b)
#define NEG(a) loop_unary(fn, LOOP_NEG, a)
#define REAL(value) loop_number(fn, DG_FLOAT64, value)
#define WORD(value) loop_int(fn, DG_UINT64, (int64_t)(value))
#define IS_BELOW(a, b) loop_binary(fn, LOOP_LT, a, b)

static loop_value *with_sign_of(loop_function *fn, loop_value *magnitude, loop_value *x)
{
    loop_value *has_sign = loop_with_int(fn, LOOP_LT, loop_bitcast(fn, x, DG_INT64), 0);
    return loop_select(fn, has_sign, NEG(magnitude), magnitude);
}

/* A magnitude, as whole * 2^(exponent - EXPONENT_BIAS - FRACTION_BITS). */
typedef struct float_parts {
    loop_value *whole;
    loop_value *exponent;
} float_parts;

static float_parts take_apart(loop_function *fn, loop_value *magnitude)
{
    loop_value *bits = loop_bitcast(fn, magnitude, DG_UINT64);
    loop_value *exponent = loop_max(fn, loop_with_int(fn, LOOP_SHR, bits, FRACTION_BITS), WORD(1));
    return (float_parts){
        SUB(bits, loop_with_int(fn, LOOP_SHL, SUB(exponent, WORD(1)), FRACTION_BITS)), exponent};
}

/* Exact, by long division. */
static loop_value *float_remainder(loop_function *fn, loop_value *x, loop_value *y)
{
    loop_value *x_magnitude = loop_unary(fn, LOOP_ABS, x);
    loop_value *y_magnitude = loop_unary(fn, LOOP_ABS, y);
    float_parts numerator = take_apart(fn, x_magnitude);
    float_parts denominator = take_apart(fn, y_magnitude);
    loop_value *divisor = loop_max(fn, denominator.whole, WORD(1));
    loop_value *rest = loop_variable(fn, loop_binary(fn, LOOP_REM, numerator.whole, divisor));
    loop_value *gap = loop_convert(fn, SUB(numerator.exponent, denominator.exponent), DG_INT64);
    loop_value *done = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), gap, SPARE_BITS);
    loop_value *shift = loop_min(fn, SUB(gap, done), loop_index(fn, SPARE_BITS));
    loop_value *raised =
        loop_binary(fn, LOOP_SHL, loop_get(fn, rest), loop_convert(fn, shift, DG_UINT64));
    loop_set(fn, rest, loop_binary(fn, LOOP_REM, raised, divisor));
    loop_end(fn);

    loop_value *scale = loop_bitcast(
        fn, loop_with_int(fn, LOOP_SHL, denominator.exponent, FRACTION_BITS), DG_FLOAT64);
    loop_value *fraction =
        MUL(loop_convert(fn, loop_get(fn, rest), DG_FLOAT64), REAL(ldexp(1, -FRACTION_BITS)));
    loop_value *result = loop_select(fn, IS_BELOW(x_magnitude, y_magnitude), x,
                                     with_sign_of(fn, MUL(fraction, scale), x));
    loop_value *is_defined = loop_binary(fn, LOOP_AND, IS_BELOW(x_magnitude, REAL(INFINITY)),
                                         IS_BELOW(REAL(0), y_magnitude));
    return loop_select(fn, is_defined, result, REAL(NAN));
}

static loop_value *high_product(loop_function *fn, loop_value *a, loop_value *b)
{
    loop_value *a_low = loop_with_int(fn, LOOP_AND, a, UINT32_MAX);
    loop_value *b_low = loop_with_int(fn, LOOP_AND, b, UINT32_MAX);
    loop_value *a_high = loop_with_int(fn, LOOP_SHR, a, 32);
    loop_value *b_high = loop_with_int(fn, LOOP_SHR, b, 32);
    loop_value *first = ADD(MUL(a_high, b_low), loop_with_int(fn, LOOP_SHR, MUL(a_low, b_low), 32));
    loop_value *second = ADD(MUL(a_low, b_high), loop_with_int(fn, LOOP_AND, first, UINT32_MAX));
    return ADD(MUL(a_high, b_high), ADD(loop_with_int(fn, LOOP_SHR, first, 32),
                                        loop_with_int(fn, LOOP_SHR, second, 32)));
}

/* 64 bits of 1 / (2 pi) from bit `bit` on, where bit 64 is the first after the point. */
static loop_value *turn_bits(loop_function *fn, loop_value *bit, int words_further)
{
    static const uint64_t words[] = {
        0x0000000000000000, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410,
        0x7f9458eaf7aef158, 0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf,
        0xba208d7d4baed121, 0x3a671c09ad17df90, 0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e,
        0xc7fe25fff7816603, 0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d, 0xd3d18fd9a797fa8b,
        0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742, 0x1580cc11bf1edaea};
    loop_value *first = loop_with_int(fn, LOOP_SHR, bit, 6);
    loop_value *pair[2];
    for (int i = 0; i < 2; i++) {
        const uint64_t *from = words + words_further + i;
        pair[i] = WORD(from[0]);
        for (int w = 1; from + w < words + COUNT_OF(words); w++)
            pair[i] = loop_select(fn, loop_with_int(fn, LOOP_EQ, first, w), WORD(from[w]), pair[i]);
    }
    loop_value *shift = loop_with_int(fn, LOOP_AND, bit, 63);
    loop_value *carried =
        loop_binary(fn, LOOP_SHR, loop_with_int(fn, LOOP_SHR, pair[1], 1), SUB(WORD(63), shift));
    return loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_SHL, pair[0], shift), carried);
}

/* Payne-Hanek reduction of a magnitude of at least 1/2: its angle from the nearest quarter turn.
 * The fraction of a turn is computed to 128 bits, since some values are very near a quarter
 * turn. */
static loop_value *reduce_angle(loop_function *fn, loop_value *magnitude, loop_value **quarter)
{
    float_parts parts = take_apart(fn, magnitude);
    loop_value *bit = SUB(parts.exponent, WORD(EXPONENT_BIAS + FRACTION_BITS - 64));
    loop_value *middle = turn_bits(fn, bit, 1);
    loop_value *partial = MUL(parts.whole, middle);
    loop_value *low = ADD(partial, high_product(fn, parts.whole, turn_bits(fn, bit, 2)));
    loop_value *high =
        ADD(ADD(MUL(parts.whole, turn_bits(fn, bit, 0)), high_product(fn, parts.whole, middle)),
            loop_convert(fn, IS_BELOW(low, partial), DG_UINT64));
    *quarter = loop_with_int(fn, LOOP_SHR, ADD(high, WORD(1ULL << 61)), 62);
    high = SUB(high, loop_with_int(fn, LOOP_SHL, *quarter, 62));

    loop_value *is_before = IS_BELOW(WORD(INT64_MAX), high);
    loop_value *flip = loop_select(fn, is_before, WORD(UINT64_MAX), WORD(0));
    high = loop_binary(fn, LOOP_XOR, high, flip);
    loop_value *tail = loop_with_int(fn, LOOP_AND, high, (1 << SPARE_BITS) - 1);
    loop_value *head = loop_convert(fn, SUB(high, tail), DG_FLOAT64);
    loop_value *rest =
        loop_fma(fn, loop_convert(fn, loop_binary(fn, LOOP_XOR, low, flip), DG_FLOAT64),
                 REAL(0x1p-64), loop_convert(fn, tail, DG_FLOAT64));
    loop_value *unit = REAL(M_PI * 0x1p-63);
    loop_value *unit_error = REAL(1.2246467991473532e-16 * 0x1p-63);
    loop_value *angle = loop_fma(fn, head, unit, loop_fma(fn, head, unit_error, MUL(rest, unit)));
    return loop_select(fn, is_before, NEG(angle), angle);
}

static loop_value *sine(loop_function *fn, loop_value *x, bool is_cosine)
{
    loop_value *magnitude = loop_unary(fn, LOOP_ABS, x);
    loop_value *quarter = NULL;
    loop_value *reduced = reduce_angle(fn, loop_max(fn, magnitude, REAL(0.5)), &quarter);
    loop_value *is_small = IS_BELOW(magnitude, REAL(M_PI_4));
    loop_value *r = loop_select(fn, is_small, magnitude, reduced);
    quarter = ADD(loop_select(fn, is_small, WORD(0), quarter), WORD(is_cosine));
    loop_value *result = math_sine_in_quarter(fn, r, quarter, 9);
    result = is_cosine ? result : with_sign_of(fn, result, x);
    return loop_select(fn, IS_BELOW(magnitude, REAL(INFINITY)), result, REAL(NAN));
}

/* With t = e^(2x) - 1, it is t / (t + 2). Beyond 20 it rounds to 1. */
static loop_value *hyperbolic_tangent(loop_function *fn, loop_value *x)
{
    loop_value *twice = MUL(loop_min(fn, loop_unary(fn, LOOP_ABS, x), REAL(20)), REAL(2));
    loop_value *t = loop_select(fn, IS_BELOW(twice, REAL(0.7)),
                                MUL(twice, math_factorial_series(fn, twice, 1, 1, 1, 16)),
                                SUB(math_exp(fn, twice), REAL(1)));
    return with_sign_of(fn, DIV(t, ADD(t, REAL(2))), x);
}

/* Near 0 a series of positive terms, and further out the continued fraction of 1 - erf. */
static loop_value *error_function(loop_function *fn, loop_value *x)
{
    enum {
        TERMS = 100
    };
    loop_value *magnitude = loop_min(fn, loop_unary(fn, LOOP_ABS, x), REAL(6));
    loop_value *square = MUL(magnitude, magnitude);
    loop_value *series = loop_variable(fn, REAL(1));
    loop_value *fraction = loop_variable(fn, magnitude);
    loop_value *done = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, TERMS), 1);
    loop_value *n = SUB(REAL(TERMS), loop_convert(fn, done, DG_FLOAT64));
    loop_set(fn, series,
             loop_fma(fn, loop_get(fn, series), DIV(square, ADD(n, REAL(0.5))), REAL(1)));
    loop_set(fn, fraction, ADD(magnitude, DIV(MUL(n, REAL(0.5)), loop_get(fn, fraction))));
    loop_end(fn);
    loop_value *slope = MUL(math_exp(fn, NEG(square)), REAL(M_2_SQRTPI));
    loop_value *near = MUL(MUL(slope, loop_get(fn, series)), magnitude);
    loop_value *far = loop_fma(fn, DIV(slope, loop_get(fn, fraction)), REAL(-0.5), REAL(1));
    return with_sign_of(fn, loop_select(fn, IS_BELOW(magnitude, REAL(1.5)), near, far), x);
}

/* A double-double: a number as the sum of two float64s, for twice the precision. */
typedef struct wide {
    loop_value *high;
    loop_value *low;
} wide;

static wide wide_add(loop_function *fn, wide a, wide b)
{
    loop_value *sum = ADD(a.high, b.high);
    loop_value *from_b = SUB(sum, a.high);
    loop_value *lost = ADD(SUB(a.high, SUB(sum, from_b)), SUB(b.high, from_b));
    return (wide){sum, ADD(lost, ADD(a.low, b.low))};
}

static wide wide_multiply(loop_function *fn, wide a, wide b)
{
    loop_value *product = MUL(a.high, b.high);
    loop_value *lost = loop_fma(fn, a.high, b.high, NEG(product));
    return (wide){product, loop_fma(fn, a.high, b.low, loop_fma(fn, a.low, b.high, lost))};
}

/* For m * 2^n, it is n log 2 + 2 atanh(s), with s = (m - 1) / (m + 1). */
static wide wide_log(loop_function *fn, loop_value *x)
{
    enum {
        TERMS = 12
    };
    loop_value *n = NULL;
    loop_value *m = math_split_exponent(fn, x, &n);
    loop_value *numerator = SUB(m, REAL(1));
    wide denominator = wide_add(fn, (wide){m, REAL(0)}, (wide){REAL(1), REAL(0)});
    wide s = {.high = DIV(numerator, denominator.high)};
    loop_value *residual = loop_fma(fn, NEG(s.high), denominator.high, numerator);
    s.low = DIV(loop_fma(fn, NEG(s.high), denominator.low, residual), denominator.high);

    wide square = wide_multiply(fn, s, s);
    loop_value *tail = REAL(0);
    for (int i = TERMS; i > 0; i--)
        tail = MUL(ADD(tail, REAL(2.0 / (2 * i + 3))), square.high);
    wide series =
        wide_add(fn, (wide){REAL(2.0 / 3), REAL(3.700743415417188e-17)}, (wide){tail, REAL(0)});
    series = wide_add(fn, (wide){REAL(2), REAL(0)}, wide_multiply(fn, series, square));
    wide log_of_two = {REAL(M_LN2), REAL(2.3190468138462996e-17)};
    return wide_add(fn, wide_multiply(fn, log_of_two, (wide){n, REAL(0)}),
                    wide_multiply(fn, s, series));
}

static loop_value *power(loop_function *fn, loop_value *x, loop_value *y)
{
    loop_value *magnitude = loop_unary(fn, LOOP_ABS, x);
    loop_value *rough = MUL(y, math_log(fn, magnitude));
    loop_value *is_in_range = IS_BELOW(loop_unary(fn, LOOP_ABS, rough), REAL(750));
    wide exponent = wide_multiply(fn, wide_log(fn, magnitude), (wide){y, REAL(0)});
    loop_value *result = math_exp(fn, loop_select(fn, is_in_range, exponent.high, rough));
    is_in_range = loop_binary(fn, LOOP_AND, is_in_range, IS_BELOW(result, REAL(INFINITY)));
    result = loop_select(fn, is_in_range, loop_fma(fn, result, exponent.low, result), result);
    return math_pow_from_magnitude(fn, x, y, result);
}

static loop_value *emit_function(loop_function *fn, const char *name, loop_value *x, loop_value *y)
{
    if (y)
        return strcmp(name, "pow") == 0 ? power(fn, x, y) : float_remainder(fn, x, y);
    if (strcmp(name, "tanh") == 0)
        return hyperbolic_tangent(fn, x);
    if (strcmp(name, "erf") == 0)
        return error_function(fn, x);
    return sine(fn, x, strcmp(name, "cos") == 0);
}

loop_value *gpu_library(loop_function *fn, const char *name, loop_value *a, loop_value *b)
{
    ENSURE(a->lanes == 1 && (!b || b->lanes == 1));
    /* Pass through a variable, so that the code is not hoisted out of the branch that needs it. */
    loop_value *x = loop_convert(fn, loop_get(fn, loop_variable(fn, a)), DG_FLOAT64);
    return loop_convert(fn, emit_function(fn, name, x, b ? loop_convert(fn, b, DG_FLOAT64) : NULL),
                        a->dtype);
}
