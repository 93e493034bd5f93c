#include "base/integer.h"

#include <inttypes.h>

#include "base/error.h"

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

int64_t int_gcd(int64_t a, int64_t b)
{
    uint64_t x = magnitude(a);
    uint64_t y = magnitude(b);
    while (y != 0) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }
    return x > INT64_MAX ? 1 : (int64_t)x;
}

int64_t int_checked_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        raise_error(DG_ERROR_OVERFLOW, "the size %" PRId64 " + %" PRId64 " overflows 64 bits", a,
                    b);
    return sum;
}

int64_t int_checked_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product))
        raise_error(DG_ERROR_OVERFLOW, "the size %" PRId64 " * %" PRId64 " overflows 64 bits", a,
                    b);
    return product;
}
