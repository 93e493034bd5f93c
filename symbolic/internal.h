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

typedef VEC(const sym_atom *) atom_vec;

/* An `or` of equalities of one symbol with numbers, which is how a list of sizes is declared. */
typedef struct size_list {
    const sym_atom *variable; /* NULL if the atom is no such list. */
    sym_range hull;
} size_list;

typedef struct atom_state {
    sym_atom atom;
    sym self;
    uint64_t visit; /* The walk that `memo` belongs to. Without it, shared atoms cost 2^depth. */
    sym memo;
    uint64_t rebuilt_in; /* The same for rebuilding, whose constructors start walks of their own. */
    sym rebuilt;
    size_list list;
    atom_vec users; /* Those that have it as a factor of an operand. */
    sym negation;   /* Of an `and` or `or`, under the ranges of the epoch `negated_in`. */
    uint64_t negated_in;
} atom_state;

#define WITNESS_COUNT 3

/* Values of the backed symbols that satisfy every fact about them, unless it is lost. */
typedef struct witness {
    VEC(int64_t) values; /* By symbol id. */
    bool is_lost;
} witness;

struct sym_env {
    arena *arena;
    VEC(symbol_state *) symbols;
    atom_vec atoms;
    VEC(sym_range) ranges; /* By atom id, like the next. */
    VEC(sym_range) box;    /* Room for other ranges; see box_over. */
    uint64_t epoch;        /* From 1. It advances with any symbol's range, steps or replacement. */
    map interned_atoms;
    map interned_exprs;
    map extrema;
    map symbols_by_name;
    map lent_indices;            /* By the one before, its extent and its name. */
    const sym_symbol *last_lent; /* NULL once they have been returned. */
    uint64_t visits;
    int unbacked_count;

    sym_vec facts;
    witness witnesses[WITNESS_COUNT];
    map verdicts;
    map broadcasts; /* By result. */
    map solutions;
    map premises_seen; /* By premise and epoch, like the next. */
    map premises;
    VEC(int64_t) point; /* See spare_point. */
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

/* With no more symbols than this, a search is quicker than rewriting or propagating. */
#define FEW_SYMBOLS 3

/* bisect.c */

/* As bisect_narrow, for one side of a box that is in use. The atoms are the condition's. */
void bisect_narrow_side(sym condition, atom_vec atoms, sym_range *box, sym_range *side);

/* env.c */

/* Room for a value of each symbol, by id. An environment has one, and its contents do not last. */
int64_t *spare_point(sym_env *env);

symbol_state *add_symbol(sym_env *env, sym_role role, const char *name, sym_range range);

/* groups.c */

void sort_places(int_vec *places);

/* polynomial.c */

/* The atom as it is, or its value where its range is one point. */
sym make_atom(sym_kind kind, sym a, sym b);
sym make_symbol_atom(sym_env *env, const sym_symbol *symbol);
sym term_value(sym_env *env, const sym_term *term);

/* The sum of terms in any order, which it sorts in place. */
sym sum_of_terms(sym_env *env, sym_term *terms, int count, int64_t constant);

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

size_list size_list_of(const sym_atom *atom);

/* For an atom that is a list of sizes. */
bool lists_any_within(const sym_atom *list, sym_range side);

/* Ranges by atom id that the caller may change, of which only those of `atoms` are set. An
 * environment has one such box, so nothing may build an expression or search while it is in use. */
sym_range *box_over(const atom_vec *atoms);

/* Works out the ranges of atoms from those of their symbols. Operands come first, and those of a
 * list of sizes are not needed. */
void box_propagate(sym_range *box, const atom_vec *atoms);

congruence congruence_of(sym a);

/* Whether it is small enough to multiply by another such with no coefficient overflowing. */
bool is_modest(sym a);

/* True only if `a` is never negative, judged by intervals and by the atoms' symbolic bounds. */
bool is_never_negative(sym a);

/* one_symbol.c */

/* For `a` in a single symbol, `a >= 0` or `a == 0` as one comparison of that symbol with a number.
 * False if it is none, or intervals cannot show it. */
bool solve_nonnegative(sym a, sym *out);
bool solve_zero(sym a, sym *out);

/* For `a` in a single symbol that has special cases only at small sizes, `a // divisor` as a plain
 * quotient with a floor under it. False if it is not of that form. */
bool flatten_quotient(sym a, int64_t divisor, sym *out);

/* witness.c */

/* Moves the witnesses to where a new fact holds too. */
void witnesses_learn(sym fact, const sym_symbol_vec *symbols);

/* True only if the condition is false at some sizes that satisfy the facts. */
bool witnesses_refute(sym condition);

/* walk.c */

/* As sym_evaluate, where one symbol has a value. False also if `a` has another. */
bool evaluate_at(sym a, const sym_symbol *symbol, int64_t value, int64_t *out);

/* Whether the walk has yet to visit the atom, which it now has. */
static inline bool first_visit(const sym_atom *atom, uint64_t walk)
{
    atom_state *state = state_of_atom(atom);
    bool first = state->visit != walk;
    state->visit = walk;
    return first;
}

/* As the next, but a list of sizes stands for all the atoms in it except its symbol. */
atom_vec collect_outer_atoms(arena *owner, const sym *expressions, int count);

/* The distinct atoms in the expressions, operands first. */
atom_vec collect_atoms(arena *owner, const sym *expressions, int count);

#endif
