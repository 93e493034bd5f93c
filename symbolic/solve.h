/* The solver: satisfiability and optimisation over sizes. It assumes the symbols' ranges, but no
 * other fact of the environment. Effort is limited by counts and not by time, so answers are
 * reproducible. */
#ifndef DIMGUARD_SYMBOLIC_SOLVE_H
#define DIMGUARD_SYMBOLIC_SOLVE_H

#include "symbolic/sym.h"

typedef enum sym_answer {
    SYM_NEVER,    /* Proven: no values satisfy the condition. */
    SYM_POSSIBLE, /* A solution was found, and checked by evaluation. */
    SYM_UNKNOWN,
} sym_answer;

/* An objective that can exceed this is treated as unbounded. */
#define SYM_UNBOUNDED ((int64_t)1 << 60)

/* A point: one value for each of the environment's current symbols, by id, in the scratch arena. */
int64_t *sym_point_new(const sym_env *env);

/* Tries intervals, then propagation, then bisection, then Z3. `point` may be NULL. If the answer is
 * SYM_POSSIBLE, `point` receives the values of the condition's symbols, and its other entries are
 * unchanged. */
sym_answer sym_solve(sym condition, int64_t *point);

/* As sym_solve, using only Z3, for an independent check. */
sym_answer sym_solve_by_z3(sym condition, int64_t *point);

/* Whether the premise is proven to imply the conclusion. */
bool sym_entails(sym premise, sym conclusion);

/* The premise's conjuncts that shared symbols link to `expression`. If the premise is satisfiable,
 * no others matter to a question about `expression`. Once a premise has been seen, the cost does
 * not depend on its unlinked conjuncts. */
sym sym_related_conjuncts(sym premise, sym expression);

/* The minimum of `objective` where the condition holds, or INT64_MIN if it is unbounded. If the
 * solver cannot find the exact minimum, the answer is SYM_UNKNOWN and `*min` is still a lower
 * bound. */
sym_answer sym_minimum(sym condition, sym objective, int64_t *min);
sym_answer sym_maximum(sym condition, sym objective, int64_t *max);

/* As sym_solve, but the point is the first in the lexicographic order of the symbols, as far as the
 * solver can tell. A symbol with no least value is taken near 0. */
sym_answer sym_solve_first(sym condition, const sym_symbol_vec *order, int64_t *point);

/* An SMT-LIB script that asserts each condition unsimplified, and checks them together. In the
 * scratch arena. */
const char *sym_smtlib(const sym_vec *conditions);

#endif
