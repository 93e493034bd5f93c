#include "frontend/onnx/ops/scaled_size.h"

#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "frontend/trace/trace.h"

#define MAX_SCANNED_SIZE (1 << FLT_MANT_DIG) /* Larger sizes are not exact in float32. */
#define GUARDED_SIZE 65536          /* How far the scan goes if a size has no upper bound. */
#define MAX_SYMBOLIC_SCALE 1024     /* A larger scale gets no exact fraction and no bounds. */
#define BOUND_DENOMINATOR (1 << 20) /* Of the fractions with which assume_near bounds a scale. */

/* A fraction that scales each size up to `limit` to the same result as the float32 scale does,
 * rounding included. */
typedef struct exact_scale {
    int64_t numerator;
    int64_t denominator;
    int64_t limit;
} exact_scale;

static exact_scale exact_scale_for(float scale, int64_t largest_size)
{
    for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
        float numerator = scale * (float)denominator;
        if (numerator == floorf(numerator))
            return (exact_scale){(int64_t)numerator, denominator, INT64_MAX};
    }
    /* A size n with the result m allows the fractions in [m / n, (m + 1) / n). `lowest` is the
     * least fraction that all the sizes so far allow. */
    exact_scale lowest = {0, 1, 0};
    double too_high = INFINITY;
    int64_t last = largest_size == INT64_MAX ? GUARDED_SIZE : largest_size;
    for (int64_t size = 1; size <= last && last <= MAX_SCANNED_SIZE; size++) {
        double scaled = floorf((float)size * scale);
        exact_scale next = lowest;
        if ((int64_t)scaled * lowest.denominator > lowest.numerator * size)
            next = (exact_scale){(int64_t)scaled, size, 0};
        too_high = fmin(too_high, (scaled + 1) / (double)size);
        if ((double)next.numerator / (double)next.denominator >= too_high)
            break;
        lowest = (exact_scale){next.numerator, next.denominator, size};
    }
    return lowest;
}

/* Bounds the scaled size. The size and the product are each rounded once, so the relative error is
 * tiny. */
static void assume_near(sym scaled, sym size, double scale)
{
    double exact = scale * BOUND_DENOMINATOR;
    sym min = sym_scale(size, (int64_t)floor(exact * (1 - 2 * FLT_EPSILON)));
    sym max = sym_scale(size, (int64_t)ceil(exact * (1 + 2 * FLT_EPSILON)));
    sym_assume(sym_ge(scaled, sym_const(0)));
    sym_assume(sym_ge(scaled, sym_div(min, sym_const(BOUND_DENOMINATOR))));
    sym_assume(sym_le(scaled, sym_div(max, sym_const(BOUND_DENOMINATOR))));
}

sym scaled_size(sym size, dg_tensor *scale)
{
    int count = 0;
    const double *known = trace_constant_floats(scale, &count);
    if (known && !(*known > 0))
        raise_error(DG_ERROR_SHAPE, "the scale %g must be positive", *known);
    if (known && *known <= MAX_SYMBOLIC_SCALE && !sym_is_const(size)) {
        exact_scale exact = exact_scale_for((float)*known, sym_range_of(size).max);
        sym is_exact =
            exact.limit == INT64_MAX ? sym_const(1) : sym_le(size, sym_const(exact.limit));
        bool may_guard = exact.limit >= GUARDED_SIZE && !sym_newest_unbacked(size) &&
                         sym_range_of(size).max == INT64_MAX;
        if (may_guard ? sym_branch(is_exact, "larger sizes round when they are scaled in float32")
                      : sym_prove(is_exact))
            return sym_div(sym_scale(size, exact.numerator), sym_const(exact.denominator));
    }
    dg_tensor *product = dg_floor(dg_mul(size_tensor(size, DG_FLOAT32), scale));
    product = converted(product, DG_INT64);
    /* scalar_int would add a guard that float32 holds the size exactly. */
    sym scaled =
        known && !sym_is_const(size) ? trace_item(trace_value(product)) : scalar_int(product);
    if (known && *known <= MAX_SYMBOLIC_SCALE && sym_newest_unbacked(scaled))
        assume_near(scaled, size, *known);
    require_nonnegative_size(scaled);
    return scaled;
}
