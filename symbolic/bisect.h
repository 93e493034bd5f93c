/* Branch-and-prune search: bisects boxes of symbol values (one range, or side, for each symbol),
 * and discards the boxes that interval arithmetic refutes. */
#ifndef DIMGUARD_SYMBOLIC_BISECT_H
#define DIMGUARD_SYMBOLIC_BISECT_H

#include "symbolic/solve.h"

/* As sym_solve, but gives up after visiting `boxes_if_bounded` boxes, or `boxes_if_not` if the
 * condition leaves some symbol unbounded. */
sym_answer bisect_solve(sym condition, int64_t boxes_if_bounded, int64_t boxes_if_not,
                        int64_t *point);

/* An upper bound on the objective where the condition holds. The bound is exact unless the search
 * runs out of splits. */
int64_t bisect_upper_bound(sym condition, sym objective);

/* The symbol's range, narrowed by removing the lowest and highest values that interval arithmetic
 * shows to fail the condition. */
sym_range bisect_narrow(sym condition, const sym_symbol *symbol);

/* bisect_narrow for each of several symbols, last first. The result is in the scratch arena. */
const sym_range *bisect_narrow_each(sym condition, const sym_symbol_vec *symbols);

#endif
