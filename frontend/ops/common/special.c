#include "frontend/ops/common/special.h"

#include <math.h>

#include "frontend/ops/common/elementary.h"

/* From this x on, erfc uses a continued fraction. */
#define CONTINUED_FRACTION_START 2
#define NEWTON_STEPS 4
#define HALF_ROOT_PI (1 / M_2_SQRTPI)

/* Stirling's series is accurate from here on, and uses these Bernoulli numbers: B2, B4, ... */
#define STIRLING_START 10
#define BERNOULLI_COUNT 7
static const double even_bernoulli_numbers[BERNOULLI_COUNT] = {
    1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};

static ir_node *to_float64(ir_node *x)
{
    return ir_cast(x, DG_FLOAT64);
}

static ir_node *negated(ir_node *x)
{
    return ir_unary(IR_NEG, x);
}

static ir_node *log_of(ir_node *x)
{
    return ir_unary(IR_LOG, x);
}

static ir_node *subtract_from(double whole, ir_node *x)
{
    return node_sub(node_like(x, whole), x);
}

static ir_node *logarithm(ir_node *input, double base)
{
    ir_node *x = to_float64(input);
    ir_node *quotient = node_div(log_of(x), node_like(x, log(base)));
    ir_node *rounded = ir_unary(IR_ROUND, quotient);
    ir_node *is_power = ir_binary(IR_EQ, ir_binary(IR_POW, node_like(x, base), rounded), x);
    return ir_cast(ir_select(is_power, rounded, quotient), input->dtype);
}

ir_node *node_log2(ir_node *x)
{
    return logarithm(x, 2);
}

ir_node *node_log10(ir_node *x)
{
    return logarithm(x, 10);
}

/* erfcx for large x, where 1 - erf cancels to 0 and a continued fraction converges quickly. */
static ir_node *erfcx_continued_fraction(ir_node *x, dg_dtype precision)
{
    ir_node *fraction = x;
    for (int k = precision == DG_FLOAT64 ? 56 : 16; k > 0; k--)
        fraction = node_add(x, node_div(node_like(x, k / 2.0), fraction));
    return node_div(node_like(x, M_2_SQRTPI / 2), fraction);
}

static ir_node *exp_of_square(ir_node *x)
{
    return ir_unary(IR_EXP, node_mul(x, x));
}

ir_node *node_erfc(ir_node *input)
{
    ir_node *x = to_float64(input);
    ir_node *far = node_mul(erfcx_continued_fraction(x, input->dtype),
                            ir_unary(IR_EXP, negated(node_mul(x, x))));
    ir_node *near = subtract_from(1, ir_unary(IR_ERF, x));
    return ir_cast(ir_select(node_below(x, CONTINUED_FRACTION_START), near, far), input->dtype);
}

ir_node *node_erfcx(ir_node *input)
{
    ir_node *x = to_float64(input);
    ir_node *near = node_mul(subtract_from(1, ir_unary(IR_ERF, x)), exp_of_square(x));
    return ir_cast(ir_select(node_below(x, CONTINUED_FRACTION_START), near,
                             erfcx_continued_fraction(x, input->dtype)),
                   input->dtype);
}

/* Solves erf(t) = y. `complement` is 1 - |y|, which the caller knows more precisely than `y` does.
 * Newton's method runs on erf near 0, and on the logarithm of erfc further out. */
static ir_node *inverse_erf(ir_node *y, ir_node *complement)
{
    ir_node *magnitude = ir_unary(IR_ABS, y);
    ir_node *is_central = node_below(magnitude, 0.5);
    ir_node *log_complement = log_of(complement);
    ir_node *outer =
        ir_unary(IR_SQRT, negated(node_add(log_complement, log_of(node_plus(magnitude, 1)))));
    ir_node *t = node_times(ir_select(is_central, magnitude, outer), HALF_ROOT_PI);
    for (int i = 0; i < NEWTON_STEPS; i++) {
        ir_node *scaled = node_erfcx(t);
        ir_node *excess = node_sub(node_sub(log_of(scaled), node_mul(t, t)), log_complement);
        ir_node *central = node_mul(node_sub(magnitude, ir_unary(IR_ERF, t)), exp_of_square(t));
        ir_node *step = ir_select(is_central, central, node_mul(excess, scaled));
        t = node_add(t, node_times(step, HALF_ROOT_PI));
    }
    t = ir_select(node_equals(complement, 0), node_like(t, INFINITY), t);
    return node_mul(t, node_sign(y));
}

ir_node *node_erfinv(ir_node *input)
{
    ir_node *y = to_float64(input);
    return ir_cast(inverse_erf(y, subtract_from(1, ir_unary(IR_ABS, y))), input->dtype);
}

ir_node *node_ndtri(ir_node *input)
{
    ir_node *twice = node_times(to_float64(input), 2);
    ir_node *t =
        inverse_erf(node_plus(twice, -1), ir_binary(IR_MIN, twice, subtract_from(2, twice)));
    return ir_cast(node_times(t, M_SQRT2), input->dtype);
}

/* The sum over n = 2, 4, ... of B(n) / (n * z^n), and for `lgamma` each term over n - 1 too. */
static ir_node *stirling_series(ir_node *z, bool is_for_lgamma)
{
    ir_node *step = node_reciprocal(node_mul(z, z));
    ir_node *sum = node_like(z, 0);
    for (int n = 2 * BERNOULLI_COUNT; n > 0; n -= 2) {
        double term = even_bernoulli_numbers[(n / 2) - 1] / n / (is_for_lgamma ? n - 1 : 1);
        sum = node_mul(node_plus(sum, term), step);
    }
    return sum;
}

/* Pi times the signed distance from the nearest integer. Subtracting first keeps the range
 * reduction exact. */
static ir_node *phase_of(ir_node *x)
{
    return node_times(node_sub(x, ir_unary(IR_ROUND, x)), M_PI);
}

/* Near lgamma's zeros at 1 and 2, the general formula cancels, so a Taylor series replaces it. */
static ir_node *with_zeros_of_lgamma(ir_node *x, ir_node *elsewhere)
{
    /* Minus Euler's constant, and then (-1)^k zeta(k) / k. */
    static const double terms[] = {-0.5772156649015329, 0.8224670334241132,  -0.4006856343865314,
                                   0.2705808084277845,  -0.2073855510286740, 0.1695571769974082};
    ir_node *is_first = node_below(x, 1.5);
    ir_node *d = ir_select(is_first, node_plus(x, -1), node_plus(x, -2));
    ir_node *sum = node_like(x, 0);
    for (int k = COUNT_OF(terms) - 1; k >= 0; k--)
        sum = node_mul(node_plus(sum, terms[k]), d);
    sum = node_add(sum, ir_select(is_first, node_like(x, 0), node_log1p(d)));
    return ir_select(node_below(ir_unary(IR_ABS, d), 0x1p-7), sum, elsewhere);
}

/* A negative operand is reflected, and a small one is moved up by the recurrence. */
ir_node *node_lgamma(ir_node *input)
{
    ir_node *x = to_float64(input);
    ir_node *is_negative = node_below(x, 0);
    ir_node *start = ir_select(is_negative, subtract_from(1, x), ir_unary(IR_ABS, x));
    ir_node *product = start;
    for (int k = 1; k < STIRLING_START; k++)
        product = node_mul(product, node_plus(start, k));
    ir_node *is_small = node_below(start, STIRLING_START);
    ir_node *z = ir_select(is_small, node_plus(start, STIRLING_START), start);

    ir_node *y = node_mul(node_plus(z, -0.5), node_plus(log_of(z), -1));
    y = node_add(node_plus(y, (log(2 * M_PI) - 1) / 2), node_mul(stirling_series(z, true), z));
    y = ir_select(is_small, node_sub(y, log_of(product)), y);
    ir_node *log_sine = log_of(ir_unary(IR_ABS, ir_unary(IR_SIN, phase_of(x))));
    y = ir_select(is_negative, subtract_from(log(M_PI), node_add(log_sine, y)), y);
    y = with_zeros_of_lgamma(x, y);
    return ir_cast(ir_select(node_isinf(x), node_like(x, INFINITY), y), input->dtype);
}

ir_node *node_digamma(ir_node *input)
{
    ir_node *x = to_float64(input);
    ir_node *is_negative = node_below(x, 0);
    ir_node *start = ir_select(is_negative, subtract_from(1, x), x);
    ir_node *z = node_plus(start, STIRLING_START);
    ir_node *y = node_sub(log_of(z), node_div(node_like(z, 0.5), z));
    y = node_sub(node_sub(y, stirling_series(z, false)), node_reciprocal(start));
    for (int k = 1; k < STIRLING_START; k++)
        y = node_sub(y, node_reciprocal(node_plus(start, k)));
    ir_node *phase = phase_of(x);
    ir_node *reflected = node_sub(y, node_div(node_like(x, M_PI), node_tan(phase)));
    reflected = ir_select(node_equals(phase, 0), node_like(x, NAN), reflected);
    return ir_cast(ir_select(is_negative, reflected, y), input->dtype);
}

/* For a positive q: the first terms, and the Euler-Maclaurin formula for the rest. */
static ir_node *zeta_of_positive(ir_node *s, ir_node *q)
{
    ir_node *z = node_plus(q, STIRLING_START);
    ir_node *sum = node_plus(node_div(z, node_plus(s, -1)), 0.5);
    ir_node *factor = node_div(s, node_times(z, 2));
    for (int n = 2; n <= 2 * BERNOULLI_COUNT; n += 2) {
        sum = node_add(sum, node_times(factor, even_bernoulli_numbers[(n / 2) - 1]));
        ir_node *rise = node_mul(node_plus(s, n - 1), node_plus(s, n));
        factor = node_mul(factor, node_div(rise, node_times(node_mul(z, z), (n + 1) * (n + 2))));
    }
    sum = node_mul(sum, ir_binary(IR_POW, z, negated(s)));
    for (int k = STIRLING_START - 1; k >= 0; k--)
        sum = node_add(sum, ir_binary(IR_POW, node_plus(q, k), negated(s)));
    return sum;
}

/* For a negative q, the terms below 0 are the difference of two series that run the other way. */
ir_node *node_zeta(ir_node *exponent, ir_node *shift)
{
    ir_node *s = to_float64(exponent);
    ir_node *q = to_float64(shift);
    ir_node *is_positive = ir_binary(IR_LT, node_like(q, 0), q);
    ir_node *fraction = node_sub(q, ir_unary(IR_FLOOR, q));
    ir_node *above = zeta_of_positive(s, ir_select(is_positive, q, fraction));
    ir_node *below = node_sub(zeta_of_positive(s, subtract_from(1, fraction)),
                              zeta_of_positive(s, subtract_from(1, q)));
    ir_node *both = node_add(above, node_mul(ir_binary(IR_POW, node_like(s, -1), s), below));
    both = ir_select(node_equals(fraction, 0), node_like(q, INFINITY), both);
    both = ir_select(node_isinf(q), node_like(q, INFINITY), both);
    ir_node *y =
        ir_select(node_equals(s, 1), node_like(s, INFINITY), ir_select(is_positive, above, both));
    return ir_cast(ir_select(node_below(s, 1), node_like(s, NAN), y), exponent->dtype);
}
