/* The shape environment: symbols, the facts known about them, and the four queries (prove, branch,
 * require, specialise) that are the only ways to learn about a size. Example values leave this
 * folder only through example.h. An environment is not thread-safe. */
#ifndef DIMGUARD_SYMBOLIC_ENV_H
#define DIMGUARD_SYMBOLIC_ENV_H

#include "symbolic/sym.h"

/* The environment and its expressions live until the arena is cleared. */
sym_env *sym_env_new(arena *owner);

/* A new backed symbol: one whose value is known when a call starts. The name must be unused. */
sym sym_new_backed(sym_env *env, const char *name, sym_range range, int64_t example);

/* A strict symbol is a dim with declared bounds, all of whose sizes must be proven. An expression
 * is strict if all its symbols are. An op may use this to choose between branching on a rare case
 * and refusing it. */
void sym_mark_strict(sym symbol);
bool sym_is_strict(sym a);

/* A new unbacked (data-dependent) symbol, named u0, u1, ... Its origin is current_where(). */
sym sym_new_unbacked(sym_env *env, sym_range range);

/* A symbol with 0 <= symbol < extent. Names of indices may repeat. */
sym sym_new_index(sym_env *env, const char *name, sym extent);

/* As sym_new_index, but valid only until sym_return_indices. Code that borrows the same indices in
 * the same order, as a model's layers do, gets the same symbols and so reuses interned
 * expressions. */
sym sym_borrow_index(sym_env *env, const char *name, sym extent);
void sym_return_indices(sym_env *env);

int sym_symbol_count(const sym_env *env);
const sym_symbol *sym_symbol_at(const sym_env *env, int id);

/* The backed or unbacked symbol of that name, or NULL. */
const sym_symbol *sym_find_symbol(const sym_env *env, const char *name);

/* The unbacked symbol in `a` that was made last, or NULL if it has none. */
const sym_symbol *sym_newest_unbacked(sym a);

/* Adds a fact that needs no run-time check: a declaration, or what an op guarantees of its
 * result. */
void sym_assume(sym condition);

/* Prove: whether the facts imply the condition. False if unknown. Records nothing. */
bool sym_prove(sym condition);

/* Branch: the value of the condition. If neither outcome is proven, the example decides and a guard
 * is recorded. An unproven condition on an unbacked symbol raises DG_ERROR_DATA_DEPENDENT. */
bool sym_branch(sym condition, const char *why);

/* Require: states a precondition of an op. An unproven condition is recorded, and is a fact from
 * then on. Raises DG_ERROR_SHAPE if the example fails it. The message, formatted only if needed,
 * says what must hold: "the inner sizes %s and %s must be equal". */
#define SYM_REQUIRE(condition, ...)                                                                \
    do {                                                                                           \
        sym required_ = (condition);                                                               \
        if (!sym_is(required_, 1))                                                                 \
            sym_require(required_, __VA_ARGS__);                                                   \
    } while (0)
__attribute__((format(printf, 2, 3))) void sym_require(sym condition, const char *why, ...);

/* For code whose requirements should all follow from earlier ones, as a gradient's follow from its
 * op's. Until the innermost CATCH on this thread ends, an unproven requirement for which the solver
 * finds no counterexample is recorded as an assertion: each call checks it, and the verdict ignores
 * it. */
void sym_expect_implied(void);
bool sym_expects_implied(void);

/* Requires a condition for all values of its index symbols, by requiring each instance that could
 * fail. Returns false if that does not end in a proof of the whole condition. */
bool sym_require_for_all(sym condition, const char *why);

/* Specialise: the concrete value of `a`. Unless the value is proven, a guard on it is recorded. */
int64_t sym_specialize(sym a, const char *why);

typedef enum sym_predicate_kind {
    SYM_GUARD,
    SYM_REQUIREMENT, /* On backed symbols only. */
    SYM_ASSERTION, /* On an unbacked symbol, in a nested environment, or expected to be implied. */
} sym_predicate_kind;

/* A condition that tracing relied on. It may have been simplified using earlier predicates. */
typedef struct sym_predicate {
    sym_predicate_kind kind;
    sym condition;
    const char *where;
    const char *why;
} sym_predicate;

typedef VEC(sym_predicate) sym_predicate_vec;

/* In the order in which they were recorded. */
const sym_predicate_vec *sym_predicates(const sym_env *env);

/* Whether the trace was stopped by the last predicate, a requirement that the example fails. */
bool sym_example_failed(const sym_env *env);

/* An upper bound on `a` under the facts: the exact maximum if the search finds it. */
int64_t sym_upper_bound(sym a);

/* sym_upper_bound of a sum, which may have too many terms to build. INT64_MAX means unbounded. */
int64_t sym_upper_bound_of_sum(const sym *sizes, int count);

#endif
