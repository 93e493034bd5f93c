/* The bridge to Z3. */
#ifndef DIMGUARD_SYMBOLIC_Z3_H
#define DIMGUARD_SYMBOLIC_Z3_H

#include "symbolic/solve.h"

/* As sym_solve, for a condition that is not constant. The caller must check the point. */
sym_answer z3_solve(sym condition, int64_t *point);

#endif
