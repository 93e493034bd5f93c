/* Maximises or minimises an expression over an index, by evaluating it at the first or last
 * value. */
#include "symbolic/internal.h"

/* Larger expressions are skipped: shared subexpressions would make the walk exponential. */
#define MAX_WEIGHT 2000

/* A trend: the directions in which a value may move as the index grows. 0 means constant. */
enum {
    RISES = 1,
    FALLS = 2,
    VARIES = RISES | FALLS,
};

static int trend_of(sym a, const sym_symbol *index);

static int times_sign(int trend, sym_range factor)
{
    int flipped = (trend & RISES ? FALLS : 0) | (trend & FALLS ? RISES : 0);
    return (factor.max > 0 ? trend : 0) | (factor.min < 0 ? flipped : 0);
}

static int trend_of_atom(const sym_atom *atom, const sym_symbol *index)
{
    if (!sym_uses(sym_from_atom(atom), index))
        return 0;
    switch (atom->kind) {
    case SYM_SYMBOL:
        return RISES;
    case SYM_DIV:
        if (sym_uses(atom->b, index))
            return VARIES;
        return times_sign(trend_of(atom->a, index), sym_range_of(atom->b));
    case SYM_MOD:
    case SYM_EQ:
    case SYM_NE:
        return VARIES;
    default:
        return trend_of(atom->a, index) | trend_of(atom->b, index);
    }
}

static int trend_of(sym a, const sym_symbol *index)
{
    int trend = 0;
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        for (int f = 0; f < term->factor_count; f++) {
            sym others = sym_const(term->coefficient);
            for (int g = 0; g < term->factor_count; g++)
                others = g == f ? others : sym_mul(others, sym_from_atom(term->factors[g]));
            trend |= times_sign(trend_of_atom(term->factors[f], index), sym_range_of(others));
        }
    }
    return trend;
}

bool sym_extreme_over(sym a, const sym_symbol *index, bool greatest, sym *out)
{
    int trend = sym_weight(a) <= MAX_WEIGHT ? trend_of(a, index) : VARIES;
    sym coefficient;
    sym rest;
    if (trend == VARIES && !sym_split_linear(a, index, &coefficient, &rest))
        return false;
    sym first = sym_substitute(a, index, sym_const(0));
    sym last = sym_substitute(a, index, sym_offset(index->extent, -1));
    if (trend == VARIES)
        *out = (greatest ? sym_max : sym_min)(first, last);
    else
        *out = (trend == RISES) == greatest ? last : first;
    return true;
}
