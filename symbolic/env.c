/* Symbols, and the facts known about them. */
#include "symbolic/env.h"

#include <string.h>

#include "base/hash.h"
#include "symbolic/bisect.h"
#include "symbolic/internal.h"

/* An `or` over more symbols than this rarely narrows a range, and is costly to try. */
#define MAX_DISJUNCTION_SYMBOLS 8

sym_env *sym_env_new(arena *owner)
{
    sym_env *env = ARENA_NEW(owner, sym_env);
    env->arena = owner;
    env->epoch = 1;
    return env;
}

symbol_state *add_symbol(sym_env *env, sym_role role, const char *name, sym_range range)
{
    symbol_state *state = ARENA_NEW(env->arena, symbol_state);
    state->symbol = (sym_symbol){env->symbols.count, role, .name = arena_strdup(env->arena, name)};
    state->range = range;
    state->residue_class = (congruence){1, 0};
    state->symbol.self = make_symbol_atom(env, &state->symbol);
    VEC_PUSH(env->arena, &env->symbols, state);
    env->unbacked_count += role == SYM_UNBACKED;
    if (role != SYM_INDEX) {
        ENSURE(!sym_find_symbol(env, name));
        *map_at_string(env->arena, &env->symbols_by_name, name) = state;
    }
    return state;
}

int64_t *scratch_point(sym_env *env)
{
    while (env->point.count < env->symbols.count)
        VEC_PUSH(env->arena, &env->point, 0);
    return env->point.items;
}

sym sym_new_backed(sym_env *env, const char *name, sym_range range, int64_t example)
{
    symbol_state *state = add_symbol(env, SYM_BACKED, name, range);
    state->example = example;
    return state->symbol.self;
}

void sym_mark_strict(sym symbol)
{
    state_of_symbol(sym_as_symbol(symbol))->is_strict = true;
}

bool sym_is_strict(sym a)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        const sym_symbol *symbol = sym_outermost(symbols.items[i]);
        if (!state_of_symbol(symbol)->is_strict)
            return false;
    }
    return true;
}

sym sym_new_unbacked(sym_env *env, sym_range range)
{
    const char *name = NULL;
    for (int number = env->unbacked_count; !name || sym_find_symbol(env, name); number++)
        name = arena_format(scratch(), "u%d", number);
    symbol_state *state = add_symbol(env, SYM_UNBACKED, name, range);
    state->symbol.origin = arena_strdup(env->arena, current_where());
    return state->symbol.self;
}

sym sym_new_index(sym_env *env, const char *name, sym extent)
{
    int64_t max = sym_range_of(extent).max;
    sym_range range = {0, max == INT64_MAX ? max : int_max(max, 1) - 1};
    symbol_state *state = add_symbol(env, SYM_INDEX, name, range);
    state->symbol.extent = extent;
    return state->symbol.self;
}

sym sym_borrow_index(sym_env *env, const char *name, sym extent)
{
    int64_t key[] = {env->last_borrowed ? env->last_borrowed->id : -1, (intptr_t)extent.expr,
                     extent.value, (int64_t)env->epoch, (int64_t)hash_bytes(name, strlen(name))};
    void **known = map_at(env->arena, &env->borrowed_indices, key, sizeof key);
    if (!*known)
        *known = (void *)sym_as_symbol(sym_new_index(env, name, extent));
    env->last_borrowed = *known;
    return env->last_borrowed->self;
}

void sym_return_indices(sym_env *env)
{
    env->last_borrowed = NULL;
}

int sym_symbol_count(const sym_env *env)
{
    return env->symbols.count;
}

const sym_symbol *sym_symbol_at(const sym_env *env, int id)
{
    return &env->symbols.items[id]->symbol;
}

const sym_symbol *sym_find_symbol(const sym_env *env, const char *name)
{
    return map_get_string(&env->symbols_by_name, name);
}

const sym_predicate_vec *sym_predicates(const sym_env *env)
{
    return &env->predicates;
}

bool sym_example_failed(const sym_env *env)
{
    return env->example_failed;
}

/* Learns a congruence from a fact of the form (symbol + c) % d == r. */
static void learn_congruence(sym difference, const sym_symbol *symbol)
{
    const sym_atom *mod = sym_as_atom(sym_offset(difference, -constant_part(difference)));
    if (!mod || mod->kind != SYM_MOD || mod->b.expr ||
        sym_as_symbol(sym_offset(mod->a, -constant_part(mod->a))) != symbol)
        return;
    symbol_state *state = state_of_symbol(symbol);
    int64_t residue = -constant_part(difference) - constant_part(mod->a);
    if (mod->b.value > state->residue_class.modulus)
        state->residue_class = (congruence){mod->b.value, int_floor_mod(residue, mod->b.value)};
}

/* Solves `difference == 0` for the symbol, if its coefficient is 1 or -1. Returns whether it
 * did. */
static bool learn_replacement(sym difference, const sym_symbol *symbol)
{
    sym sign;
    sym rest;
    if (!sym_split_linear(difference, symbol, &sign, &rest) ||
        !(sym_is(sign, 1) || sym_is(sign, -1)))
        return false;
    symbol_state *state = state_of_symbol(symbol);
    state->replacement = sym_scale(rest, -sign.value);
    state->is_replaced = true;
    return true;
}

static void learn(sym fact)
{
    sym_env *env = fact.expr->env;
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), fact, &symbols);
    VEC_PUSH(env->arena, &env->facts_linked_in, 0);
    VEC_PUSH(env->arena, &env->facts, fact);
    for (int i = 0; i < symbols.count; i++)
        VEC_PUSH(env->arena, &state_of_symbol(symbols.items[i])->facts, env->facts.count - 1);
    /* The simplified fact mentions no replaced symbol, so replacements never form a cycle. */
    const sym_atom *atom = sym_as_atom(sym_simplify(fact));
    bool is_equality = atom && atom->kind == SYM_EQ;
    /* A fact about an unbacked symbol is checked after earlier kernels have run, so it may narrow
     * only its newest symbol. */
    const sym_symbol *only = sym_newest_unbacked(fact);
    sym_symbol_vec to_narrow = only ? (sym_symbol_vec){&only, 1, 1} : symbols;
    if (to_narrow.count > MAX_DISJUNCTION_SYMBOLS && sym_as_atom(fact)->kind == SYM_OR)
        to_narrow.count = 0;
    const sym_range *ranges = bisect_narrow_each(fact, &to_narrow);
    for (int i = to_narrow.count - 1; i >= 0; i--) {
        const sym_symbol *symbol = to_narrow.items[i];
        sym_range *range = &state_of_symbol(symbol)->range;
        if (range->min != ranges[i].min || range->max != ranges[i].max) {
            env->epoch++;
            *range = ranges[i];
            refresh_ranges(symbol);
        }
        if (is_equality) {
            learn_congruence(atom->a, symbol);
            is_equality = !learn_replacement(atom->a, symbol);
        }
    }
    env->epoch += atom && atom->kind == SYM_EQ;
    witnesses_learn(fact, &symbols);
}

void sym_assume(sym condition)
{
    ENSURE(!sym_is(condition, 0));
    CATCH(frame)
        raise_again();
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_and(condition, sym_const(1)), &parts);
    for (int i = 0; i < parts.count; i++) {
        ENSURE(parts.items[i].expr);
        learn(parts.items[i]);
    }
}
