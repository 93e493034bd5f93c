/* Questions about sets of sizes. They take the symbols' ranges as given, and no other fact of the
 * environment. Their effort is bounded by counts and not by time, so the answers repeat. */
#ifndef DIMGUARD_SYMBOLIC_SOLVE_H
#define DIMGUARD_SYMBOLIC_SOLVE_H

#include "symbolic/sym.h"

typedef enum sym_answer {
    SYM_NEVER,    /* Proven: no values satisfy the condition. */
    SYM_POSSIBLE, /* Some do, and they were checked by evaluating it. */
    SYM_UNKNOWN,
} sym_answer;

/* An objective that can pass this has no bound that is of use. */
#define SYM_BOUNDLESS ((int64_t)1 << 60)

/* Room for a value of each symbol that the environment has now, by id, in the scratch arena. */
int64_t *sym_point_new(const sym_env *env);

/* Tries intervals, then propagation, then bisection, then Z3. `point` may be NULL. If the answer is
 * SYM_POSSIBLE it receives the values of the condition's symbols, and keeps the rest. */
sym_answer sym_solve(sym condition, int64_t *point);

/* The same through Z3 alone, as a second opinion. */
sym_answer sym_solve_by_z3(sym condition, int64_t *point);

/* Whether the premise is proven to imply the conclusion. */
bool sym_entails(sym premise, sym conclusion);

/* The least value of `objective` where the condition holds, or INT64_MIN if there is no least.
 * Where the solver cannot close the gap the answer is SYM_UNKNOWN, and `*least` is still a lower
 * bound. */
sym_answer sym_minimum(sym condition, sym objective, int64_t *least);
sym_answer sym_maximum(sym condition, sym objective, int64_t *most);

/* As sym_solve, but the point is the first in the lexicographic order of the symbols, as far as the
 * solver can tell. A symbol with no least value is taken near 0. */
sym_answer sym_solve_first(sym condition, const sym_symbol_vec *order, int64_t *point);

/* An SMT-LIB script that asserts each condition as it is, and checks them together. In the scratch
 * arena. */
const char *sym_smtlib(const sym_vec *conditions);

#endif
