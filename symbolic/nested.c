#include "symbolic/nested.h"

#include "symbolic/internal.h"

sym_env *sym_env_nested(arena *owner, const sym_env *outer, sym entered)
{
    sym_env *env = sym_env_new(owner);
    env->is_nested = true;
    env->example_violates_facts = outer->example_violates_facts;
    for (int id = 0; id < outer->symbols.count; id++) {
        const symbol_state *source = outer->symbols.items[id];
        if (source->symbol.role == SYM_INDEX)
            continue;
        symbol_state *copy =
            add_symbol(env, source->symbol.role, source->symbol.name, source->range);
        copy->example = source->example;
        copy->symbol.origin = source->symbol.origin;
        copy->symbol.is_known_on_entry = true;
        copy->symbol.outer = &source->symbol;
    }
    for (int i = 0; i < outer->facts.count; i++)
        sym_assume(sym_to_nested(env, outer->facts.items[i]));
    sym_vec parts = {0};
    sym_conjuncts(scratch(), sym_to_nested(env, entered), &parts);
    for (int i = 0; i < parts.count; i++) {
        /* The example sizes need not satisfy the condition for entering the body. */
        env->example_violates_facts |= !sym_newest_unbacked(parts.items[i]);
        sym_assume(parts.items[i]);
    }
    return env;
}

sym sym_new_entry_symbol(sym_env *nested, const char *name, sym_range range)
{
    const char *unique = name;
    for (int number = 2; sym_find_symbol(nested, unique); number++)
        unique = arena_format(scratch(), "%s%d", name, number);
    symbol_state *state = add_symbol(nested, SYM_UNBACKED, unique, range);
    state->symbol.origin = arena_strdup(nested->arena, current_where());
    state->symbol.is_known_on_entry = true;
    return state->symbol.self;
}

static sym nested_copy_of(const sym_symbol *symbol, void *nested)
{
    const sym_symbol *inner = sym_find_symbol(nested, symbol->name);
    ENSURE(inner && inner->outer == symbol);
    return inner->self;
}

sym sym_to_nested(sym_env *nested, sym a)
{
    return sym_map(a, nested_copy_of, nested);
}

static sym outer_value(const sym_symbol *symbol, void *local_value)
{
    return symbol->outer ? symbol->outer->self : *(const sym *)local_value;
}

bool sym_to_outer(sym a, const sym_symbol *local, sym local_value, sym *out)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        if (!symbols.items[i]->outer && symbols.items[i] != local)
            return false;
    }
    *out = sym_map(a, outer_value, &local_value);
    return true;
}

static void hoist_guard(const sym_predicate *guard)
{
    CATCH(frame)
        raise_again();
    frame.where = guard->where;
    sym condition;
    ENSURE(sym_to_outer(guard->condition, NULL, sym_const(0), &condition) &&
           sym_branch(condition, guard->why));
}

void sym_hoist_guards(const sym_env *nested)
{
    for (int i = 0; i < nested->predicates.count; i++) {
        if (nested->predicates.items[i].kind == SYM_GUARD)
            hoist_guard(&nested->predicates.items[i]);
    }
}
