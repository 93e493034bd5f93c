#include "guards/minimize/proven_path.h"

#include "base/error.h"
#include "guards/minimize/broadcast_chains.h"
#include "guards/space/simplest.h"
#include "guards/verdict/verdict.h"

/* The requirements left to check at run time. Those on strict dims alone were proven, or there
 * would be no variant. */
static guard_vec remaining_requirements(const space *dims, const path *taken)
{
    guard_vec remaining = {0};
    for (int i = 0; i < taken->predicates.count; i++) {
        const guard *each = &taken->predicates.items[i];
        if (each->kind == SYM_REQUIREMENT && !space_is_strict(dims, each->condition))
            VEC_PUSH(scratch(), &remaining, *each);
    }
    remaining = broadcast_chains_joined(&remaining);
    guard_vec kept = {0};
    for (int i = 0; i < remaining.count; i++) {
        remaining.items[i].why = arena_strdup(dims->arena, remaining.items[i].why);
        VEC_PUSH(dims->arena, &kept, remaining.items[i]);
    }
    return kept;
}

proven_path proven_path_of(signature *inputs, const path *taken, bool validates)
{
    const space *dims = inputs->space;
    guard_vec traced_guards = guards_of_kind(&taken->predicates, SYM_GUARD);
    proven_path result = {inputs, .guards = guards_minimize(dims, &traced_guards)};
    if (validates) {
        ir_graph_verify(taken->graph);
        guards_validate(dims, &result.guards);
    }
    result.requirements = remaining_requirements(dims, taken);
    for (int id = 0; id < taken->example.count; id++)
        VEC_PUSH(dims->arena, &result.example, taken->example.items[id]);
    return result;
}

guard_vec requirements_with_implied_marked(const guard_vec *requirements)
{
    guard_vec marked = {0};
    guards_append(scratch(), &marked, requirements);
    map by_dim = {0};
    for (int i = marked.count - 1; i >= 0; i--) {
        const sym_symbol *only = simplest_only_dim(marked.items[i].condition);
        if (!only)
            continue;
        void **slot = map_at_pointer(scratch(), &by_dim, only);
        guard_vec *later = *slot ? *slot : (*slot = ARENA_NEW(scratch(), guard_vec));
        if (later->count > 0 && sym_entails(guards_all(later), marked.items[i].condition))
            marked.items[i].implied_by = guards_that_imply(later, marked.items[i].condition);
        else
            VEC_PUSH(scratch(), later, marked.items[i]);
    }
    return marked;
}

static void add_assertions(guard_vec *checks, const ir_check_vec *assertions)
{
    for (int i = 0; i < assertions->count; i++) {
        const ir_check *each = &assertions->items[i];
        VEC_PUSH(scratch(), checks,
                 (guard){SYM_ASSERTION, each->condition, each->where, .why = each->why});
    }
}

static guard_vec run_time_checks(const ir_graph *graph, guard_vec checks)
{
    if (graph->is_body)
        add_assertions(&checks, &graph->requirements);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        if (node->op == IR_BIND)
            add_assertions(&checks, &node->bind.assertions);
        for (int i = 0;
             node->op == IR_REGION && i < rt_control_body_count(&node->region->attributes); i++)
            checks = run_time_checks(node->region->bodies[i], checks);
        if (node->op != IR_CHECK_INDEX)
            continue;
        sym min = node->check.wraps ? sym_neg(node->check.limit) : sym_const(0);
        guard check = {.kind = SYM_ASSERTION, .where = node->where};
        check.why = node->origin > IR_FROM_SIZES ? "the indices come from data"
                                                 : "the indices are computed from sizes";
        check.text =
            arena_format(scratch(), "%s <= index < %s", sym_text(min), sym_text(node->check.limit));
        VEC_PUSH(scratch(), &checks, check);
    }
    return checks;
}

guard_vec path_run_time_checks(const path *taken)
{
    return run_time_checks(taken->graph, (guard_vec){0});
}

guard_vec path_auto_dims_made_constant(const space *dims, const path *taken)
{
    guard_vec equalities = {0};
    for (int id = 0; id < taken->example.count; id++) {
        const dim *each = &dims->dims.items[id];
        const guard *cause =
            each->mode == DIM_AUTO ? predicate_that_fixes(dims, taken, each) : NULL;
        if (cause)
            VEC_PUSH(scratch(), &equalities,
                     (guard){SYM_GUARD, sym_eq(each->symbol, sym_const(taken->example.items[id])),
                             cause->where, .why = cause->why});
    }
    return equalities;
}
