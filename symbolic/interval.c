#include "symbolic/interval.h"

sym_range interval_range(interval a)
{
    return (sym_range){sym_range_of(a.least).min, sym_range_of(a.most).max};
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
    return (interval){sym_min(a.least, b.least), sym_max(a.most, b.most)};
}

interval interval_meet(interval a, interval b)
{
    return (interval){sym_max(a.least, b.least), sym_min(a.most, b.most)};
}

interval interval_min(interval a, interval b)
{
    return (interval){sym_min(a.least, b.least), sym_min(a.most, b.most)};
}

interval interval_max(interval a, interval b)
{
    return (interval){sym_max(a.least, b.least), sym_max(a.most, b.most)};
}

static sym negated(sym bound)
{
    return interval_is_unbounded(bound) ? sym_const(bound.value < 0 ? INT64_MAX : INT64_MIN)
                                        : sym_neg(bound);
}

interval interval_neg(interval a)
{
    return (interval){negated(a.most), negated(a.least)};
}

interval interval_abs(interval a)
{
    interval larger = interval_max(a, interval_neg(a));
    return (interval){sym_max(larger.least, sym_const(0)), larger.most};
}

static sym sum_of_bounds(sym a, sym b, int64_t if_unbounded)
{
    return interval_is_unbounded(a) || interval_is_unbounded(b) ? sym_const(if_unbounded)
                                                                : sym_add(a, b);
}

interval interval_add(interval a, interval b)
{
    return (interval){sum_of_bounds(a.least, b.least, INT64_MIN),
                      sum_of_bounds(a.most, b.most, INT64_MAX)};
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
    interval out = {product_of_bounds(a.least, factor.least, INT64_MIN),
                    product_of_bounds(a.most, factor.least, INT64_MAX)};
    sym low = product_of_bounds(a.least, factor.most, INT64_MIN);
    sym high = product_of_bounds(a.most, factor.most, INT64_MAX);
    if (!never_negative(a.least))
        out.least = never_positive(a.least) ? low : sym_min(out.least, low);
    if (!never_positive(a.most))
        out.most = never_negative(a.most) ? high : sym_max(out.most, high);
    return out;
}

interval interval_mul(interval a, interval b)
{
    if (never_negative(b.least))
        return scaled(a, b);
    if (never_negative(a.least))
        return scaled(b, a);
    if (never_positive(b.most))
        return interval_neg(scaled(a, interval_neg(b)));
    if (never_positive(a.most))
        return interval_neg(scaled(b, interval_neg(a)));
    if (!interval_is_finite(a) || !interval_is_finite(b))
        return interval_all();
    return interval_hull(
        interval_hull(interval_at(sym_mul(a.least, b.least)),
                      interval_at(sym_mul(a.least, b.most))),
        interval_hull(interval_at(sym_mul(a.most, b.least)), interval_at(sym_mul(a.most, b.most))));
}

/* The interval of dividend / d, for every d in `divisor`, which must be positive. */
static interval quotients(sym dividend, interval divisor)
{
    if (interval_is_unbounded(dividend))
        return interval_at(dividend);
    sym by_least = sym_div(dividend, divisor.least);
    /* As the divisor grows without bound, the quotient tends to 0 or -1. */
    sym by_most = interval_is_unbounded(divisor.most) ? sym_neg(sym_lt(dividend, sym_const(0)))
                                                      : sym_div(dividend, divisor.most);
    if (never_negative(dividend))
        return (interval){by_most, by_least};
    return interval_hull(interval_at(by_least), interval_at(by_most));
}

interval interval_div(interval a, interval b)
{
    if (interval_is_point(a) && interval_is_point(b))
        return interval_at(sym_div(a.least, b.least));
    if (interval_is_point(b) && interval_is_finite(a) && never_negative(b.least))
        return (interval){sym_div(a.least, b.least), sym_div(a.most, b.least)};
    if (sym_range_of(b.least).min > 0)
        return (interval){quotients(a.least, b).least, quotients(a.most, b).most};
    if (sym_range_of(b.most).max < 0)
        return interval_div(interval_neg(a), interval_neg(b));
    interval towards_zero = interval_hull(a, interval_at(sym_const(0)));
    return never_negative(b.least) ? towards_zero
                                   : interval_hull(towards_zero, interval_neg(towards_zero));
}

interval interval_mod(interval a, interval b)
{
    if (interval_is_point(a) && interval_is_point(b))
        return interval_at(sym_mod(a.least, b.least));
    sym zero = sym_const(0);
    interval out = {sym_min(sum_of_bounds(b.least, sym_const(1), INT64_MIN), zero),
                    sym_max(sum_of_bounds(b.most, sym_const(-1), INT64_MAX), zero)};
    sym_range divisors = interval_range(b);
    if (divisors.min <= 0 && divisors.max >= 0)
        out = interval_hull(out, a);
    if (never_negative(a.least))
        out.most = sym_min(out.most, a.most);
    return out;
}

sym interval_at_most(interval a, interval b)
{
    if (interval_is_unbounded(a.most) || interval_is_unbounded(b.least))
        return sym_const(0);
    return sym_le(a.most, b.least);
}
