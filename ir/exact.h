/* Applies elementwise primitives to symbolic values, where the result is exactly what a kernel
 * would compute. Floats are included, since exporters compute sizes as floor(float(n) * 0.5). */
#ifndef DIMGUARD_IR_EXACT_H
#define DIMGUARD_IR_EXACT_H

#include "ir/elements.h"
#include "ir/tabulate.h"

/* An element's value, as the fraction numerator / denominator. */
typedef struct exact {
    sym numerator;
    int64_t denominator; /* Positive; 1 for integers and bool. */
    /* The float only approximates the fraction, so only floor and ceil are exact. */
    bool is_rounded;
    const formula *formula; /* If set, the value is not a known fraction, and this computes it. */
} exact;

static inline exact exact_integer(sym value)
{
    return (exact){value, 1, false, NULL};
}

/* These return false where no expression is exact. */
bool exact_load(dg_dtype dtype, const void *address, exact *out);
bool exact_select(sym condition, exact yes, exact no, exact *out);

/* `types` holds the operands' dtype and the result's. For a unary primitive, pass the operand
 * twice. */
bool exact_apply(ir_op op, const dg_dtype types[2], const exact operands[2],
                 const ir_element_rules *rules, exact *out);

#endif
