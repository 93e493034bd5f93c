/* Chooses the subexpressions that are printed once, under a name. Shared operands would otherwise
 * make the text exponentially longer than the expression. */
#ifndef DIMGUARD_SYMBOLIC_PARTS_H
#define DIMGUARD_SYMBOLIC_PARTS_H

#include "symbolic/internal.h"

typedef struct named_parts {
    sym_vec parts; /* Each uses only those before it. Empty unless the expression is long. */
    map names;     /* By sym_expr. */
    /* Named parts are evaluated first, so no short-circuiting `and` or `or` protects them from
     * dividing by 0 in Python. If this is set, each such division is printed with its own test. */
    bool guards_divisions;
} named_parts;

/* In the scratch arena. */
named_parts name_parts(sym a);

static inline bool may_divide_by_zero(const sym_atom *atom)
{
    sym_range divisor = sym_range_of(atom->b);
    return (atom->kind == SYM_DIV || atom->kind == SYM_MOD) && divisor.min <= 0 && divisor.max >= 0;
}

/* The operand as an atom, if it is the same associative operation as its user. Otherwise NULL. An
 * example is the inner maximum of max(max(a, b), c). */
static inline const sym_atom *continued_list(const sym_atom *user, sym operand)
{
    const sym_atom *atom = sym_as_atom(operand);
    bool is_list = user->kind == SYM_MIN || user->kind == SYM_MAX || user->kind >= SYM_AND;
    return is_list && atom && atom->kind == user->kind ? atom : NULL;
}

#endif
