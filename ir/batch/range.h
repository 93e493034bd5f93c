/* Interval arithmetic on numbers, rounded as the primitives round. */
#ifndef DIMGUARD_IR_BATCH_RANGE_H
#define DIMGUARD_IR_BATCH_RANGE_H

#include "ir/graph.h"

/* Each element lies between the ends, which may be infinite, or is NaN. */
typedef struct number_range {
    double least;
    double most;
    bool may_be_nan;
} number_range;

number_range range_of_dtype(dg_dtype dtype);
number_range range_either(number_range a, number_range b);

static inline number_range range_at(double value)
{
    return (number_range){value, value, false};
}

/* Whether each element is that value or NaN. */
static inline bool range_is(number_range a, double value)
{
    return a.least == value && a.most == value;
}

/* Of every `step`th of so many packed elements. */
number_range range_of_elements(dg_dtype dtype, const void *data, int64_t count, int64_t step);

/* Of a unary or binary node with these operands. A unary one ignores `b`. */
number_range range_of_elementwise(const ir_node *node, number_range a, number_range b);

/* Of a sum of up to `count` terms, or of products, in any order. */
number_range range_of_sum(dg_dtype dtype, number_range term, double count);
number_range range_of_product(dg_dtype dtype, number_range a, number_range b);

#endif
