/* What has been proven of a function, laid out for people and for other solvers. The caller holds
 * the function's lock, and the results are in the scratch arena. */
#ifndef DIMGUARD_JIT_INSPECT_EVIDENCE_H
#define DIMGUARD_JIT_INSPECT_EVIDENCE_H

#include "jit/state.h"

/* The branches and requirements that the variant's declarations decide. */
guard_vec evidence_settled(const dg_model *model, variant *subject);

/* All hold at the declared sizes that no variant accepts. `*dims` receives their space. */
sym_vec evidence_uncovered(const dg_function *function, space **dims);

/* SMT-LIB scripts in which every check-sat is unsat. */
const char *evidence_of_variant(const dg_model *model, variant *subject);
const char *evidence_of_function(const dg_function *function);

#endif
