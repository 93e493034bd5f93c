/* The shape environment: symbols, the facts known about them, and the four queries that are the
 * only ways to learn a size. Example values never leave this folder. One thread uses it at a time.
 */
#ifndef DIMGUARD_SYMBOLIC_ENV_H
#define DIMGUARD_SYMBOLIC_ENV_H

#include "symbolic/sym.h"

/* The environment and its expressions live until the arena is cleared. */
sym_env *sym_env_new(arena *owner);

/* A backed symbol. Its name must be new to the environment. */
sym sym_new_backed(sym_env *env, const char *name, sym_range range, int64_t example);

/* The next of u0, u1, ..., blamed on current_where(). */
sym sym_new_unbacked(sym_env *env, sym_range range);

/* A symbol with 0 <= symbol < extent. Names of indices may repeat. */
sym sym_new_index(sym_env *env, const char *name, sym extent);

/* The same, for use until sym_return_indices. Work that borrows the same indices in the same order
 * again, as a model's layers do, gets the same symbols, and so finds its expressions already made.
 */
sym sym_borrow_index(sym_env *env, const char *name, sym extent);
void sym_return_indices(sym_env *env);

int sym_symbol_count(const sym_env *env);
const sym_symbol *sym_symbol_at(const sym_env *env, int id);

/* The backed or unbacked symbol of that name, or NULL. */
const sym_symbol *sym_find_symbol(const sym_env *env, const char *name);

/* The unbacked symbol in `a` that was made last, or NULL if it has none. */
const sym_symbol *sym_newest_unbacked(sym a);

/* Adds a fact that needs no check: a declaration, or what an op promises of its result. */
void sym_assume(sym condition);

/* Prove: whether the facts imply the condition. Unknown is false. Records nothing. */
bool sym_prove(sym condition);

/* Branch: the outcome, proven or else the example's and recorded as a guard. On an unbacked symbol,
 * what cannot be proven either way raises DG_ERROR_DATA_DEPENDENT. */
bool sym_branch(sym condition, const char *why);

/* Require: states what an op needs. Unless proven, it is recorded, and from then on it is a fact.
 * Raises DG_ERROR_SHAPE if the example fails it. The message, formatted only if needed, says what
 * must hold: "the inner sizes %s and %s must be equal". */
#define SYM_REQUIRE(condition, ...)                                                                \
    do {                                                                                           \
        sym required_ = (condition);                                                               \
        if (!sym_is(required_, 1))                                                                 \
            sym_require(required_, __VA_ARGS__);                                                   \
    } while (0)
__attribute__((format(printf, 2, 3))) void sym_require(sym condition, const char *why, ...);

/* For code whose requirements should all follow from earlier ones, as a gradient's do from its
 * op's. Until the innermost CATCH ends, one that the solver can neither prove nor refute on this
 * thread is an assertion: each call checks it, and no verdict waits for it. */
void sym_expect_implied(void);
bool sym_expects_implied(void);

/* Requires a condition at every value of the index symbols in it, by requiring it at the ones where
 * it could fail. Returns whether that settled it. */
bool sym_require_for_all(sym condition, const char *why);

/* Specialise: the plain value, with the equality recorded as a guard unless it is proven. */
int64_t sym_specialize(sym a, const char *why);

typedef enum sym_event_kind {
    SYM_GUARD,
    SYM_REQUIREMENT, /* On backed symbols only. */
    SYM_ASSERTION, /* On an unbacked symbol, in a nested environment, or expected to be implied. */
} sym_event_kind;

/* A condition that tracing relied on. It may be simplified under the events before it. */
typedef struct sym_event {
    sym_event_kind kind;
    sym condition;
    const char *where;
    const char *why;
} sym_event;

typedef VEC(sym_event) sym_event_vec;

/* In the order in which they were recorded. */
const sym_event_vec *sym_events(const sym_env *env);

/* Whether the trace was stopped by the last event, a requirement that the example fails. */
bool sym_example_failed(const sym_env *env);

/* The least upper bound of `a` under the facts where the solver finds it, else a looser one. */
int64_t sym_upper_bound(sym a);

/* The same for the sum of any number of sizes, which is never built. INT64_MAX is no bound. */
int64_t sym_upper_bound_of_sum(const sym *sizes, int count);

#endif
