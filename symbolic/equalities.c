#include "symbolic/equalities.h"

#include "symbolic/internal.h"

/* Resolves a symbol through a map of definitions, which may refer to other defined symbols. */
static sym defined_value(const sym_symbol *symbol, void *definitions)
{
    sym *definition = map_get_pointer(definitions, symbol);
    if (!definition)
        return symbol->self;
    *definition = sym_map(*definition, defined_value, definitions);
    return *definition;
}

static bool is_linear_in_two(sym a)
{
    bool is_linear = a.expr && a.expr->term_count <= 2;
    for (int t = 0; is_linear && t < a.expr->term_count; t++)
        is_linear = a.expr->terms[t].factor_count == 1 && a.expr->terms[t].factors[0]->symbol;
    return is_linear;
}

/* If the condition defines a symbol, records the definition and returns the symbol. Else NULL. */
static const sym_symbol *define_by(sym condition, map *definitions)
{
    const sym_atom *atom = sym_as_atom(condition);
    if (!atom || atom->kind != SYM_EQ || !is_linear_in_two(atom->a))
        return NULL;
    sym difference = sym_map(atom->a, defined_value, definitions);
    for (int t = difference.expr ? difference.expr->term_count - 1 : -1; t >= 0; t--) {
        const sym_term *term = &difference.expr->terms[t];
        if (term->coefficient != 1 && term->coefficient != -1)
            continue;
        const sym_symbol *symbol = term->factors[0]->symbol;
        sym value = sym_sub(symbol->self, sym_scale(difference, term->coefficient));
        *map_at_pointer(scratch(), definitions, symbol) = ARENA_COPY(scratch(), sym, &value, 1);
        return symbol;
    }
    return NULL;
}

bool reduce_by_equalities(sym condition, reduction *out)
{
    arena *owner = scratch();
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    *out = (reduction){0};
    map definitions = {0};
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    for (int i = 0; i < parts.count; i++) {
        const sym_symbol *symbol = define_by(parts.items[i], &definitions);
        if (symbol) {
            VEC_PUSH(owner, &out->removed, symbol);
            parts.items[i] = sym_const(1);
        }
    }
    if (out->removed.count == 0)
        return false;
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = sym_map(parts.items[i], defined_value, &definitions);
    for (int i = 0; i < out->removed.count; i++) {
        sym value = defined_value(out->removed.items[i], &definitions);
        sym_range range = state_of_symbol(out->removed.items[i])->range;
        VEC_PUSH(owner, &out->values, value);
        VEC_PUSH(scratch(), &parts, sym_ge(value, sym_const(range.min)));
        VEC_PUSH(scratch(), &parts, sym_le(value, sym_const(range.max)));
    }
    out->condition = sym_all(parts.items, parts.count);
    return true;
}
