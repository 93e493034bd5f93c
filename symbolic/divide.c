/* Floor division and remainder, with the cancellations that need no solver. */
#include "symbolic/internal.h"

typedef struct division {
    sym quotient;
    sym remainder;
} division;

static division divide(sym a, sym b, bool positive);

static bool is_below(sym a, sym limit)
{
    return is_never_negative(a) && is_never_negative(sym_offset(sym_sub(limit, a), -1));
}

/* If a == g * high + low, where 0 <= low < g and g divides b, only `high` needs dividing. This
 * recovers the individual indices from a flattened index. */
static bool divide_by_common_factor(sym a, sym b, division *out)
{
    if (b.expr && (b.expr->term_count > 1 || b.expr->constant != 0))
        return false;
    sym_term divisor = b.expr ? b.expr->terms[0] : (sym_term){b.value, 0, NULL};
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_atom *factors[MAX_DEGREE];
        sym_term common = term_gcd(&a.expr->terms[t], &divisor, factors);
        sym factor = term_value(a.expr->env, &common);
        if (sym_is(factor, 1) || sym_range_of(factor).min < 0)
            continue;
        sym high;
        sym low;
        divide_polynomial(a, factor, &high, &low);
        if (!sym_is(low, 0) && !is_below(low, factor))
            continue;
        sym smaller;
        sym no_remainder;
        divide_polynomial(b, factor, &smaller, &no_remainder);
        division inner = divide(high, smaller, true);
        *out = (division){inner.quotient, sym_add(sym_mul(inner.remainder, factor), low)};
        return true;
    }
    return false;
}

/* The atom x, if `a` is x + a constant and x is of this kind with a positive constant divisor. */
static const sym_atom *nested_division(sym a, sym_kind kind)
{
    const sym_atom *atom = sym_as_atom(sym_offset(a, -a.expr->constant));
    return atom && atom->kind == kind && !atom->b.expr && atom->b.value > 0 ? atom : NULL;
}

/* Rewrites (max(x // c + j, m) + k) // b as max((x // c + j + k) // b, (m + k) // b), so that the
 * two divisions merge. Likewise for a minimum. */
static bool divide_inside_clamp(sym a, sym divisor, sym *quotient)
{
    const int64_t safe_magnitude = (int64_t)1 << 30;
    int64_t shift = a.expr->constant;
    const sym_atom *clamp = sym_as_atom(sym_offset(a, -shift));
    if (!clamp || (clamp->kind != SYM_MIN && clamp->kind != SYM_MAX) || clamp->b.expr ||
        shift > safe_magnitude || clamp->b.value > safe_magnitude ||
        constant_part(clamp->a) > safe_magnitude || constant_part(clamp->a) < -safe_magnitude ||
        !nested_division(clamp->a, SYM_DIV))
        return false;
    sym inside = sym_div(sym_offset(clamp->a, shift), divisor);
    sym limit = sym_div(sym_offset(clamp->b, shift), divisor);
    *quotient = (clamp->kind == SYM_MIN ? sym_min : sym_max)(inside, limit);
    return true;
}

/* The constant term of `a` must be in [0, b). */
static division divide_by_constant(sym a, int64_t b)
{
    const int64_t safe_magnitude = (int64_t)1 << 30;
    sym divisor = sym_const(b);
    division result = {make_atom(SYM_DIV, a, divisor), make_atom(SYM_MOD, a, divisor)};
    if (sym_is_const(result.quotient))
        result.remainder = sym_sub(a, sym_scale(result.quotient, b));

    const sym_atom *inner = nested_division(a, SYM_DIV);
    if (inner && result.quotient.expr && inner->b.value < safe_magnitude && b < safe_magnitude) {
        sym shifted = sym_offset(inner->a, a.expr->constant * inner->b.value);
        result.quotient = sym_div(shifted, sym_scale(inner->b, b));
    }
    sym flat;
    if (!inner && result.quotient.expr &&
        (divide_inside_clamp(a, divisor, &flat) || flatten_quotient(a, b, &flat)))
        result.quotient = flat;
    inner = nested_division(a, SYM_MOD);
    if (inner && result.quotient.expr && inner->b.value % b == 0)
        result.remainder = sym_mod(sym_offset(inner->a, a.expr->constant), divisor);

    congruence residue_class = congruence_of(a);
    if (residue_class.modulus % b == 0)
        result.remainder = sym_const(int_floor_mod(residue_class.residue, b));
    return result;
}

/* Divides what long division left over, so `a` contains no multiple of `b`. */
static division divide_rest(sym a, sym b, bool positive)
{
    if (sym_is(a, 0) || is_below(a, b))
        return (division){sym_const(0), a};
    division result;
    if (positive && a.expr && divide_by_common_factor(a, b, &result))
        return result;
    if (a.expr && !b.expr)
        return divide_by_constant(a, b.value);
    return (division){make_atom(SYM_DIV, a, b), make_atom(SYM_MOD, a, b)};
}

/* `positive` says that `b` may be assumed positive; see sym_div_positive. */
static division divide(sym a, sym b, bool positive)
{
    if (sym_is(b, 0))
        return (division){b, a};
    if (sym_is(b, -1))
        return (division){sym_neg(a), sym_const(0)};
    if (!a.expr && !b.expr)
        return (division){sym_const(int_floor_div(a.value, b.value)),
                          sym_const(int_floor_mod(a.value, b.value))};
    if (!b.expr && b.value < 0) {
        division flipped = divide(sym_neg(a), sym_neg(b), true);
        return (division){flipped.quotient, sym_neg(flipped.remainder)};
    }
    positive = positive || sym_range_of(b).min > 0;
    sym whole;
    sym rest;
    divide_polynomial(a, b, &whole, &rest);
    /* Long division by a sum can make the expression larger: a // (a + b) is best left alone. */
    if (b.expr && sym_weight(rest) >= sym_weight(a) && !is_below(rest, b)) {
        whole = sym_const(0);
        rest = a;
    }
    if (!positive)
        whole = sym_mul(whole, sym_ne(b, sym_const(0)));
    division result = divide_rest(rest, b, positive);
    result.quotient = sym_add(whole, result.quotient);
    return result;
}

sym sym_div(sym a, sym b)
{
    return divide(a, b, false).quotient;
}

sym sym_mod(sym a, sym b)
{
    return sym_is(b, -1) ? sym_const(0) : divide(a, b, false).remainder;
}

sym sym_div_positive(sym a, sym b)
{
    return divide(a, b, true).quotient;
}

sym sym_mod_positive(sym a, sym b)
{
    return divide(a, b, true).remainder;
}

sym sym_ceil_div(sym a, sym b)
{
    return sym_div_positive(sym_add(a, sym_offset(b, -1)), b);
}
