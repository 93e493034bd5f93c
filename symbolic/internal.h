/* What the files of this folder share, and nothing outside it sees. */
#ifndef DIMGUARD_SYMBOLIC_INTERNAL_H
#define DIMGUARD_SYMBOLIC_INTERNAL_H

#include "base/error.h"
#include "base/integer.h"
#include "base/map.h"
#include "symbolic/env.h"

/* value % modulus == residue. A modulus of 0 means that the value is the residue. */
typedef struct congruence {
    int64_t modulus;
    int64_t residue;
} congruence;

typedef struct symbol_state {
    sym_symbol symbol;
    sym_range range;
    congruence steps;
    int64_t example;
    bool is_replaced;
    sym replacement;
    int_vec facts; /* The places of those that name it. */
} symbol_state;

typedef struct atom_state {
    sym_atom atom;
    sym self;
    uint64_t visit; /* The walk that `memo` belongs to. Without it, shared atoms cost 2^depth. */
    sym memo;
} atom_state;

typedef VEC(const sym_atom *) atom_vec;

struct sym_env {
    arena *arena;
    VEC(symbol_state *) symbols;
    atom_vec atoms;
    VEC(sym_range) ranges; /* By atom id. */
    map interned_atoms;
    map interned_exprs;
    map symbols_by_name;
    uint64_t visits;
    int unbacked_count;

    sym_vec facts;
    map verdicts;
    sym_event_vec events;
    bool example_failed;

    bool is_nested;
    bool example_stays_out; /* It fails an assertion, so it need not satisfy the facts. */
};

static inline symbol_state *state_of_symbol(const sym_symbol *symbol)
{
    return (symbol_state *)symbol;
}

static inline atom_state *state_of_atom(const sym_atom *atom)
{
    return (atom_state *)atom;
}

static inline int64_t constant_part(sym a)
{
    return a.expr ? a.expr->constant : a.value;
}

static inline bool is_logical(sym_kind kind)
{
    return kind >= SYM_EQ;
}

static inline bool is_point(sym_range range)
{
    return range.min == range.max && range.min != INT64_MIN && range.max != INT64_MAX;
}

/* env.c */

symbol_state *add_symbol(sym_env *env, sym_role role, const char *name, sym_range range);

/* polynomial.c */

/* The atom as it is, or its value where its range is one point. */
sym make_atom(sym_kind kind, sym a, sym b);
sym make_symbol_atom(sym_env *env, const sym_symbol *symbol);
sym term_value(sym_env *env, const sym_term *term);

/* Divides each coefficient, all of which the divisor divides, and rounds the constant down. */
sym divide_coefficients(sym a, int64_t divisor);
int64_t coefficient_gcd(sym a);

/* Whether `a` is coefficient * atom + rest, with the atom a factor of no term of either. */
bool split_on_atom(sym a, const sym_atom *atom, sym *coefficient, sym *rest);

/* The largest term that divides both. Its factors are in `factors`, which has room for a's. */
sym_term term_gcd(const sym_term *a, const sym_term *b, const sym_atom **factors);

/* a == *quotient * divisor + *rest, by long division. */
void divide_polynomial(sym a, sym divisor, sym *quotient, sym *rest);

#define MAX_DEGREE 64

/* range.c */

/* `ranges` is indexed by atom id, and holds those of the operands' atoms. */
sym_range range_of_polynomial(sym a, const sym_range *ranges);
sym_range range_of_atom(const sym_atom *atom, const sym_range *ranges);

/* After a symbol's range has narrowed. */
void refresh_ranges(const sym_symbol *narrowed);

congruence congruence_of(sym a);

/* True only if `a` is never negative, judged by intervals and by the atoms' symbolic bounds. */
bool is_never_negative(sym a);

/* solve.c */

/* Removes the conditions that are linked to the subject by a chain of shared symbols, and perhaps
 * a few more. Returns their conjunction. */
sym take_related(sym_vec *conditions, sym subject);

/* walk.c */

/* As sym_evaluate, where one symbol has a value. False also if `a` has another. */
bool evaluate_at(sym a, const sym_symbol *symbol, int64_t value, int64_t *out);

/* The distinct atoms in the expressions, operands first. */
atom_vec collect_atoms(arena *owner, const sym *expressions, int count);

#endif
