/* The least and greatest values of many symbols, for about the cost of one. */
#ifndef DIMGUARD_SYMBOLIC_ENDS_H
#define DIMGUARD_SYMBOLIC_ENDS_H

#include "symbolic/solve.h"

/* The range of each symbol where the condition holds, in the scratch arena. An end that the solver
 * does not find is INT64_MIN or INT64_MAX, and so is one above `vast`, which is not chased. That is
 * at most SYM_BOUNDLESS. */
const sym_range *sym_ends(sym condition, const sym_symbol_vec *symbols, int64_t vast);

#endif
