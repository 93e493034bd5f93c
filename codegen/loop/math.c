#include "codegen/loop/math.h"

#include <math.h>

#include "base/memory.h"

#define MAX_TERMS 16
#define FLOAT64_EXP_TERMS 14

typedef struct float_format {
    dg_dtype integer; /* Of the same width. */
    int fraction_bits;
    int bias;
    double ln2_high; /* Has so few bits that its product with any exponent is exact. */
    double ln2_low;
    double exp_limit; /* Further from 0 than this, exp is 0 or infinite. */
    int log_terms;
} float_format;

static const float_format single_format = {DG_INT32, 23, 127, 0x1.63p-1, -2.1219444005469057e-4,
                                           110,      4};
static const float_format double_format = {
    DG_INT64, 52, 1023, 0x1.62e42feep-1, 1.9082149292705877e-10, 760, 10};

static const float_format *format_of(const loop_value *x)
{
    return x->dtype == DG_FLOAT32 ? &single_format : &double_format;
}

static loop_value *constant_like(loop_function *fn, const loop_value *x, double value)
{
    return loop_number(fn, x->dtype, value);
}

/* Coefficients run from the constant term up. */
static loop_value *polynomial(loop_function *fn, loop_value *x, const double *coefficients,
                              int count)
{
    loop_value *sum = constant_like(fn, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = loop_fma(fn, sum, x, constant_like(fn, x, coefficients[i]));
    return sum;
}

loop_value *math_factorial_series(loop_function *fn, loop_value *x, int first, int stride,
                                  double sign, int count)
{
    double coefficients[MAX_TERMS] = {0};
    double factorial = 1;
    double signs = 1;
    for (int i = 0, n = 0; i < count; i++) {
        while (n < first + i * stride)
            factorial *= ++n;
        coefficients[i] = signs / factorial;
        signs *= sign;
    }
    return polynomial(fn, x, coefficients, count);
}

/* NaN passes through. */
static loop_value *clamp(loop_function *fn, loop_value *x, double limit)
{
    return loop_min(fn, loop_max(fn, x, constant_like(fn, x, -limit)), constant_like(fn, x, limit));
}

/* Adding this rounds a small value to an integer, which the sum's low bits then hold. */
static double rounding_bias(const float_format *format)
{
    return ldexp(1.5, format->fraction_bits);
}

/* e^x is 2^n * e^r, with |r| <= ln(2) / 2. Returns r. The low bits of `whole` hold n + `offset`. */
static loop_value *reduce_exponent(loop_function *fn, loop_value *x, int offset, loop_value **whole)
{
    const float_format *format = format_of(x);
    double shift = rounding_bias(format) + offset;
    loop_value *sum = loop_fma(fn, x, constant_like(fn, x, M_LOG2E), constant_like(fn, x, shift));
    *whole = loop_bitcast(fn, sum, x->dtype == DG_FLOAT32 ? DG_UINT32 : DG_UINT64);
    loop_value *n = loop_with_number(fn, LOOP_SUB, sum, shift);
    loop_value *r = loop_fma(fn, n, constant_like(fn, x, -format->ln2_high), x);
    return loop_fma(fn, n, constant_like(fn, x, -format->ln2_low), r);
}

/* Multiplies by the power of two whose exponent field is in the low bits of `field`. */
static loop_value *scale_by_field(loop_function *fn, loop_value *x, loop_value *field)
{
    loop_value *scale = loop_with_int(fn, LOOP_SHL, field, format_of(x)->fraction_bits);
    return loop_binary(fn, LOOP_MUL, x, loop_bitcast(fn, scale, x->dtype));
}

/* e^r * 2^power in float32: a minimax fit of the relative error. */
static loop_value *exp_near_zero(loop_function *fn, loop_value *r, int power)
{
    double terms[] = {1, 1, 0.49999994, 0.166665196, 0.0416683927, 0.00836878084, 0.00138144672};
    for (int i = 0; i < COUNT_OF(terms); i++)
        terms[i] = ldexp(terms[i], power);
    return polynomial(fn, r, terms, COUNT_OF(terms));
}

/* `terms` is for float64. Scaling in two halves rounds denormals only once. */
static loop_value *exp_with_terms(loop_function *fn, loop_value *x, int terms)
{
    const float_format *format = format_of(x);
    loop_value *whole = NULL;
    loop_value *r = reduce_exponent(fn, clamp(fn, x, format->exp_limit), 2 * format->bias, &whole);
    loop_value *result = x->dtype == DG_FLOAT32 ? exp_near_zero(fn, r, 0)
                                                : math_factorial_series(fn, r, 0, 1, 1, terms);
    loop_value *half = loop_with_int(fn, LOOP_SHR, whole, 1);
    result = scale_by_field(fn, result, half);
    return scale_by_field(fn, result, loop_binary(fn, LOOP_SUB, whole, half));
}

loop_value *math_exp(loop_function *fn, loop_value *x)
{
    return exp_with_terms(fn, x, FLOAT64_EXP_TERMS);
}

/* exp for a float32 result that is 2^power times a normal number, which needs only one scaling.
 * Below that range the scale is exactly 0, which avoids the slow path that some CPUs take on
 * underflow. */
static loop_value *exp_in_window(loop_function *fn, loop_value *x, int power)
{
    int offset = single_format.bias - power;
    loop_value *field = NULL;
    x = loop_max(fn, x, constant_like(fn, x, -offset * M_LN2));
    loop_value *r = reduce_exponent(fn, x, offset, &field);
    return scale_by_field(fn, exp_near_zero(fn, r, power), field);
}

loop_value *math_exp_of_nonpositive(loop_function *fn, loop_value *x)
{
    if (fn->has_approx_exp && x->dtype == DG_FLOAT32 && x->lanes == 1)
        return loop_unary(fn, LOOP_APPROX_EXP2, loop_with_number(fn, LOOP_MUL, x, M_LOG2E));
    return x->dtype == DG_FLOAT32 ? exp_in_window(fn, x, -64) : math_exp(fn, x);
}

loop_value *math_one_plus_exp(loop_function *fn, loop_value *x)
{
    /* At the upper end the scale is infinite. */
    loop_value *power =
        x->dtype == DG_FLOAT32
            ? exp_in_window(
                  fn, loop_min(fn, x, constant_like(fn, x, (single_format.bias + 2) * M_LN2)), 1)
            : math_exp(fn, x);
    return loop_with_number(fn, LOOP_ADD, power, 1);
}

static loop_value *split_normal(loop_function *fn, loop_value *x, loop_value **exponent)
{
    const float_format *format = format_of(x);
    loop_value *lowest = loop_bitcast(fn, constant_like(fn, x, M_SQRT1_2), format->integer);
    loop_value *bits = loop_bitcast(fn, x, format->integer);
    loop_value *power =
        loop_with_int(fn, LOOP_SHR, loop_binary(fn, LOOP_SUB, bits, lowest), format->fraction_bits);
    *exponent = loop_convert(fn, loop_convert(fn, power, DG_INT32), x->dtype);
    loop_value *scale = loop_with_int(fn, LOOP_SHL, power, format->fraction_bits);
    return loop_bitcast(fn, loop_binary(fn, LOOP_SUB, bits, scale), x->dtype);
}

loop_value *math_split_exponent(loop_function *fn, loop_value *x, loop_value **exponent)
{
    const float_format *format = format_of(x);
    loop_value *is_denormal = loop_with_number(fn, LOOP_LT, x, ldexp(1, 1 - format->bias));
    loop_value *enlarged = loop_with_number(fn, LOOP_MUL, x, ldexp(1, format->fraction_bits));
    loop_value *n = NULL;
    loop_value *m = split_normal(fn, loop_select(fn, is_denormal, enlarged, x), &n);
    *exponent =
        loop_select(fn, is_denormal, loop_with_int(fn, LOOP_SUB, n, format->fraction_bits), n);
    return m;
}

/* With f = m - 1 and s = f / (m + 1), log(m) is 2 atanh(s), and 2s is f - sf. */
static loop_value *log_with_terms(loop_function *fn, loop_value *x, int terms)
{
    const float_format *format = format_of(x);
    loop_value *n = NULL;
    loop_value *m = math_split_exponent(fn, x, &n);
    loop_value *f = loop_with_number(fn, LOOP_SUB, m, 1);
    loop_value *s = loop_binary(fn, LOOP_DIV, f, loop_with_number(fn, LOOP_ADD, m, 1));
    loop_value *square = loop_binary(fn, LOOP_MUL, s, s);
    double coefficients[MAX_TERMS] = {0};
    for (int i = 0; i < terms; i++)
        coefficients[i] = 2.0 / (2 * i + 3);
    loop_value *rest = loop_fma(fn, square, polynomial(fn, square, coefficients, terms),
                                loop_unary(fn, LOOP_NEG, f));
    loop_value *small = loop_fma(fn, s, rest, loop_with_number(fn, LOOP_MUL, n, format->ln2_low));
    loop_value *result = loop_fma(fn, n, constant_like(fn, x, format->ln2_high),
                                  loop_binary(fn, LOOP_ADD, f, small));

    result = loop_select(fn, loop_with_number(fn, LOOP_LT, x, INFINITY), result, x);
    result =
        loop_select(fn, loop_with_number(fn, LOOP_LT, x, 0), constant_like(fn, x, NAN), result);
    return loop_select(fn, loop_with_number(fn, LOOP_EQ, x, 0), constant_like(fn, x, -INFINITY),
                       result);
}

loop_value *math_log(loop_function *fn, loop_value *x)
{
    return log_with_terms(fn, x, format_of(x)->log_terms);
}

loop_value *math_sine_in_quarter(loop_function *fn, loop_value *r, loop_value *quadrant, int terms)
{
    loop_value *square = loop_binary(fn, LOOP_MUL, r, r);
    loop_value *sine =
        loop_binary(fn, LOOP_MUL, r, math_factorial_series(fn, square, 1, 2, -1, terms));
    loop_value *cosine = math_factorial_series(fn, square, 0, 2, -1, terms + 1);

    loop_value *is_odd = loop_with_int(fn, LOOP_NE, loop_with_int(fn, LOOP_AND, quadrant, 1), 0);
    loop_value *is_lower = loop_with_int(fn, LOOP_NE, loop_with_int(fn, LOOP_AND, quadrant, 2), 0);
    loop_value *result = loop_select(fn, is_odd, cosine, sine);
    return loop_select(fn, is_lower, loop_unary(fn, LOOP_NEG, result), result);
}

/* sin(x + quarter_turns * pi / 2), for |x| up to 2^20. The reduction is done in float64. */
static loop_value *near_sine(loop_function *fn, loop_value *x, int quarter_turns)
{
    static const double quarter_high = 0x1.921fb544p0;
    static const double quarter_low = 6.077100506506192e-11;
    loop_value *wide = loop_convert(fn, x, DG_FLOAT64);
    double offset = rounding_bias(&double_format) + quarter_turns;
    loop_value *sum =
        loop_fma(fn, wide, constant_like(fn, wide, M_2_PI), constant_like(fn, wide, offset));
    loop_value *n = loop_with_number(fn, LOOP_SUB, sum, offset);
    wide = loop_fma(fn, n, constant_like(fn, wide, -quarter_high), wide);
    wide = loop_fma(fn, n, constant_like(fn, wide, -quarter_low), wide);

    loop_value *r = loop_convert(fn, wide, DG_FLOAT32);
    loop_value *quadrant = loop_convert(fn, loop_bitcast(fn, sum, DG_INT64), DG_INT32);
    return math_sine_in_quarter(fn, r, quadrant, 5);
}

static loop_value *sine(loop_function *fn, loop_value *x, const char *name, int quarter_turns)
{
    if (x->dtype == DG_FLOAT64)
        return loop_library(fn, name, x, NULL);
    loop_value *near = near_sine(fn, x, quarter_turns);
    loop_value *is_far =
        loop_binary(fn, LOOP_LT, constant_like(fn, x, 0x1p20), loop_unary(fn, LOOP_ABS, x));
    loop_value *result = loop_variable(fn, near);
    loop_if(fn, loop_any(fn, is_far));
    loop_set(fn, result, loop_select(fn, is_far, loop_library(fn, name, x, NULL), near));
    loop_end(fn);
    return loop_get(fn, result);
}

loop_value *math_sin(loop_function *fn, loop_value *x)
{
    return sine(fn, x, "sin", 0);
}

loop_value *math_cos(loop_function *fn, loop_value *x)
{
    return sine(fn, x, "cos", 1);
}

/* An odd function that levels off at 1, as x P(x^2) / Q(x^2): a minimax fit of the relative error
 * up to `limit`, beyond which the function rounds to 1. */
typedef struct sigmoid_fit {
    const char *name;
    double limit;
    int terms;
    double numerator[6];
    double denominator[6];
} sigmoid_fit;

static loop_value *fitted_sigmoid(loop_function *fn, loop_value *x, const sigmoid_fit *fit)
{
    if (x->dtype == DG_FLOAT64)
        return loop_library(fn, fit->name, x, NULL);
    /* Only the square is clamped here, so further out the result grows until the final clamp. */
    loop_value *square = loop_min(fn, loop_binary(fn, LOOP_MUL, x, x),
                                  constant_like(fn, x, fit->limit * fit->limit));
    loop_value *above = polynomial(fn, square, fit->numerator, fit->terms);
    loop_value *below = polynomial(fn, square, fit->denominator, fit->terms);
    return clamp(fn, loop_binary(fn, LOOP_DIV, loop_binary(fn, LOOP_MUL, x, above), below), 1);
}

loop_value *math_tanh(loop_function *fn, loop_value *x)
{
    static const sigmoid_fit fit = {"tanh",
                                    9.02,
                                    5,
                                    {1, 0.133797199, 0.00349403638, 2.05835076e-05, 1.33191049e-08},
                                    {1, 0.467130333, 0.0258710794, 0.000328309572, 7.76203365e-07}};
    return fitted_sigmoid(fn, x, &fit);
}

loop_value *math_erf(loop_function *fn, loop_value *x)
{
    static const sigmoid_fit fit = {
        "erf",
        3.92,
        6,
        {1.12837911, 0.190406978, 0.0527487956, 0.00376564008, 0.000284883427, 2.05008587e-06},
        {1, 0.502076507, 0.11410933, 0.0149692632, 0.00116254145, 3.80917372e-05}};
    return fitted_sigmoid(fn, x, &fit);
}

static loop_value *is_whole(loop_function *fn, loop_value *x)
{
    return loop_binary(fn, LOOP_EQ, loop_unary(fn, LOOP_FLOOR, x), x);
}

/* |x|^y as exp(y log |x|) in float64, with only as many terms as a float32 result needs. */
static loop_value *power_of_magnitude(loop_function *fn, loop_value *magnitude, loop_value *y)
{
    loop_value *logarithm = log_with_terms(fn, loop_convert(fn, magnitude, DG_FLOAT64), 6);
    loop_value *exponent = loop_binary(fn, LOOP_MUL, loop_convert(fn, y, DG_FLOAT64), logarithm);
    return loop_convert(fn, exp_with_terms(fn, exponent, 9), DG_FLOAT32);
}

loop_value *math_pow_from_magnitude(loop_function *fn, loop_value *x, loop_value *y,
                                    loop_value *result)
{
    loop_value *magnitude = loop_unary(fn, LOOP_ABS, x);
    loop_value *is_one =
        loop_binary(fn, LOOP_OR, loop_with_number(fn, LOOP_EQ, y, 0),
                    loop_binary(fn, LOOP_AND, loop_with_number(fn, LOOP_EQ, magnitude, 1),
                                loop_binary(fn, LOOP_OR, is_whole(fn, y),
                                            loop_with_number(fn, LOOP_EQ, x, 1))));
    result = loop_select(fn, is_one, constant_like(fn, x, 1), result);

    /* A negative base keeps its sign under an odd power. If finite, it gives NaN under a fractional
     * one. */
    loop_value *has_sign =
        loop_with_int(fn, LOOP_LT, loop_bitcast(fn, x, format_of(x)->integer), 0);
    loop_value *half_floor = loop_unary(fn, LOOP_FLOOR, loop_with_number(fn, LOOP_MUL, y, 0.5));
    loop_value *is_odd =
        loop_binary(fn, LOOP_NE, loop_binary(fn, LOOP_ADD, half_floor, half_floor), y);
    loop_value *whole_result = loop_select(fn, loop_binary(fn, LOOP_AND, has_sign, is_odd),
                                           loop_unary(fn, LOOP_NEG, result), result);
    loop_value *has_no_root = loop_binary(fn, LOOP_AND, loop_with_number(fn, LOOP_LT, x, 0),
                                          loop_with_number(fn, LOOP_LT, magnitude, INFINITY));
    return loop_select(fn, is_whole(fn, y), whole_result,
                       loop_select(fn, has_no_root, constant_like(fn, x, NAN), result));
}

loop_value *math_pow(loop_function *fn, loop_value *x, loop_value *y)
{
    double exponent = y->op == LOOP_CONST ? loop_const_number(y) : NAN;
    if (exponent == 1)
        return x;
    if (exponent == -1)
        return loop_binary(fn, LOOP_DIV, constant_like(fn, x, 1), x);
    if (exponent == 2)
        return loop_binary(fn, LOOP_MUL, x, x);
    if (exponent == 3)
        return loop_binary(fn, LOOP_MUL, loop_binary(fn, LOOP_MUL, x, x), x);
    if (x->dtype == DG_FLOAT64)
        return loop_library(fn, "pow", x, y);
    return math_pow_from_magnitude(fn, x, y,
                                   power_of_magnitude(fn, loop_unary(fn, LOOP_ABS, x), y));
}
