/* Conditions under which evaluating an expression does not overflow 64 bits. All evaluators use one
 * order: a term is its coefficient times each factor in turn, and a sum is its constant plus each
 * term in turn. */
#include "symbolic/internal.h"

/* False on overflow. Here INT64_MIN and INT64_MAX are ordinary values, not infinities. */
static bool multiply_within(sym_range *product, sym_range factor)
{
    const int64_t left[] = {product->min, product->max};
    *product = (sym_range){INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = 0;
        if (__builtin_mul_overflow(left[corner / 2], corner % 2 ? factor.max : factor.min, &value))
            return false;
        *product = (sym_range){int_min(product->min, value), int_max(product->max, value)};
    }
    return true;
}

static bool fits_in_box(sym a, const sym_range *box)
{
    sym_range sum = {constant_part(a), constant_part(a)};
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        sym_range product = {term->coefficient, term->coefficient};
        for (int f = 0; f < term->factor_count; f++) {
            if (!multiply_within(&product, box[term->factors[f]->id]))
                return false;
        }
        if (__builtin_add_overflow(sum.min, product.min, &sum.min) ||
            __builtin_add_overflow(sum.max, product.max, &sum.max))
            return false;
    }
    return true;
}

/* The condition |term| <= limit. It divides `limit` by the factors, since multiplying could
 * overflow. */
static sym term_is_within(const sym_term *term, int64_t limit)
{
    sym left = sym_const(term->coefficient == INT64_MIN
                             ? 0
                             : limit / int_max(term->coefficient, -term->coefficient));
    for (int f = 1; f < term->factor_count; f++) {
        sym factor = sym_from_atom(term->factors[f]);
        left = sym_div(left, sym_max(sym_max(factor, sym_neg(factor)), sym_const(1)));
    }
    sym first = sym_from_atom(term->factors[0]);
    return sym_and(sym_le(first, left), sym_ge(first, sym_neg(left)));
}

/* The largest magnitude that each term may have without the sum overflowing. */
static int64_t term_limit_of(const sym_expr *sum)
{
    /* Ranges treat INT64_MAX as infinity, so stay below it. */
    int64_t used = sum->constant < 0 ? -(sum->constant + 1) : int_max(sum->constant, 1);
    return int_min(INT64_MAX - used, INT64_MAX - 1) / sum->term_count;
}

static sym sum_fits(const sym_expr *sum)
{
    int64_t limit = term_limit_of(sum);
    sym all = sym_const(1);
    for (int t = 0; t < sum->term_count; t++)
        all = sym_and(all, term_is_within(&sum->terms[t], limit));
    return all;
}

/* Replaces infinite bounds by -max and max. */
static sym_range capped(sym_range range, int64_t max)
{
    return (sym_range){range.min == INT64_MIN ? int_min(range.max, -max) : range.min,
                       range.max == INT64_MAX ? int_max(range.min, max) : range.max};
}

/* The sums in `a` that interval arithmetic cannot prove free of overflow, innermost first. */
static sym_vec unproven_sums(sym a, int64_t unbounded)
{
    sym_vec unproven = {0};
    if (!a.expr)
        return unproven;
    atom_vec atoms = collect_atoms(scratch(), &a, 1);
    sym_range *box = box_over(&atoms);
    for (int i = 0; i < atoms.count; i++)
        box[atoms.items[i]->id] = capped(box[atoms.items[i]->id], unbounded);
    box_propagate(box, &atoms);
    for (int i = 0; i <= 2 * atoms.count; i++) {
        const sym_atom *user = i < 2 * atoms.count ? atoms.items[i / 2] : NULL;
        sym sum = !user ? a : i % 2 ? user->b : user->a;
        if (!fits_in_box(sum, box))
            VEC_PUSH(scratch(), &unproven, sum);
    }
    return unproven;
}

bool sym_always_fits(sym a, int64_t unbounded)
{
    return unproven_sums(a, unbounded).count == 0;
}

sym sym_may_overflow(sym a, int64_t unbounded)
{
    sym_vec unproven = unproven_sums(a, unbounded);
    sym any = sym_const(0);
    for (int i = 0; i < unproven.count; i++) {
        const sym_expr *sum = unproven.items[i].expr;
        for (int t = 0; t < sum->term_count; t++) {
            sym term = term_value(sum->env, &sum->terms[t]);
            any = sym_or(any, sym_gt(sym_max(term, sym_neg(term)), sym_const(term_limit_of(sum))));
        }
    }
    return any;
}

sym sym_fits(sym a)
{
    sym_vec unproven = unproven_sums(a, 1);
    sym all = sym_const(1);
    for (int i = 0; i < unproven.count; i++)
        all = sym_and(all, sum_fits(unproven.items[i].expr));
    return all;
}
