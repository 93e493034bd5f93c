#include "guards/minimize.h"

#include "base/error.h"
#include "base/text.h"

const char *guards_that_imply(const guard_vec *premises, sym condition)
{
    guard_vec needed = {0};
    guards_append(scratch(), &needed, premises);
    text out = {.owner = scratch()};
    for (int i = 0; i < needed.count; i++) {
        needed.items[i].condition = sym_const(1);
        if (sym_entails(guards_all(&needed), condition))
            continue;
        needed.items[i] = premises->items[i];
        text_separate(&out, "; ");
        text_add(&out, guard_text(&needed.items[i]));
    }
    return out.length ? text_string(&out) : "arithmetic alone";
}

static guard_vec split_conjunctions(const guard_vec *list)
{
    guard_vec parts = {0};
    for (int i = 0; i < list->count; i++) {
        sym_vec conditions = {0};
        sym_conjuncts(scratch(), list->items[i].condition, &conditions);
        for (int k = 0; k < conditions.count; k++) {
            guard part = list->items[i];
            part.condition = conditions.items[k];
            VEC_PUSH(scratch(), &parts, part);
        }
    }
    return parts;
}

guard_set guards_minimize(const space *dims, const guard_vec *traced)
{
    guard_set set = {0};
    guards_append(dims->arena, &set.recorded, &dims->pinned);
    guards_append(dims->arena, &set.recorded, traced);
    guard_vec parts = split_conjunctions(&set.recorded);
    guard_vec open = {0};
    guards_append(scratch(), &open, &parts);
    for (int i = 0; i < open.count; i++)
        open.items[i].condition = sym_where_defined(open.items[i].condition);
    sym declared = guards_all(&dims->declared);
    for (int i = 0; i < parts.count; i++) {
        sym own = open.items[i].condition;
        open.items[i].condition = sym_const(1);
        bool is_implied =
            sym_entails(sym_and(declared, guards_all(&open)), parts.items[i].condition);
        VEC_PUSH(dims->arena, is_implied ? &set.dropped : &set.kept, parts.items[i]);
        if (!is_implied)
            open.items[i].condition = own;
    }
    guard_vec premises = {0};
    guards_append(scratch(), &premises, &set.kept);
    guards_append(scratch(), &premises, &dims->declared);
    for (int i = 0; i < set.dropped.count; i++) {
        guard *each = &set.dropped.items[i];
        each->implied_by = arena_strdup(dims->arena, guards_that_imply(&premises, each->condition));
    }
    return set;
}

static sym guards_disagreement(const space *dims, const guard_set *set)
{
    sym kept = guards_all(&set->kept);
    sym recorded = guards_all(&set->recorded);
    return sym_and(guards_all(&dims->declared),
                   sym_or(sym_and(kept, sym_not(recorded)), sym_and(recorded, sym_not(kept))));
}

void guards_validate(const space *dims, guard_set *set)
{
    int64_t *point = sym_point_new(dims->env);
    sym disagreement = guards_disagreement(dims, set);
    sym_answer answer = sym_solve_by_z3(disagreement, point);
    if (answer == SYM_POSSIBLE)
        raise_error(
            DG_ERROR_INTERNAL,
            "translation validation failed: the emitted guards (%s) differ from the recorded "
            "ones (%s) at %s",
            sym_text(guards_all(&set->kept)), sym_text(guards_all(&set->recorded)),
            sym_values_text(disagreement, point));
    if (answer == SYM_UNKNOWN)
        *set = (guard_set){.recorded = set->recorded, .kept = set->recorded};
}
