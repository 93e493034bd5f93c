/* Constraint propagation: each conjunct narrows the ranges of its symbols, which wakes the other
 * conjuncts that name them. A chain of linked symbols then costs its length, where bisection would
 * evaluate the whole chain in each box. It never backtracks, so it settles only easy questions. */
#ifndef DIMGUARD_SYMBOLIC_PROPAGATE_H
#define DIMGUARD_SYMBOLIC_PROPAGATE_H

#include "symbolic/solve.h"

/* As sym_solve. The point is proven to be the first in the order of these symbols, which may be
 * none. It is left alone unless the answer is SYM_POSSIBLE. */
sym_answer propagate_first(sym condition, const sym_symbol_vec *order, int64_t *point);

/* What is proven of a symbol's least and greatest value. */
typedef struct known_ends {
    sym_range range;
    bool has_min;
    bool has_max; /* If `range.max` is above `vast`, it is only proven that the greatest is too. */
} known_ends;

/* For symbols of the condition, in the scratch arena. */
const known_ends *propagate_ends(sym condition, const sym_symbol_vec *symbols, int64_t vast);

#endif
