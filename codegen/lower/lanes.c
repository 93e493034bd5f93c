#include "codegen/lower/lanes.h"

#include "base/error.h"

static const lane_pattern uniform = {.is_linear = true};
static const lane_pattern irregular = {.is_linear = false};
static const lane_pattern aligned = {true, {NULL, 1}, true};

bool lower_atom_uses_index(lowering *lower, const sym_atom *atom)
{
    static bool answers[] = {false, true};
    if (atom->symbol)
        return atom->symbol->role == SYM_INDEX;
    void **known = map_at_pointer(lower->arena, &lower->indexed_atoms, atom);
    if (!*known)
        *known = &answers[lower_uses_index(lower, atom->a) || lower_uses_index(lower, atom->b)];
    return *(const bool *)*known;
}

bool lower_uses_index(lowering *lower, sym a)
{
    for (int t = 0; a.expr && t < a.expr->term_count; t++)
        for (int f = 0; f < a.expr->terms[t].factor_count; f++)
            if (lower_atom_uses_index(lower, a.expr->terms[t].factors[f]))
                return true;
    return false;
}

loop_value *lower_bound_value(const lowering *lower, const sym_symbol *symbol)
{
    loop_value *value = map_get_pointer(&lower->indices, symbol);
    ENSURE(value);
    return value;
}

sym term_without(const sym_term *term, int left_out)
{
    sym product = sym_const(term->coefficient);
    for (int f = 0; f < term->factor_count; f++)
        if (f != left_out)
            product = sym_mul(product, sym_from_atom(term->factors[f]));
    return product;
}

lane_pattern lane_pattern_of_atom(lowering *lower, const sym_atom *atom)
{
    if (lower->lanes == 1 || !lower_atom_uses_index(lower, atom))
        return uniform;
    if (atom->symbol && atom->symbol == lower->lane_symbol)
        return aligned;
    if (atom->symbol)
        return lower_bound_value(lower, atom->symbol)->lanes == 1 ? uniform : irregular;
    lane_pattern a = lane_pattern_of(lower, atom->a);
    if (lane_pattern_is_uniform(a) && lane_pattern_is_uniform(lane_pattern_of(lower, atom->b)))
        return uniform;
    /* Aligned lanes never straddle a multiple of their number. */
    if (atom->kind == SYM_GE &&
        (a.is_aligned || lane_pattern_of(lower, sym_offset(sym_neg(atom->a), -1)).is_aligned))
        return uniform;
    if ((atom->kind == SYM_DIV || atom->kind == SYM_MOD) && a.is_aligned &&
        sym_known_divisor(atom->b) % lower->lanes == 0)
        return atom->kind == SYM_DIV ? uniform : aligned;
    return irregular;
}

lane_pattern lane_pattern_of_term(lowering *lower, const sym_term *term)
{
    lane_pattern result = uniform;
    for (int f = 0; f < term->factor_count; f++) {
        lane_pattern factor = lane_pattern_of_atom(lower, term->factors[f]);
        if (lane_pattern_is_uniform(factor))
            continue;
        if (!factor.is_linear || !lane_pattern_is_uniform(result))
            return irregular;
        result.stride = term_without(term, f);
        result.is_aligned = sym_is(result.stride, 1);
    }
    return result;
}

lane_pattern lane_pattern_of(lowering *lower, sym a)
{
    if (!a.expr || lower->lanes == 1)
        return uniform;
    lane_pattern sum = {.is_linear = true, .is_aligned = a.expr->constant % lower->lanes == 0};
    for (int t = 0; t < a.expr->term_count; t++) {
        lane_pattern term = lane_pattern_of_term(lower, &a.expr->terms[t]);
        if (!term.is_linear)
            return irregular;
        sum.stride = sym_add(sum.stride, term.stride);
        sum.is_aligned &= term.is_aligned || a.expr->terms[t].coefficient % lower->lanes == 0;
    }
    sum.is_aligned &= sym_is(sum.stride, 1);
    return sum;
}
