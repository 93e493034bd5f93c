#include "symbolic/eliminate.h"

#include "symbolic/internal.h"

/* Larger expressions are skipped: shared subexpressions would make the walks exponential. */
#define MAX_WEIGHT 2000
/* A symbol with at most this many values, such as a flag, is enumerated. */
#define MAX_ENUMERATED_VALUES 4
#define MAX_SPLITS 2

typedef struct quantified_symbol {
    const sym_symbol *symbol;
    interval values;
} quantified_symbol;

static interval bound_polynomial(sym a, const quantified_symbol *over);
static sym quantify(sym condition, const quantified_symbol *over, bool for_all);

static interval bound_atom(const sym_atom *atom, const quantified_symbol *over)
{
    sym self = sym_from_atom(atom);
    if (!sym_uses(self, over->symbol))
        return interval_at(self);
    if (atom->symbol)
        return over->values;
    if (is_logical(atom->kind))
        return (interval){quantify(self, over, true), quantify(self, over, false)};
    static interval (*const operations[])(interval, interval) = {[SYM_DIV] = interval_div,
                                                                 [SYM_MOD] = interval_mod,
                                                                 [SYM_MIN] = interval_min,
                                                                 [SYM_MAX] = interval_max};
    return operations[atom->kind](bound_polynomial(atom->a, over), bound_polynomial(atom->b, over));
}

static interval bound_polynomial(sym a, const quantified_symbol *over)
{
    if (!sym_uses(a, over->symbol))
        return interval_at(a);
    if (sym_weight(a) > MAX_WEIGHT)
        return interval_all();
    sym coefficient;
    sym rest;
    if (sym_split_linear(a, over->symbol, &coefficient, &rest))
        return interval_add(interval_at(rest),
                            interval_mul(over->values, interval_at(coefficient)));
    interval sum = interval_at(sym_const(constant_part(a)));
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        interval product = interval_at(sym_const(term->coefficient));
        for (int f = 0; f < term->factor_count; f++)
            product = interval_mul(product, bound_atom(term->factors[f], over));
        sum = interval_add(sum, product);
    }
    return sum;
}

interval interval_over(interval a, const sym_symbol *symbol, interval values)
{
    quantified_symbol over = {symbol, values};
    return (interval){bound_polynomial(a.min, &over).min, bound_polynomial(a.max, &over).max};
}

/* With `for_all`, a sufficient condition for `condition` to hold at every value of the symbol.
 * Otherwise a necessary condition for it to hold at some value. */
static sym quantify(sym condition, const quantified_symbol *over, bool for_all)
{
    if (!sym_uses(condition, over->symbol))
        return condition;
    const sym_atom *atom = sym_as_atom(condition);
    if (!atom || sym_weight(condition) > MAX_WEIGHT)
        return sym_const(!for_all);
    if (atom->kind == SYM_AND || atom->kind == SYM_OR) {
        sym first = quantify(atom->a, over, for_all);
        return (atom->kind == SYM_AND ? sym_and : sym_or)(first, quantify(atom->b, over, for_all));
    }
    interval a = bound_polynomial(atom->a, over);
    interval zero = interval_at(sym_const(0));
    sym all_negative = interval_at_most(a, interval_at(sym_const(-1)));
    if (atom->kind == SYM_GE)
        return for_all ? interval_at_most(zero, a) : sym_not(all_negative);
    sym all_zero = sym_and(interval_at_most(zero, a), interval_at_most(a, zero));
    sym none_zero = sym_or(all_negative, interval_at_most(interval_at(sym_const(1)), a));
    if (atom->kind == SYM_EQ)
        return for_all ? all_zero : sym_not(none_zero);
    return for_all ? none_zero : sym_not(all_zero);
}

/* The number of values if they are few and known, else 0. */
static int few_values(interval values)
{
    if (interval_is_point(values))
        return 1;
    bool is_fixed = !values.min.expr && !values.max.expr && interval_is_finite(values);
    double count = (double)values.max.value - (double)values.min.value + 1;
    return is_fixed && count >= 1 && count <= MAX_ENUMERATED_VALUES &&
                   values.min.value < INT32_MAX && values.min.value > INT32_MIN
               ? (int)count
               : 0;
}

sym sym_for_all(sym condition, const sym_symbol *symbol, interval values)
{
    int count = few_values(values);
    if (count == 0)
        return quantify(condition, &(quantified_symbol){symbol, values}, true);
    sym all = sym_const(1);
    for (int i = 0; i < count; i++)
        all = sym_and(all, sym_substitute(condition, symbol, sym_offset(values.min, i)));
    return all;
}

/* The bounds that a linear comparison, such as 2 * u >= n, puts on the symbol. */
static interval implied_bounds(sym condition, const sym_symbol *symbol)
{
    const sym_atom *atom = sym_as_atom(condition);
    sym coefficient;
    sym rest;
    if (!atom || (atom->kind != SYM_GE && atom->kind != SYM_EQ) ||
        !sym_split_linear(atom->a, symbol, &coefficient, &rest) || coefficient.expr)
        return interval_all();
    bool rises = coefficient.value > 0;
    sym dividend = rises ? sym_neg(rest) : rest;
    sym divisor = rises ? coefficient : sym_neg(coefficient);
    interval out = interval_all();
    if (rises || atom->kind == SYM_EQ)
        out.min = sym_ceil_div(dividend, divisor);
    if (!rises || atom->kind == SYM_EQ)
        out.max = sym_div(dividend, divisor);
    return out;
}

static sym holds_at_one_of(const sym_vec *conditions, const sym_symbol *symbol, sym first,
                           int count)
{
    sym any = sym_const(0);
    for (int i = 0; i < count; i++) {
        sym all = sym_const(1);
        for (int k = 0; k < conditions->count; k++)
            all = sym_and(all, sym_substitute(conditions->items[k], symbol, sym_offset(first, i)));
        any = sym_or(any, all);
    }
    return any;
}

void sym_exists(sym_vec *conditions, const sym_symbol *symbol, interval values)
{
    sym_vec kept = {0};
    sym_vec with_symbol = {0};
    for (int i = 0; i < conditions->count; i++) {
        sym condition = conditions->items[i];
        sym_conjuncts(scratch(), condition, sym_uses(condition, symbol) ? &with_symbol : &kept);
    }
    int count = few_values(values);
    if (count > 0) {
        VEC_PUSH(scratch(), &kept, holds_at_one_of(&with_symbol, symbol, values.min, count));
    } else {
        /* Fourier-Motzkin elimination: each lower bound must be at most each upper bound. */
        for (int i = 0; i < with_symbol.count; i++) {
            interval limits = sym_uses(with_symbol.items[i], symbol)
                                  ? implied_bounds(with_symbol.items[i], symbol)
                                  : interval_all();
            VEC_PUSH(scratch(), &kept, sym_le(limits.min, limits.max));
            VEC_PUSH(scratch(), &kept, sym_le(limits.min, values.max));
            VEC_PUSH(scratch(), &kept, sym_le(values.min, limits.max));
            values = interval_meet(values, limits);
        }
        for (int i = 0; i < with_symbol.count; i++)
            VEC_PUSH(scratch(), &kept,
                     quantify(with_symbol.items[i], &(quantified_symbol){symbol, values}, false));
    }
    *conditions = kept;
}

/* A condition among the polynomial's factors, or NULL. */
static const sym_atom *indicator_in(sym a)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            if (is_logical(a.expr->terms[t].factors[f]->kind))
                return a.expr->terms[t].factors[f];
        }
    }
    return NULL;
}

sym sym_assuming(sym a, const sym_atom *condition, bool holds)
{
    sym opposite = sym_not(sym_from_atom(condition));
    sym sum = sym_const(constant_part(a));
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        sym product = sym_const(term->coefficient);
        for (int f = 0; f < term->factor_count; f++) {
            sym factor = sym_from_atom(term->factors[f]);
            if (term->factors[f] == condition)
                factor = sym_const(holds);
            else if (sym_same(factor, opposite))
                factor = sym_const(!holds);
            product = sym_mul(product, factor);
        }
        sum = sym_add(sum, product);
    }
    return sum;
}

static sym by_cases(sym condition, int splits)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (atom && (atom->kind == SYM_AND || atom->kind == SYM_OR)) {
        sym first = by_cases(atom->a, splits);
        return (atom->kind == SYM_AND ? sym_and : sym_or)(first, by_cases(atom->b, splits));
    }
    const sym_atom *indicator = atom && splits > 0 ? indicator_in(atom->a) : NULL;
    if (!indicator)
        return condition;
    sym (*compare)(sym, sym) = atom->kind == SYM_GE   ? sym_ge
                               : atom->kind == SYM_EQ ? sym_eq
                                                      : sym_ne;
    sym yes = by_cases(compare(sym_assuming(atom->a, indicator, true), sym_const(0)), splits - 1);
    sym no = by_cases(compare(sym_assuming(atom->a, indicator, false), sym_const(0)), splits - 1);
    sym holds = sym_from_atom(indicator);
    return sym_and(sym_implies(holds, yes), sym_or(holds, no));
}

sym sym_by_cases(sym condition)
{
    return sym_weight(condition) <= MAX_WEIGHT ? by_cases(condition, MAX_SPLITS) : condition;
}
