/* Declarations private to symbolic/. */
#ifndef DIMGUARD_SYMBOLIC_INTERNAL_H
#define DIMGUARD_SYMBOLIC_INTERNAL_H

#include "base/error.h"
#include "base/integer.h"
#include "base/map.h"
#include "symbolic/env.h"
#include "symbolic/moving_point.h"

/* value % modulus == residue. A modulus of 0 means that the value is the residue. */
typedef struct congruence {
    int64_t modulus;
    int64_t residue;
} congruence;

typedef struct symbol_state {
    sym_symbol symbol;
    sym_range range;
    congruence residue_class;
    int64_t example;
    bool is_strict;
    bool is_replaced; /* An equality fact defines it as `replacement`; see sym_simplify. */
    sym replacement;
    int_vec facts;      /* Indices of the facts that mention this symbol. */
    uint64_t linked_in; /* The id of the latest linked_facts traversal that reached it. */
} symbol_state;

typedef VEC(const sym_atom *) atom_vec;

/* An `or` of equalities of one symbol with numbers, which is how a list of sizes is declared. */
typedef struct size_list {
    const sym_atom *variable; /* The symbol. NULL if the atom is not such a list. */
    sym_range hull;           /* From the smallest listed size to the largest. */
} size_list;

typedef struct atom_state {
    sym_atom atom;
    sym self;
    /* The id of the latest traversal to visit this atom, and the result that it stored. Without
     * these, shared atoms would cost 2^depth. */
    uint64_t visit;
    sym memo;
    /* As `visit`, for `rebuilt`. Rebuilding calls constructors, which start traversals of their
     * own. */
    uint64_t rebuilt_in;
    sym rebuilt;
    size_list list;
    atom_vec users; /* The atoms that have this one as a factor of an operand. */
    sym negation;   /* Cached negation of an `and` or `or`, valid in the epoch `negated_in`. */
    uint64_t negated_in;
} atom_state;

#define WITNESS_COUNT 3

/* Values of the backed symbols that satisfy every fact about them. Invalid once `is_lost`. */
typedef struct witness {
    moving_point point;
    bool is_lost;
} witness;

struct sym_env {
    arena *arena;
    VEC(symbol_state *) symbols;
    atom_vec atoms;
    VEC(sym_range) ranges; /* By atom id. */
    VEC(sym_range) box;    /* Temporary ranges by atom id; see box_over. */
    /* Starts at 1, and advances when a symbol's range, congruence or replacement changes. */
    uint64_t epoch;
    map interned_atoms;
    map interned_exprs;
    map extrema; /* Memoises sym_min and sym_max. */
    map symbols_by_name;
    map borrowed_indices; /* Keyed by the previously borrowed index, the extent and the name. */
    const sym_symbol *last_borrowed; /* NULL after sym_return_indices. */
    uint64_t visits; /* The latest traversal id. Each traversal increments it to get its own. */
    int unbacked_count;

    sym_vec facts;
    VEC(uint64_t) facts_linked_in; /* By fact, as a symbol's `linked_in`. */
    moving_point example;
    witness witnesses[WITNESS_COUNT];
    map proofs;        /* Memoises sym_prove, by condition. */
    map broadcasts;    /* From a broadcast size to the sizes that it came from. */
    map absorbed;      /* From a minimum or maximum to the sizes that cannot change it. */
    map symbol_lists;  /* From a long expression to its symbols. */
    map solutions;     /* Memoises the solver, by independent group of conjuncts. */
    map premises_seen; /* For entails.c. This and `premises` are keyed by premise and epoch. */
    map premises;
    VEC(int64_t) point; /* See scratch_point. */
    sym_predicate_vec predicates;
    bool example_failed;

    bool is_nested;
    bool example_violates_facts; /* The example fails an assertion, so it may violate the facts. */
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

/* As bisect_narrow, for `side`, one symbol's range in a box that is already in use. `atoms` are the
 * condition's. */
void bisect_narrow_side(sym condition, atom_vec atoms, sym_range *box, sym_range *side);

/* env.c */

/* Temporary storage for one value per symbol, by id. All callers in an environment share it. */
int64_t *scratch_point(sym_env *env);

symbol_state *add_symbol(sym_env *env, sym_role role, const char *name, sym_range range);

/* groups.c */

void sort_indices(int_vec *indices);

/* polynomial.c */

/* Interns the atom without simplifying it. Returns a constant if its range is a single value. */
sym make_atom(sym_kind kind, sym a, sym b);
sym make_symbol_atom(sym_env *env, const sym_symbol *symbol);
sym term_value(sym_env *env, const sym_term *term);

/* The sum of the terms, which may be in any order and are sorted in place. */
sym sum_of_terms(sym_env *env, sym_term *terms, int count, int64_t constant);

/* Divides each coefficient, which must be a multiple of the divisor. The constant is rounded
 * down. */
sym divide_coefficients(sym a, int64_t divisor);
int64_t coefficient_gcd(sym a);

/* Whether `a` is coefficient * atom + rest, where neither part has the atom as a factor. */
bool split_on_atom(sym a, const sym_atom *atom, sym *coefficient, sym *rest);

/* The largest term that divides both. Its factors go in `factors`, which must hold as many as
 * a's. */
sym_term term_gcd(const sym_term *a, const sym_term *b, const sym_atom **factors);

/* a == *quotient * divisor + *rest, by long division. */
void divide_polynomial(sym a, sym divisor, sym *quotient, sym *rest);

#define MAX_DEGREE 64

/* range.c */

/* `ranges` is indexed by atom id, and must have entries for the operands' atoms. */
sym_range range_of_polynomial(sym a, const sym_range *ranges);
sym_range range_of_atom(const sym_atom *atom, const sym_range *ranges);

/* Recomputes the ranges of the atoms that depend on a symbol whose range has narrowed. */
void refresh_ranges(const sym_symbol *narrowed);

size_list size_list_of(const sym_atom *atom);

/* Whether the size_list atom `list` has a value within `side`. */
bool size_list_intersects(const sym_atom *list, sym_range side);

/* The least and the greatest of those values. The range is empty if there are none. */
sym_range size_list_hull_within(const sym_atom *list, sym_range side);

/* A box: ranges by atom id, which the caller may change. Only the entries for `atoms` are set. An
 * environment has a single box, so nothing may build an expression or search while it is in use. */
sym_range *box_over(const atom_vec *atoms);

/* Computes the ranges of atoms from the ranges of their symbols. `atoms` lists operands before
 * their users, and may omit the operands of a size_list. */
void box_propagate(sym_range *box, const atom_vec *atoms);

congruence congruence_of(sym a);

/* Whether `a` is small enough that multiplying two such expressions overflows no coefficient. */
bool has_small_coefficients(sym a);

/* True only if `a` is never negative, judged by intervals and by the atoms' symbolic bounds. */
bool is_never_negative(sym a);

/* one_symbol.c */

/* For `a` in a single symbol, rewrites `a >= 0` (or `a == 0`) as one comparison of that symbol with
 * a number. False if interval arithmetic finds no such form. */
bool solve_nonnegative(sym a, sym *out);
bool solve_zero(sym a, sym *out);

/* For `a` in a single symbol, with special cases only at small sizes, rewrites `a // divisor` as
 * the maximum of a plain quotient and a lower limit. False if there is no such form. */
bool flatten_quotient(sym a, int64_t divisor, sym *out);

/* witness.c */

/* Moves each witness so that it also satisfies a new fact, or marks it lost. */
void witnesses_learn(sym fact, const sym_symbol_vec *symbols);

/* True only if the condition is false at some sizes that satisfy the facts. */
bool witnesses_refute(sym condition);

/* walk.c */

/* Steps of sym_evaluate, which read each factor's value from its `memo`. evaluate_from_memos stores
 * the atom's value in its own `memo`. Both return false on overflow. */
bool evaluate_from_memos(const sym_atom *atom, const int64_t *values);
bool sum_from_memos(sym a, int64_t *out);

/* The symbols that lie within a few levels of the top of `a`, sorted by id. */
sym_symbol_vec collect_shallow_symbols(sym a);

/* As sym_evaluate, given the value of one symbol. Also false if `a` has any other symbol. */
bool evaluate_at(sym a, const sym_symbol *symbol, int64_t value, int64_t *out);

/* Marks the atom as visited by the traversal `walk`. Returns whether this is the first visit. */
static inline bool first_visit(const sym_atom *atom, uint64_t walk)
{
    atom_state *state = state_of_atom(atom);
    bool first = state->visit != walk;
    state->visit = walk;
    return first;
}

/* As collect_atoms, but omits the atoms inside a size_list, other than its symbol. */
atom_vec collect_outer_atoms(arena *owner, const sym *expressions, int count);

/* As collect_outer_atoms, but omits each atom that has a single value in the box, and what only it
 * uses. */
atom_vec collect_undecided_atoms(sym a, const sym_range *box);

/* The distinct atoms in the expressions, operands first. */
atom_vec collect_atoms(arena *owner, const sym *expressions, int count);

#endif
