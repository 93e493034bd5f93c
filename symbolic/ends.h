/* Finds the minimum and maximum of many symbols, for about the cost of one. */
#ifndef DIMGUARD_SYMBOLIC_ENDS_H
#define DIMGUARD_SYMBOLIC_ENDS_H

#include "symbolic/solve.h"

/* The range of each symbol where the condition holds, in the scratch arena. A bound that the solver
 * does not find is INT64_MIN or INT64_MAX. A maximum above `cutoff` is not searched for, and is
 * reported as INT64_MAX. `cutoff` is at most SYM_UNBOUNDED. */
const sym_range *sym_extremes(sym condition, const sym_symbol_vec *symbols, int64_t cutoff);

#endif
