/* Search by halving boxes of symbol values, with intervals to discard them. */
#ifndef DIMGUARD_SYMBOLIC_BISECT_H
#define DIMGUARD_SYMBOLIC_BISECT_H

#include "symbolic/solve.h"

/* As sym_solve, giving up after a number of boxes that depends on whether the condition bounds its
 * symbols. */
sym_answer bisect_solve(sym condition, int64_t boxes_if_bounded, int64_t boxes_if_not,
                        int64_t *point);

/* An upper bound of the objective where the condition holds: the least, if it is found soon. */
int64_t bisect_upper_bound(sym condition, sym objective);

/* The symbol's range, less the values at its ends that intervals show to fail the condition. */
sym_range bisect_narrow(sym condition, const sym_symbol *symbol);

/* The same for several of its symbols in turn, from the last. In the scratch arena. */
const sym_range *bisect_narrow_each(sym condition, const sym_symbol_vec *symbols);

#endif
