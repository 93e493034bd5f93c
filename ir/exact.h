/* The elementwise primitives on expressions, where those give exactly what a kernel would. Floats
 * count too, since exporters compute sizes as floor(float(n) * 0.5). */
#ifndef DIMGUARD_IR_EXACT_H
#define DIMGUARD_IR_EXACT_H

#include "ir/elements.h"
#include "ir/tabulate.h"

typedef struct exact {
    sym numerator;
    int64_t denominator;    /* Positive; 1 for integers and bool. */
    bool is_rounded;        /* The float is only the nearest, so just its floor and ceiling hold. */
    const formula *formula; /* If set, no fraction says the number, and this computes it. */
} exact;

static inline exact exact_whole(sym value)
{
    return (exact){value, 1, false, NULL};
}

/* These return false where no expression is exact. */
bool exact_load(dg_dtype dtype, const void *place, exact *out);
bool exact_select(sym condition, exact yes, exact no, exact *out);

/* `types` are those of the operands and of the result. A unary primitive has its operand twice. */
bool exact_apply(ir_op op, const dg_dtype types[2], const exact operands[2],
                 const ir_element_rules *rules, exact *out);

#endif
