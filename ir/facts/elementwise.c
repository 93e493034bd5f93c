/* Transfer rules for value bounds: the elementwise primitives.
 *
 * Rounding is monotonic, so a float stays within integer bounds that its dtype represents exactly.
 * facts.c handles other bounds. */
#include <math.h>

#include "ir/facts/rules.h"
#include "ir/fold.h"

#define HIGHEST_POWER 4
/* An upper bound on log(x) for any x that fits int64. */
#define LARGEST_LOG 44
/* The largest integer whose exponential is a usable bound. */
#define LARGEST_EXPONENT 42
/* A constant factor such as 0.3 is bounded by two multiples of 1 / SCALE. */
#define SCALE 65536

static bounds operand(facts *known, const ir_node *node, int index)
{
    return facts_bounds(known, node->operands[index]);
}

static interval between(int64_t min, int64_t max)
{
    return interval_of_range((sym_range){min, max});
}

static bounds with_values(bounds a, interval values)
{
    return bounds_from(values, a, a);
}

/* Bounds on a bool computed from `a` and `b`. It is true where `always` holds, and false where
 * `ever` does not. */
static bounds truth_values(sym always, sym ever, bounds a, bounds b)
{
    bool is_reliable = sym_is(a.valid, 1) && sym_is(b.valid, 1) && !a.may_be_nan && !b.may_be_nan;
    return bounds_within(is_reliable ? (interval){always, ever} : between(0, 1));
}

static sym are_apart(interval a, interval b)
{
    interval one = between(1, 1);
    return sym_or(interval_at_most(interval_add(a, one), b),
                  interval_at_most(interval_add(b, one), a));
}

static sym are_equal(interval a, interval b)
{
    return sym_and(interval_at_most(a, b), interval_at_most(b, a));
}

bounds bounds_of_cast(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    interval zero = between(0, 0);
    if (node->dtype == DG_BOOL)
        return truth_values(are_apart(a.values, zero), sym_not(are_equal(a.values, zero)), a, a);
    if (!dtype_is_float(node->operands[0]->dtype) || dtype_is_float(node->dtype))
        return a;
    /* A cast from float to integer saturates, and NaN becomes 0. */
    interval values = a.may_be_nan ? interval_hull(a.values, zero) : a.values;
    interval low = between(dtype_min(node->dtype), dtype_min(node->dtype));
    interval high = between(dtype_max(node->dtype), dtype_max(node->dtype));
    interval clamped = interval_min(interval_max(values, low), high);
    a.values = (interval){interval_is_unbounded(values.min) ? values.min : clamped.min,
                          interval_is_unbounded(values.max) ? values.max : clamped.max};
    return a;
}

bounds bounds_of_sign_change(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    if (node->op == IR_NOT) {
        int64_t ones = dtype_is_signed(node->dtype) ? -1 : dtype_max(node->dtype);
        return node->dtype == DG_UINT64
                   ? bounds_unknown(a.is_input_unbounded)
                   : with_values(a, interval_sub(between(ones, ones), a.values));
    }
    a.values = (node->op == IR_NEG ? interval_neg : interval_abs)(a.values);
    return a;
}

bounds bounds_of_rounding(facts *known, const ir_node *node)
{
    return operand(known, node, 0);
}

/* The result may exceed exp's true value by the error of an approximation. */
static interval exponentials(interval exponent)
{
    int64_t max = interval_range(exponent).max;
    if (max <= 0 || max > LARGEST_EXPONENT)
        return between(0, max <= 0 ? 1 : INT64_MAX);
    return between(0, (int64_t)ceil(1.01 * exp((double)max)));
}

bounds bounds_of_function(facts *known, const ir_node *node)
{
    if (known->purpose == FACTS_FOR_KERNELS)
        return bounds_unknown(false);
    bounds a = operand(known, node, 0);
    bool is_at_least_one = interval_range(a.values).min >= 1;
    interval values = between(-1, 1);
    if (node->op == IR_SQRT)
        values = (interval){sym_const(0), sym_max(a.values.max, sym_const(1))};
    else if (node->op == IR_EXP)
        values = exponentials(a.values);
    else if (node->op == IR_LOG)
        values = between(is_at_least_one ? 0 : INT64_MIN,
                         interval_is_unbounded(a.values.max) ? INT64_MAX : LARGEST_LOG);
    bounds result = with_values(a, values);
    if (node->op == IR_SQRT || node->op == IR_LOG)
        result.may_be_nan |= interval_range(a.values).min < 0;
    else if (node->op != IR_EXP)
        result.may_be_nan |= !interval_is_finite(a.values);
    return result;
}

/* The bounds of arithmetic on `a` and `b`. An unbounded operand may be infinite, and so give
 * NaN. */
static bounds arithmetic_bounds(interval values, bounds a, bounds b, double magnitude)
{
    bounds result = bounds_from(values, a, b);
    result.may_be_nan |= !interval_is_finite(a.values) || !interval_is_finite(b.values);
    if (interval_is_finite(values))
        result.magnitude = magnitude;
    return result;
}

bounds bounds_of_sum(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    return arithmetic_bounds((node->op == IR_ADD ? interval_add : interval_sub)(a.values, b.values),
                             a, b, a.magnitude + b.magnitude);
}

/* The value of a float node that is one small constant, broadcast. Otherwise NaN. */
static double constant_factor(const ir_node *node)
{
    while (node->op == IR_VIEW)
        node = node->operands[0];
    if (!dtype_is_float(node->dtype) || node->origin != IR_FROM_CONSTANTS ||
        !sym_is(shape_numel(&node->shape), 1))
        return NAN;
    double value = element_load_float(node->dtype, ir_constant_value(node)->data);
    return fabs(value) < SCALE ? value : NAN;
}

/* Rounds outwards. */
static interval real_quotient(interval a, interval b)
{
    return (interval){interval_div(a, b).min, interval_neg(interval_div(interval_neg(a), b)).max};
}

static bounds times_constant(bounds a, double factor)
{
    /* Multiplying a huge bound by SCALE would overflow. */
    bool is_huge = sym_is_const(a.values.max) && interval_is_finite(a.values) &&
                   a.magnitude * (fabs(factor) + 1) * SCALE > 0x1p62;
    int64_t scale = is_huge ? 1 : SCALE;
    double multiple = factor * (double)scale;
    interval scaled = between((int64_t)floor(multiple), (int64_t)ceil(multiple));
    return arithmetic_bounds(real_quotient(interval_mul(a.values, scaled), between(scale, scale)),
                             a, a, a.magnitude * (fabs(factor) + 1) + 1);
}

bounds bounds_of_product(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    for (int side = 0; side < 2; side++) {
        double factor = constant_factor(node->operands[side]);
        if (!isnan(factor))
            return times_constant(side ? a : b, factor);
    }
    return arithmetic_bounds(interval_mul(a.values, b.values), a, b, a.magnitude * b.magnitude);
}

static bounds float_quotient(const facts *known, const ir_node *node, bounds a, bounds b)
{
    if (known->purpose == FACTS_FOR_KERNELS)
        return bounds_unknown(false);
    double divisor = constant_factor(node->operands[1]);
    if (divisor != floor(divisor) && fabs(divisor) > 1.0 / SCALE)
        return times_constant(a, 1 / divisor);
    sym_range divisors = interval_range(b.values);
    if (divisors.min <= 0 && divisors.max >= 0)
        return bounds_unknown(false);
    bounds result = arithmetic_bounds(real_quotient(a.values, b.values), a, b, a.magnitude);
    result.is_input_unbounded = a.is_input_unbounded && !b.is_input_unbounded;
    return result;
}

bounds bounds_of_quotient(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    if (dtype_is_float(node->dtype))
        return float_quotient(known, node, a, b);
    interval values = interval_div(a.values, b.values);
    if (node->op == IR_DIV) {
        /* Truncating rounds down above 0, and up below it. */
        interval up = interval_neg(interval_div(interval_neg(a.values), b.values));
        sym zero = sym_const(0);
        values = (interval){sym_max(values.min, sym_min(up.min, zero)),
                            sym_min(up.max, sym_max(values.max, zero))};
    }
    return arithmetic_bounds(values, a, b, a.magnitude);
}

/* x % 0 is x. So if the divisor is a size that may be 0, the upper bound is the dividend's only
 * where that size is 0, and the divisor minus 1 elsewhere. */
static interval floor_remainders(const facts *known, const ir_node *node, interval a, interval b)
{
    interval values = interval_mod(a, b);
    if (known->purpose == FACTS_FOR_KERNELS || dtype_is_float(node->dtype) ||
        !interval_is_point(b) || sym_range_of(b.min).min != 0 || !interval_is_finite(values) ||
        interval_is_point(values))
        return values;
    values.max = sym_min(values.max, sym_select(b.min, sym_offset(b.min, -1), values.max));
    return values;
}

bounds bounds_of_remainder(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    if (node->dtype == DG_UINT64 && !interval_is_finite(b.values))
        return bounds_unknown(a.is_input_unbounded);
    if (node->op == IR_FLOOR_MOD)
        return bounds_from(floor_remainders(known, node, a.values, b.values), a, b);
    bool is_float = dtype_is_float(node->dtype);
    interval values = interval_hull(a.values, between(0, 0));
    interval size = interval_abs(b.values);
    if (interval_is_finite(size) && (is_float || sym_range_of(size.min).min > 0)) {
        sym max = sym_offset(size.max, is_float ? 0 : -1);
        values = interval_meet(values, (interval){sym_neg(max), max});
    }
    bounds result = bounds_from(values, a, b);
    result.may_be_nan = true;
    return result;
}

bounds bounds_of_random_bits(facts *known, const ir_node *node)
{
    (void)known;
    (void)node;
    return bounds_unknown(true);
}

/* For integers, with any exponent. A negative one gives 0, 1 or -1. */
static bounds integer_powers(bounds base, bounds exponent)
{
    double max = pow(fmax(base.magnitude, 1), fmax((double)interval_range(exponent.values).max, 0));
    if (max > 0x1p52 || !interval_is_finite(base.values) || !interval_is_finite(exponent.values))
        return bounds_unknown(base.is_input_unbounded || exponent.is_input_unbounded);
    int64_t end = (int64_t)ceil(max);
    return bounds_from(between(interval_range(base.values).min >= 0 ? 0 : -end, end), base,
                       exponent);
}

bounds bounds_of_power(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    double constant_base = constant_factor(node->operands[0]);
    if (known->purpose == FACTS_FOR_VERDICTS && constant_base > 0)
        return with_values(b, exponentials(times_constant(b, log(constant_base)).values));
    sym exponent = b.values.min;
    if (!interval_is_point(b.values) || exponent.expr || exponent.value < 0 ||
        exponent.value > HIGHEST_POWER ||
        (dtype_is_float(node->dtype) && known->purpose == FACTS_FOR_KERNELS))
        return dtype_is_float(node->dtype)
                   ? bounds_unknown(a.is_input_unbounded || b.is_input_unbounded)
                   : integer_powers(a, b);
    interval base = exponent.value % 2 ? a.values : interval_abs(a.values);
    interval values = between(1, 1);
    for (int64_t i = 0; i < exponent.value; i++)
        values = interval_mul(values, base);
    return arithmetic_bounds(values, a, b, pow(a.magnitude, (double)exponent.value));
}

bounds bounds_of_extremum(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    bounds result = bounds_union(a, b);
    result.values = (node->op == IR_MIN ? interval_min : interval_max)(a.values, b.values);
    if (sym_is(result.valid, 1) || dtype_is_float(node->dtype) || node->op != IR_MIN ||
        node->operands[0]->op != IR_MAX)
        return result;
    /* A clamp whose bounds come from its limits alone is valid wherever those limits are. */
    bounds low = operand(known, node->operands[0], 1);
    interval any = interval_min(interval_max(interval_all(), low.values), b.values);
    if (sym_prove(sym_and(sym_le(result.values.min, any.min), sym_ge(result.values.max, any.max))))
        return bounds_from(any, low, b);
    return result;
}

bounds bounds_of_bits(facts *known, const ir_node *node)
{
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    if (node->dtype == DG_BOOL && node->op == IR_XOR)
        return truth_values(are_apart(a.values, b.values), sym_not(are_equal(a.values, b.values)),
                            a, b);
    if (node->dtype == DG_BOOL)
        return bounds_from((node->op == IR_AND ? interval_min : interval_max)(a.values, b.values),
                           a, b);
    sym_range first = interval_range(a.values);
    sym_range second = interval_range(b.values);
    if (node->op == IR_AND && (first.min >= 0 || second.min >= 0)) {
        sym max = sym_min(first.min >= 0 ? a.values.max : sym_const(INT64_MAX),
                          second.min >= 0 ? b.values.max : sym_const(INT64_MAX));
        return bounds_from((interval){sym_const(0), max}, a, b);
    }
    if (first.min < 0 || second.min < 0)
        return bounds_unknown(a.is_input_unbounded || b.is_input_unbounded);
    /* The result has no bit above the operands' highest. */
    int64_t ones = 0;
    while (ones < first.max || ones < second.max)
        ones = 2 * ones + 1;
    sym max = sym_min(interval_add(a.values, b.values).max, sym_const(ones));
    return bounds_from((interval){sym_const(0), max}, a, b);
}

bounds bounds_of_comparison(facts *known, const ir_node *node)
{
    /* Bounding a float that depends on data would usually walk a whole network and learn
     * nothing. */
    if (dtype_is_float(node->operands[0]->dtype) && node->origin > IR_FROM_ARGUMENTS)
        return bounds_within(between(0, 1));
    bounds a = operand(known, node, 0);
    bounds b = operand(known, node, 1);
    if (node->op == IR_EQ || node->op == IR_NE) {
        sym equal = are_equal(a.values, b.values);
        sym apart = are_apart(a.values, b.values);
        return node->op == IR_EQ ? truth_values(equal, sym_not(apart), a, b)
                                 : truth_values(apart, sym_not(equal), a, b);
    }
    interval left = node->op == IR_LT ? interval_add(a.values, between(1, 1)) : a.values;
    return truth_values(interval_at_most(left, b.values),
                        sym_not(interval_at_most(interval_add(b.values, between(1, 1)), left)), a,
                        b);
}

/* The bounds of one arm of a select, refined by its condition, as for `i + n` where `i < 0`. */
static bounds arm_bounds(facts *known, const ir_node *arm, const ir_node *test, bool holds)
{
    if (test->op == IR_NOT)
        return arm_bounds(known, arm, test->operands[0], !holds);
    /* Nested refinement would multiply the work at each level. */
    bool is_nested_twice = known->general && known->general->general;
    if ((test->op != IR_LT && test->op != IR_LE) || dtype_is_float(test->operands[0]->dtype) ||
        is_nested_twice)
        return facts_bounds(known, arm);
    const ir_node *smaller = test->operands[!holds];
    const ir_node *larger = test->operands[holds];
    int64_t gap = (test->op == IR_LT) == holds;
    bounds low = facts_bounds(known, smaller);
    bounds high = facts_bounds(known, larger);
    bool narrows_smaller =
        !interval_is_point(low.values) && is_elementwise_descendant(arm, smaller);
    if (!narrows_smaller && !is_elementwise_descendant(arm, larger))
        return facts_bounds(known, arm);
    bounds to = narrows_smaller ? low : high;
    to.valid = sym_and(low.valid, high.valid);
    if (narrows_smaller)
        to.values.max = sym_min(to.values.max, interval_sub(high.values, between(gap, gap)).max);
    else
        to.values.min = sym_max(to.values.min, interval_add(low.values, between(gap, gap)).min);
    return facts_bounds_given(known, arm, narrows_smaller ? smaller : larger, to);
}

bounds bounds_of_select(facts *known, const ir_node *node)
{
    const ir_node *test = node->operands[0];
    bounds holds = facts_bounds(known, test);
    bounds yes = arm_bounds(known, node->operands[1], test, true);
    bounds no = arm_bounds(known, node->operands[2], test, false);
    bounds result = bounds_union(yes, no);
    if (!sym_is(holds.valid, 1) || !interval_is_point(holds.values))
        return result;
    sym condition = holds.values.min;
    if (sym_is_const(condition))
        return condition.value ? yes : no;
    if (interval_is_finite(result.values))
        result.values = (interval){sym_select(condition, yes.values.min, no.values.min),
                                   sym_select(condition, yes.values.max, no.values.max)};
    return result;
}
