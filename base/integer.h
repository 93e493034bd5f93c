/* Size arithmetic. Division rounds down and is total, so that no guard can trap: x // 0 is 0 and
 * x % 0 is x, which keeps x == d * (x // d) + x % d. */
#ifndef DIMGUARD_BASE_INTEGER_H
#define DIMGUARD_BASE_INTEGER_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t int_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t int_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline bool int_div_overflows(int64_t a, int64_t b)
{
    return a == INT64_MIN && b == -1;
}

/* Wraps where int_div_overflows. */
static inline int64_t int_floor_div(int64_t a, int64_t b)
{
    if (b == 0 || int_div_overflows(a, b))
        return b == 0 ? 0 : a;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t int_floor_mod(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return b == 0 ? a : 0;
    int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Not negative; 1 where the true value, 2^63, does not fit. */
int64_t int_gcd(int64_t a, int64_t b);

/* These raise DG_ERROR_OVERFLOW. */
int64_t int_checked_add(int64_t a, int64_t b);
int64_t int_checked_mul(int64_t a, int64_t b);

#endif
