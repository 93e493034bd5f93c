/* Constraint propagation: each conjunct narrows the ranges of its symbols, which queues the other
 * conjuncts that mention them. A chain of linked symbols then takes linear time, whereas bisection
 * would evaluate the whole chain in each box. There is no backtracking, so only easy queries are
 * decided. */
#ifndef DIMGUARD_SYMBOLIC_PROPAGATE_H
#define DIMGUARD_SYMBOLIC_PROPAGATE_H

#include "symbolic/solve.h"

/* As sym_solve, but finds the lexicographically first point for the symbols in `order`, which may
 * be empty. `point` is written only if the answer is SYM_POSSIBLE. */
sym_answer propagate_first(sym condition, const sym_symbol_vec *order, int64_t *point);

/* What is proven of a symbol's least and greatest value. */
typedef struct known_extremes {
    sym_range range;
    bool has_min;
    /* If `range.max` exceeds `cutoff`, this proves only that the true maximum does too. */
    bool has_max;
} known_extremes;

/* One entry for each symbol, in the scratch arena. The symbols must occur in the condition. */
const known_extremes *propagate_extremes(sym condition, const sym_symbol_vec *symbols,
                                         int64_t cutoff);

#endif
