/* Tabulation of integers that are computed from sizes by steps such as int(sqrt(n)) or 2 ** n. Size
 * expressions have no such operators, but over bounded sizes the value can be computed at every
 * point and written as a step function. */
#ifndef DIMGUARD_IR_TABULATE_H
#define DIMGUARD_IR_TABULATE_H

#include "ir/graph.h"

/* Subtrees may be shared, so walking a larger formula could take exponential time. */
#define MAX_FORMULA_NODES 200

/* A scalar, as the tree of primitives that computes it. */
typedef struct formula {
    ir_op op; /* IR_INTS for numerator / denominator, and IR_CONSTANT for `constant`. */
    dg_dtype dtype;
    const struct formula *operands[2]; /* The second is NULL for a unary primitive. */
    int size;                          /* Nodes in the tree. */
    sym numerator;
    int64_t denominator;
    double constant;
} formula;

/* Whether some node of the formula has the dtype. The formula may be NULL. */
bool formula_rounds_to(const formula *node, dg_dtype dtype);

static inline bool formula_is_narrow(const formula *node)
{
    return formula_rounds_to(node, DG_FLOAT16) || formula_rounds_to(node, DG_BFLOAT16);
}

/* The formula's root must give an integer or bool. False if the sizes have too many values, or the
 * step function has too many steps. A huge result or an undefined cast also gives false, except
 * with `clamps`, which clamps a huge result to a huge value of the same sign. */
bool tabulate(const formula *root, bool clamps, sym *out);

/* The condition on the dims under which min <= root < limit at every value of the index in it.
 * False unless the formula is monotonic in one index, and the dims have few enough values. */
bool tabulate_within(const formula *root, sym min, sym limit, sym *out);

#endif
