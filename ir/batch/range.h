/* Interval arithmetic on numbers, rounded as the primitives round. */
#ifndef DIMGUARD_IR_BATCH_RANGE_H
#define DIMGUARD_IR_BATCH_RANGE_H

#include "ir/graph.h"

/* Each element is NaN or lies between the bounds, which may be infinite. */
typedef struct number_range {
    double min;
    double max;
    bool may_be_nan;
} number_range;

number_range range_of_dtype(dg_dtype dtype);
number_range range_union(number_range a, number_range b);

static inline number_range range_at(double value)
{
    return (number_range){value, value, false};
}

/* Whether each element is that value or NaN. */
static inline bool range_is(number_range a, double value)
{
    return a.min == value && a.max == value;
}

/* The range of `count` elements that are `step` elements apart. */
number_range range_of_elements(dg_dtype dtype, const void *data, int64_t count, int64_t step);

/* The range of a unary or binary node, given its operands' ranges. A unary node ignores `b`. */
number_range range_of_elementwise(const ir_node *node, number_range a, number_range b);

/* The range of a sum of up to `count` terms in any order, and the range of a * b. */
number_range range_of_sum(dg_dtype dtype, number_range term, double count);
number_range range_of_product(dg_dtype dtype, number_range a, number_range b);

#endif
