/* The bridge to Z3. */
#ifndef DIMGUARD_SYMBOLIC_Z3_H
#define DIMGUARD_SYMBOLIC_Z3_H

#include "symbolic/solve.h"

/* As sym_solve on a condition that is not constant, but the point has not been checked. */
sym_answer z3_solve(sym condition, int64_t *point);

#endif
