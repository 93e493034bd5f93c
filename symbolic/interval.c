#include "symbolic/interval.h"

sym_range interval_range(interval a)
{
    return (sym_range){sym_range_of(a.min).min, sym_range_of(a.max).max};
}

static bool never_negative(sym bound)
{
    return sym_is(sym_ge(bound, sym_const(0)), 1);
}

static bool never_positive(sym bound)
{
    return sym_is(sym_le(bound, sym_const(0)), 1);
}

interval interval_hull(interval a, interval b)
{
    return (interval){sym_min(a.min, b.min), sym_max(a.max, b.max)};
}

interval interval_meet(interval a, interval b)
{
    return (interval){sym_max(a.min, b.min), sym_min(a.max, b.max)};
}

interval interval_min(interval a, interval b)
{
    return (interval){sym_min(a.min, b.min), sym_min(a.max, b.max)};
}

interval interval_max(interval a, interval b)
{
    return (interval){sym_max(a.min, b.min), sym_max(a.max, b.max)};
}

static sym negated(sym bound)
{
    return interval_is_unbounded(bound) ? sym_const(bound.value < 0 ? INT64_MAX : INT64_MIN)
                                        : sym_neg(bound);
}

interval interval_neg(interval a)
{
    return (interval){negated(a.max), negated(a.min)};
}

interval interval_abs(interval a)
{
    interval larger = interval_max(a, interval_neg(a));
    return (interval){sym_max(larger.min, sym_const(0)), larger.max};
}

static sym sum_of_bounds(sym a, sym b, int64_t if_unbounded)
{
    return interval_is_unbounded(a) || interval_is_unbounded(b) ? sym_const(if_unbounded)
                                                                : sym_add(a, b);
}

interval interval_add(interval a, interval b)
{
    return (interval){sum_of_bounds(a.min, b.min, INT64_MIN),
                      sum_of_bounds(a.max, b.max, INT64_MAX)};
}

interval interval_sub(interval a, interval b)
{
    return interval_add(a, interval_neg(b));
}

static sym product_of_bounds(sym a, sym b, int64_t if_unbounded)
{
    if (sym_is(a, 0) || sym_is(b, 0))
        return sym_const(0);
    return interval_is_unbounded(a) || interval_is_unbounded(b) ? sym_const(if_unbounded)
                                                                : sym_mul(a, b);
}

/* `factor` must never be negative. */
static interval scaled(interval a, interval factor)
{
    interval out = {product_of_bounds(a.min, factor.min, INT64_MIN),
                    product_of_bounds(a.max, factor.min, INT64_MAX)};
    sym low = product_of_bounds(a.min, factor.max, INT64_MIN);
    sym high = product_of_bounds(a.max, factor.max, INT64_MAX);
    if (!never_negative(a.min))
        out.min = never_positive(a.min) ? low : sym_min(out.min, low);
    if (!never_positive(a.max))
        out.max = never_negative(a.max) ? high : sym_max(out.max, high);
    return out;
}

interval interval_mul(interval a, interval b)
{
    if (never_negative(b.min))
        return scaled(a, b);
    if (never_negative(a.min))
        return scaled(b, a);
    if (never_positive(b.max))
        return interval_neg(scaled(a, interval_neg(b)));
    if (never_positive(a.max))
        return interval_neg(scaled(b, interval_neg(a)));
    if (!interval_is_finite(a) || !interval_is_finite(b))
        return interval_all();
    return interval_hull(
        interval_hull(interval_at(sym_mul(a.min, b.min)), interval_at(sym_mul(a.min, b.max))),
        interval_hull(interval_at(sym_mul(a.max, b.min)), interval_at(sym_mul(a.max, b.max))));
}

/* The interval of dividend / d, for every d in `divisor`, which must be positive. */
static interval quotients(sym dividend, interval divisor)
{
    if (interval_is_unbounded(dividend))
        return interval_at(dividend);
    sym by_min = sym_div(dividend, divisor.min);
    /* As the divisor grows without bound, the quotient tends to 0 or -1. */
    sym by_max = interval_is_unbounded(divisor.max) ? sym_neg(sym_lt(dividend, sym_const(0)))
                                                    : sym_div(dividend, divisor.max);
    if (never_negative(dividend))
        return (interval){by_max, by_min};
    return interval_hull(interval_at(by_min), interval_at(by_max));
}

interval interval_div(interval a, interval b)
{
    if (interval_is_point(a) && interval_is_point(b))
        return interval_at(sym_div(a.min, b.min));
    if (interval_is_point(b) && interval_is_finite(a) && never_negative(b.min))
        return (interval){sym_div(a.min, b.min), sym_div(a.max, b.min)};
    if (sym_range_of(b.min).min > 0)
        return (interval){quotients(a.min, b).min, quotients(a.max, b).max};
    if (sym_range_of(b.max).max < 0)
        return interval_div(interval_neg(a), interval_neg(b));
    interval towards_zero = interval_hull(a, interval_at(sym_const(0)));
    return never_negative(b.min) ? towards_zero
                                 : interval_hull(towards_zero, interval_neg(towards_zero));
}

interval interval_mod(interval a, interval b)
{
    if (interval_is_point(a) && interval_is_point(b))
        return interval_at(sym_mod(a.min, b.min));
    sym zero = sym_const(0);
    interval out = {sym_min(sum_of_bounds(b.min, sym_const(1), INT64_MIN), zero),
                    sym_max(sum_of_bounds(b.max, sym_const(-1), INT64_MAX), zero)};
    sym_range divisors = interval_range(b);
    if (divisors.min <= 0 && divisors.max >= 0)
        out = interval_hull(out, a);
    if (never_negative(a.min))
        out.max = sym_min(out.max, a.max);
    return out;
}

sym interval_at_most(interval a, interval b)
{
    if (interval_is_unbounded(a.max) || interval_is_unbounded(b.min))
        return sym_const(0);
    return sym_le(a.max, b.min);
}
