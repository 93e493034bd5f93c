/* What has been proven of a function, laid out for people and for other solvers. The caller holds
 * the function's lock, and the results are in the scratch arena. */
#ifndef DIMGUARD_JIT_PROOFS_H
#define DIMGUARD_JIT_PROOFS_H

#include "jit/function.h"

/* The branches and requirements that the variant's declarations decide. */
guard_vec proofs_settled(const dg_model *model, variant *subject);

/* Holds at the declared sizes that no variant accepts. `*dims` receives its space. */
sym proofs_uncovered(const dg_function *function, space **dims);

/* SMT-LIB scripts in which every check-sat is unsat. */
const char *proofs_of_variant(const dg_model *model, variant *subject);
const char *proofs_of_function(const dg_function *function);

#endif
