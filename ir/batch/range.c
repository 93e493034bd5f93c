#include "ir/batch/range.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"

/* A double represents every integer up to this magnitude exactly. */
#define EXACT_INTEGERS 0x1p53

/* A factor that far exceeds the relative error of any elementary function. */
#define FUNCTION_SLACK 1.001

/* Longer arrays of float32 are scanned only for their largest magnitude, which is quicker. */
#define MAX_EXACT_ELEMENTS 4096

number_range range_of_dtype(dg_dtype dtype)
{
    if (dtype_is_float(dtype))
        return (number_range){-INFINITY, INFINITY, true};
    return (number_range){(double)dtype_min(dtype),
                          dtype == DG_UINT64 ? 0x1p64 : (double)dtype_max(dtype), false};
}

number_range range_union(number_range a, number_range b)
{
    return (number_range){fmin(a.min, b.min), fmax(a.max, b.max), a.may_be_nan || b.may_be_nan};
}

static double rounded(dg_dtype dtype, double value)
{
    int64_t element = 0;
    element_store_float(dtype, &element, value);
    return element_load_float(dtype, &element);
}

static bool is_exact(number_range a)
{
    return fmax(-a.min, a.max) < EXACT_INTEGERS;
}

/* Converts a range to the dtype. Rounding is monotonic, so float bounds are rounded as the elements
 * are. Integers that may wrap get the dtype's whole range. */
static number_range fit_to_dtype(dg_dtype dtype, number_range a)
{
    number_range all = range_of_dtype(dtype);
    if (!(a.min <= a.max))
        return all;
    if (dtype_is_float(dtype))
        return (number_range){rounded(dtype, a.min), rounded(dtype, a.max), a.may_be_nan};
    return is_exact(a) && a.min >= all.min && a.max <= all.max ? a : all;
}

static number_range range_of_many_floats(const char *data, int64_t count)
{
    int32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, data + i * (int64_t)sizeof bits, sizeof bits);
        bits &= INT32_MAX;
        largest = bits > largest ? bits : largest;
    }
    double max = element_load_float(DG_FLOAT32, &largest);
    return isnan(max) ? range_of_dtype(DG_FLOAT32) : (number_range){-max, max, false};
}

number_range range_of_elements(dg_dtype dtype, const void *data, int64_t count, int64_t step)
{
    if (step == 1 && count > MAX_EXACT_ELEMENTS && dtype == DG_FLOAT32)
        return range_of_many_floats(data, count);
    if (step == 1 && count > MAX_EXACT_ELEMENTS && dg_dtype_size(dtype) == 1)
        return range_of_dtype(dtype);
    number_range all = {INFINITY, -INFINITY, false};
    for (int64_t i = 0; i < count; i++) {
        double value = element_load_float(dtype, element_at(dtype, data, i * step));
        all = range_union(all, (number_range){value, value, isnan(value)});
    }
    return fit_to_dtype(dtype, all);
}

static bool has_zero(number_range a)
{
    return a.min <= 0 && a.max >= 0;
}

static bool is_finite(number_range a)
{
    return isfinite(a.min) && isfinite(a.max);
}

/* If two bounds add to NaN (inf - inf), the sum's other bound is used. In product_of, a NaN corner
 * (0 * inf) counts as 0. */
static number_range sum_of(number_range a, number_range b)
{
    double min = a.min + b.min;
    double max = a.max + b.max;
    bool makes_nan = isnan(a.min + b.max) || isnan(a.max + b.min);
    return (number_range){isnan(min) ? max : min, isnan(max) ? min : max,
                          a.may_be_nan || b.may_be_nan || makes_nan};
}

static number_range product_of(number_range a, number_range b)
{
    bool makes_nan = (has_zero(a) && !is_finite(b)) || (has_zero(b) && !is_finite(a));
    number_range all = {INFINITY, -INFINITY, a.may_be_nan || b.may_be_nan || makes_nan};
    for (int i = 0; i < 4; i++) {
        double corner = (i & 1 ? a.max : a.min) * (i & 2 ? b.max : b.min);
        all = range_union(all, range_at(isnan(corner) ? 0 : corner));
    }
    return all;
}

static number_range negated(number_range a)
{
    return (number_range){-a.max, -a.min, a.may_be_nan};
}

static number_range magnitude_of(number_range a)
{
    return (number_range){has_zero(a) ? 0 : fmin(fabs(a.min), fabs(a.max)), fmax(-a.min, a.max),
                          a.may_be_nan};
}

static number_range widened(number_range a, double factor)
{
    return (number_range){a.min > 0 ? a.min / factor : a.min * factor,
                          a.max > 0 ? a.max * factor : a.max / factor, a.may_be_nan};
}

/* The range is widened because a kernel may multiply by the reciprocal instead of dividing. */
static number_range quotient_of(number_range a, number_range b)
{
    if (has_zero(b))
        return range_of_dtype(DG_FLOAT64);
    number_range inverse = {1 / b.max, 1 / b.min, b.may_be_nan};
    return widened(product_of(a, inverse), FUNCTION_SLACK);
}

static number_range truth(bool may_be_false, bool may_be_true)
{
    return (number_range){!may_be_false, may_be_true, false};
}

static number_range compared(ir_op op, dg_dtype dtype, number_range a, number_range b)
{
    if (!dtype_is_float(dtype) && !(is_exact(a) && is_exact(b)))
        return truth(true, true);
    bool nan = a.may_be_nan || b.may_be_nan;
    bool may_equal = a.min <= b.max && b.min <= a.max;
    bool may_differ = nan || !range_is(a, b.min) || !range_is(b, a.min);
    if (op == IR_EQ || op == IR_NE)
        return op == IR_EQ ? truth(may_differ, may_equal) : truth(may_equal, may_differ);
    return op == IR_LT ? truth(nan || a.max >= b.min, a.min < b.max)
                       : truth(nan || a.max > b.min, a.min <= b.max);
}

static number_range cast_to(dg_dtype dtype, dg_dtype from, number_range a)
{
    if (dtype == DG_BOOL)
        return truth(has_zero(a), a.may_be_nan || !range_is(a, 0));
    if (dtype_is_float(dtype) || !dtype_is_float(from))
        return a;
    number_range whole = {trunc(a.min), trunc(a.max), false};
    return a.may_be_nan ? range_union(whole, range_at(0)) : whole;
}

static number_range exponential(dg_dtype dtype, number_range a)
{
    /* This threshold is well below where exp rounds to 0, since kernels approximate exp. */
    double underflow_threshold = dtype == DG_FLOAT32 ? -110 : -760;
    double max = a.max <= underflow_threshold ? 0 : fmax(exp(a.max), 1e-30) * FUNCTION_SLACK;
    return (number_range){0, max, a.may_be_nan};
}

static number_range logarithm(number_range a)
{
    number_range logs = {log(fmax(a.min, 0)), log(a.max), a.may_be_nan || a.min < 0};
    return widened(logs, FUNCTION_SLACK);
}

static number_range power_of(number_range a, number_range b)
{
    if (range_is(b, 2))
        return product_of(magnitude_of(a), magnitude_of(a));
    return range_is(b, 3) ? widened(product_of(product_of(a, a), a), FUNCTION_SLACK)
                          : range_of_dtype(DG_FLOAT64);
}

static number_range bitwise(ir_op op, number_range a, number_range b)
{
    if (a.min < 0 || b.min < 0 || a.max > 1 || b.max > 1)
        return range_of_dtype(DG_FLOAT64);
    if (op == IR_XOR)
        return compared(IR_NE, DG_BOOL, a, b);
    return op == IR_AND ? (number_range){a.min * b.min, a.max * b.max, false}
                        : (number_range){fmax(a.min, b.min), fmax(a.max, b.max), false};
}

static number_range range_before_rounding(const ir_node *node, number_range a, number_range b)
{
    bool nan = a.may_be_nan || b.may_be_nan;
    dg_dtype source = node->operands[0]->dtype;
    number_range unknown = range_of_dtype(DG_FLOAT64);
    switch (node->op) {
    case IR_CAST:
    case IR_COPY:
        return cast_to(node->dtype, source, a);
    case IR_NEG:
        return negated(a);
    case IR_ABS:
        return magnitude_of(a);
    case IR_NOT:
        return sum_of(negated(a), range_at(source == DG_BOOL ? 1 : -1));
    case IR_SQRT:
        return (number_range){sqrt(fmax(a.min, 0)), sqrt(a.max), nan || a.min < 0};
    case IR_EXP:
        return exponential(source, a);
    case IR_LOG:
        return logarithm(a);
    case IR_SIN:
    case IR_COS:
    case IR_TANH:
    case IR_ERF:
        return (number_range){-FUNCTION_SLACK, FUNCTION_SLACK, true};
    case IR_FLOOR:
    case IR_CEIL:
    case IR_ROUND:
        return (number_range){floor(a.min), ceil(a.max), nan};
    case IR_ADD:
        return sum_of(a, b);
    case IR_SUB:
        return sum_of(a, negated(b));
    case IR_MUL:
        return product_of(a, b);
    case IR_DIV:
        return dtype_is_float(source) ? quotient_of(a, b) : unknown;
    case IR_POW:
        return power_of(a, b);
    case IR_MIN:
        return (number_range){fmin(a.min, b.min), fmin(a.max, b.max), nan};
    case IR_MAX:
        return (number_range){fmax(a.min, b.min), fmax(a.max, b.max), nan};
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return bitwise(node->op, a, b);
    default:
        return ir_is_comparison(node->op) ? compared(node->op, source, a, b) : unknown;
    }
}

number_range range_of_elementwise(const ir_node *node, number_range a, number_range b)
{
    return fit_to_dtype(node->dtype,
                        range_before_rounding(node, a, ir_is_binary(node->op) ? b : a));
}

number_range range_of_product(dg_dtype dtype, number_range a, number_range b)
{
    return fit_to_dtype(dtype, product_of(a, b));
}

/* With rounding, adding a term moves the total by at most twice that term. */
number_range range_of_sum(dg_dtype dtype, number_range term, double count)
{
    double factor = !dtype_is_float(dtype) ? 1 : (count < 0x1p13 ? FUNCTION_SLACK : 2);
    number_range all =
        fit_to_dtype(dtype, product_of(term, (number_range){0, count * factor, false}));
    all = range_union(all, range_at(0));
    all.may_be_nan |= !is_finite(all);
    return all;
}
