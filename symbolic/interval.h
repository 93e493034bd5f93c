/* Interval arithmetic with symbolic bounds. */
#ifndef DIMGUARD_SYMBOLIC_INTERVAL_H
#define DIMGUARD_SYMBOLIC_INTERVAL_H

#include "symbolic/sym.h"

/* Inclusive. The constants INT64_MIN and INT64_MAX mean unbounded. Arithmetic is on mathematical
 * integers, so nothing wraps. */
typedef struct interval {
    sym min;
    sym max;
} interval;

static inline interval interval_at(sym value)
{
    return (interval){value, value};
}

static inline interval interval_of_range(sym_range range)
{
    return (interval){sym_const(range.min), sym_const(range.max)};
}

static inline interval interval_all(void)
{
    return interval_of_range((sym_range){INT64_MIN, INT64_MAX});
}

static inline bool interval_is_unbounded(sym end)
{
    return sym_is(end, INT64_MIN) || sym_is(end, INT64_MAX);
}

static inline bool interval_is_finite(interval a)
{
    return !interval_is_unbounded(a.min) && !interval_is_unbounded(a.max);
}

static inline bool interval_is_point(interval a)
{
    return sym_same(a.min, a.max) && interval_is_finite(a);
}

/* A constant range that contains the interval for all values of its symbols. */
sym_range interval_range(interval a);

interval interval_hull(interval a, interval b);
interval interval_meet(interval a, interval b);
interval interval_min(interval a, interval b);
interval interval_max(interval a, interval b);
interval interval_neg(interval a);
interval interval_abs(interval a);
interval interval_add(interval a, interval b);
interval interval_sub(interval a, interval b);
interval interval_mul(interval a, interval b);

/* As sym_div and sym_mod, so a divisor may be 0. */
interval interval_div(interval a, interval b);
interval interval_mod(interval a, interval b);

/* Whether every value of `a` is at most every value of `b`. */
sym interval_at_most(interval a, interval b);

#endif
