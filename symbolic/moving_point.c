#include "symbolic/moving_point.h"

#include "symbolic/internal.h"

typedef struct cached_value {
    int64_t value;
    bool is_current;
    bool fits;                          /* No step of computing it overflowed. */
    VEC(struct cached_value *) readers; /* Values computed from it since it last changed. */
} cached_value;

static void invalidate(cached_value *stale)
{
    stale->is_current = false;
    while (stale->readers.count > 0)
        invalidate(stale->readers.items[--stale->readers.count]);
}

void moving_point_set(moving_point *point, const sym_symbol *symbol, int64_t value)
{
    cached_value *cached = map_get_pointer(&point->by_atom, sym_as_atom(symbol->self));
    if (cached && point->values.items[symbol->id] != value)
        invalidate(cached);
    point->values.items[symbol->id] = value;
}

static bool load_factors(moving_point *point, sym a, cached_value *reader);

/* Sets the atom's `memo` to its value. */
static cached_value *load_atom(moving_point *point, const sym_atom *atom)
{
    atom_state *state = state_of_atom(atom);
    arena *owner = state->self.expr->env->arena;
    void **slot = map_at_pointer(owner, &point->by_atom, atom);
    if (!*slot)
        *slot = ARENA_NEW(owner, cached_value);
    cached_value *cached = *slot;
    if (!cached->is_current) {
        const sym_atom *listed = state->list.variable;
        bool first_fits = load_factors(point, listed ? sym_from_atom(listed) : atom->a, cached);
        bool second_fits = listed || load_factors(point, atom->b, cached);
        cached->fits = evaluate_from_memos(atom, point->values.items) && first_fits && second_fits;
        cached->value = state->memo.value;
        cached->is_current = true;
    }
    state->memo = sym_const(cached->value);
    return cached;
}

/* False if a factor overflows. `reader` may be NULL. */
static bool load_factors(moving_point *point, sym a, cached_value *reader)
{
    bool fits = true;
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            cached_value *factor = load_atom(point, a.expr->terms[t].factors[f]);
            if (reader)
                VEC_PUSH(a.expr->env->arena, &factor->readers, reader);
            fits = fits && factor->fits;
        }
    }
    return fits;
}

bool moving_point_evaluate(moving_point *point, sym a, int64_t *out)
{
    bool fits = load_factors(point, a, NULL);
    return sum_from_memos(a, out) && fits;
}
