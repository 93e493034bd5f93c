/* The one integer expression type, for sizes, guards, indices and buffer lengths.
 *
 * A `sym` is a plain constant or an interned canonical polynomial over atoms. Constants need no
 * environment, so the same code serves real and fake tensors. A condition is a sym that is 0 or 1.
 * Constructors simplify with the ranges that the symbols have at that moment, and raise
 * DG_ERROR_OVERFLOW where a coefficient overflows. They never ask the solver. */
#ifndef DIMGUARD_SYMBOLIC_SYM_H
#define DIMGUARD_SYMBOLIC_SYM_H

#include <dimguard/sizes.h>

#include "base/vec.h"

typedef dg_int sym;
typedef VEC(sym) sym_vec;
typedef struct sym_env sym_env;

/* Inclusive. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct sym_range {
    int64_t min;
    int64_t max;
} sym_range;

typedef enum sym_role {
    SYM_BACKED,   /* Known when a call starts: an input's size or stride, or an integer argument. */
    SYM_UNBACKED, /* Known once a kernel has computed it. */
    SYM_INDEX,    /* A loop or element index. */
} sym_role;

typedef struct sym_symbol {
    int id; /* Counts from 0 in its environment, in order of creation. */
    sym_role role;
    const char *name;
    const char *origin; /* For an unbacked symbol: the place in the model that created it. */
    sym self;
    sym extent; /* For an index: 0 <= self < extent. */

    /* Used only in a nested environment; see nested.h. */
    bool is_known_on_entry;         /* The value is known on entry to the region. */
    const struct sym_symbol *outer; /* The same symbol in the outer environment, or NULL. */
} sym_symbol;

typedef enum sym_kind {
    SYM_SYMBOL,
    SYM_DIV, /* a // b and a % b, as base/integer.h defines them. */
    SYM_MOD,
    SYM_MIN,
    SYM_MAX,
    SYM_EQ, /* a == 0 */
    SYM_NE, /* a != 0 */
    SYM_GE, /* a >= 0 */
    SYM_AND,
    SYM_OR,
} sym_kind;

/* A factor of a term: a symbol, or a non-polynomial operation on `a` and `b`. */
typedef struct sym_atom {
    int id; /* Counts from 0 in its environment; operands come before their users. */
    sym_kind kind;
    const sym_symbol *symbol;
    sym a;
    sym b; /* 0 where the kind has one operand. */
} sym_atom;

/* The coefficient times the product of the factors, of which there is at least one. */
typedef struct sym_term {
    int64_t coefficient;
    int factor_count;
    const sym_atom *const *factors;
} sym_term;

/* The constant plus the sum of the terms, of which there is at least one. */
struct dg_expr {
    sym_env *env;
    int64_t constant;
    int term_count;
    const sym_term *terms;
    int depth;
    int weight;           /* Nodes in the expression's tree, as a measure of simplicity. */
    uint64_t symbol_bits; /* A Bloom filter: bit `id % 64` is set for each symbol in it. */
    const sym_symbol *newest_unbacked;
    bool has_index;
};
typedef struct dg_expr sym_expr;

static inline sym sym_const(int64_t value)
{
    return (sym){NULL, value};
}

/* These four are syntactic, and prove nothing. `.value` is valid for a constant. */
static inline bool sym_is_const(sym a)
{
    return a.expr == NULL;
}

static inline bool sym_is(sym a, int64_t value)
{
    return a.expr == NULL && a.value == value;
}

static inline bool sym_same(sym a, sym b)
{
    return a.expr == b.expr && a.value == b.value;
}

static inline int sym_weight(sym a)
{
    return a.expr ? a.expr->weight : 0;
}

sym sym_add(sym a, sym b);
sym sym_sub(sym a, sym b);
sym sym_neg(sym a);
sym sym_mul(sym a, sym b);
sym sym_offset(sym a, int64_t amount);
sym sym_scale(sym a, int64_t factor);
sym sym_sum(const sym *addends, int count);
sym sym_product(const sym *factors, int count);
sym sym_div(sym a, sym b);
sym sym_mod(sym a, sym b);
sym sym_min(sym a, sym b);
sym sym_max(sym a, sym b);

/* For a divisor that is positive wherever the result is used, such as an extent inside its loop.
 * They cancel more: (b * s) // b is s even if b's range includes 0. */
sym sym_div_positive(sym a, sym b);
sym sym_mod_positive(sym a, sym b);
sym sym_ceil_div(sym a, sym b);

sym sym_eq(sym a, sym b);
sym sym_ne(sym a, sym b);
sym sym_lt(sym a, sym b);
sym sym_le(sym a, sym b);
sym sym_gt(sym a, sym b);
sym sym_ge(sym a, sym b);

/* An operand other than 0 is true, so sym_and(a, sym_const(1)) turns any `a` into a condition. */
sym sym_and(sym a, sym b);
sym sym_or(sym a, sym b);
sym sym_not(sym a);
sym sym_implies(sym a, sym b);
sym sym_all(const sym *conditions, int count);
sym sym_any(const sym *conditions, int count);
sym sym_select(sym condition, sym yes, sym no);

/* Whether `a` is a comparison, an `and`, an `or`, 0 or 1. */
bool sym_is_condition(sym a);

/* Sound bounds from intervals alone. */
sym_range sym_range_of(sym a);

/* A number that always divides `a`, from its coefficients and its symbols' congruences. 0 for 0. */
int64_t sym_known_divisor(sym a);

/* The atom (or symbol) if `a` consists of exactly that, else NULL. */
const sym_atom *sym_as_atom(sym a);
const sym_symbol *sym_as_symbol(sym a);

/* The same symbol in the outermost environment that has it; see nested.h. */
static inline const sym_symbol *sym_outermost(const sym_symbol *symbol)
{
    while (symbol->outer)
        symbol = symbol->outer;
    return symbol;
}

sym sym_from_atom(const sym_atom *atom);

bool sym_uses(sym a, const sym_symbol *symbol);

typedef VEC(const sym_symbol *) sym_symbol_vec;

/* Adds the symbols of `a` to the list, which stays sorted by id and free of duplicates. */
void sym_collect(arena *owner, sym a, sym_symbol_vec *symbols);

/* Appends the conjuncts of the condition, or the condition itself if it is not an `and`. */
void sym_conjuncts(arena *owner, sym condition, sym_vec *parts);

/* The condition, or-ed with "some divisor in it is 0". Python raises an error on a zero divisor, so
 * the plain condition must not be taken to imply a guard that rules one out. */
sym sym_or_zero_divisor(sym condition);

/* Builds `a` again with each symbol replaced, perhaps by one of another environment. */
sym sym_map(sym a, sym (*replace)(const sym_symbol *symbol, void *context), void *context);

/* As sym_map for each of one environment's expressions, in place. Shared parts are built once. */
void sym_map_all(sym *items, int count, sym (*replace)(const sym_symbol *symbol, void *context),
                 void *context);
sym sym_substitute(sym a, const sym_symbol *symbol, sym value);

/* Rebuilds `a` under the current ranges and equalities, and folds d * (x // d) + x % d into x. */
sym sym_simplify(sym a);

/* Whether `a` is coefficient * symbol + rest, with the symbol in neither. */
bool sym_split_linear(sym a, const sym_symbol *symbol, sym *coefficient, sym *rest);

/* The maximum (or minimum) of `a` over an index, as an expression without that index. The result is
 * meaningless where the extent is 0. False if `a` is neither monotonic nor linear in the index. */
bool sym_extreme_over(sym a, const sym_symbol *index, bool greatest, sym *out);

/* Whether intervals show that no step of evaluating `a` overflows, assuming that each unbounded
 * symbol has a magnitude of at most `unbounded`. */
bool sym_always_fits(sym a, int64_t unbounded);

/* A sufficient condition for evaluating `a` without overflow. The condition itself overflows only
 * if an operand in `a` does. Each term of a sum gets an equal share of the 64-bit range. A step
 * that only an unbounded symbol can make overflow is ignored. */
sym sym_fits(sym a);

/* A necessary condition for a step of evaluating `a` to overflow, with `unbounded` as in
 * sym_always_fits. The condition contains the terms of `a`, so it suits the solver but would
 * overflow if evaluated. */
sym sym_may_overflow(sym a, int64_t unbounded);

typedef struct sym_sides {
    sym left;
    sym right;
} sym_sides;

/* The two operands to evaluate for an atom. For a comparison they are its operand and 0, except
 * that x + c gives x and -c, and c - x gives c and x. Comparing those cannot overflow, even if x is
 * INT64_MIN. */
sym_sides sym_sides_of(const sym_atom *atom);

/* `values` is indexed by symbol id. False if the arithmetic overflows. */
bool sym_evaluate(sym a, const int64_t *values, int64_t *out);

/* `a` in Python's syntax, in the scratch arena. A long expression names its repeated or deeply
 * nested parts, as in (_1 := a + b, _1 * _1)[-1], so the length is linear in its distinct parts. */
const char *sym_text(sym a);

/* The values of the symbols in `a`, as "b=1, s=513", in the scratch arena. */
const char *sym_values_text(sym a, const int64_t *values);

/* A name as expressions spell it: in backquotes unless it is an identifier. In the scratch arena.
 */
const char *sym_quote_name(const char *name);

#endif
