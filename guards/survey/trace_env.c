#include "guards/survey/trace_env.h"

#include "base/error.h"

/* With `skips_long_lists`, a longer set of sizes is assumed only as a range and a step. */
#define MAX_CHEAP_LIST_LENGTH 32

sym trace_env_symbol(sym_env *env, const dim *wanted)
{
    const sym_symbol *known = sym_find_symbol(env, wanted->name);
    if (known)
        return known->self;
    sym result = sym_new_backed(env, wanted->name, sym_range_of(wanted->symbol), wanted->example);
    if (wanted->mode == DIM_STRICT || wanted->mode == DIM_STATIC)
        sym_mark_strict(result);
    return result;
}

static sym symbol_by_name(const sym_symbol *symbol, void *env)
{
    return sym_find_symbol(env, symbol->name)->self;
}

sym trace_env_import(sym_env *env, sym condition)
{
    return sym_map(condition, symbol_by_name, env);
}

static void assume_all(sym_env *env, const guard_vec *facts)
{
    for (int i = 0; i < facts->count; i++)
        sym_assume(trace_env_import(env, facts->items[i].condition));
}

static void assume_declarations(sym_env *env, const space *dims, bool skips_long_lists)
{
    map skipped = {0};
    for (int i = 0; i < dims->declarations.dims.count; i++) {
        const declaration *set = &dims->declarations.dims.items[i];
        const sym_symbol *symbol = sym_find_symbol(env, set->name);
        /* Assume a set's range and step too: kernels can exploit that 8, 16 and 32 are all
         * multiples of 8. */
        if (symbol && set->kind == DECLARED_SET) {
            declaration steps = declaration_of_range(set->min, set->max, declaration_step(set));
            sym_assume(declaration_condition(&steps, symbol->self));
            if (skips_long_lists && set->size_count > MAX_CHEAP_LIST_LENGTH)
                map_add_string(scratch(), &skipped, set->name);
        }
    }
    for (int i = 0; i < dims->declared.count; i++) {
        const guard *each = &dims->declared.items[i];
        if (!each->dim || !map_get_string(&skipped, each->dim))
            sym_assume(trace_env_import(env, each->condition));
    }
}

sym_env *trace_env_new(arena *owner, const trace_task *task)
{
    const space *dims = task->inputs->space;
    sym_env *env = sym_env_new(owner);
    for (int id = 0; id < dims->dims.count; id++)
        trace_env_symbol(env, &dims->dims.items[id]);
    assume_all(env, &dims->static_equalities);
    if (!task->is_bare)
        assume_declarations(env, dims, task->skips_long_lists);
    return env;
}

guard_vec trace_env_predicates(space *dims, const sym_env *env)
{
    guard_vec imported = {0};
    sym_vec conditions = {0};
    const sym_predicate_vec *predicates = sym_predicates(env);
    for (int i = 0; i < predicates->count; i++) {
        const sym_predicate *predicate = &predicates->items[i];
        if (predicate->kind == SYM_ASSERTION)
            continue;
        VEC_PUSH(scratch(), &conditions, predicate->condition);
        VEC_PUSH(dims->arena, &imported,
                 (guard){predicate->kind, .where = arena_strdup(dims->arena, predicate->where),
                         .why = arena_strdup(dims->arena, predicate->why)});
    }
    space_import_all(dims, conditions.items, conditions.count);
    for (int i = 0; i < imported.count; i++)
        imported.items[i].condition = conditions.items[i];
    return imported;
}
