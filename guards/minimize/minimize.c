#include "guards/minimize/minimize.h"

#include "base/error.h"
#include "base/text.h"
#include "symbolic/groups.h"

static sym_groups groups_of(const guard_vec *list)
{
    sym *conditions = ARENA_ARRAY(scratch(), sym, list->count);
    for (int i = 0; i < list->count; i++)
        conditions[i] = list->items[i].condition;
    return sym_groups_of(conditions, list->count);
}

static guard_vec members_of(const guard_vec *list, const int_vec *indices)
{
    guard_vec members = {0};
    for (int i = 0; i < indices->count; i++)
        VEC_PUSH(scratch(), &members, list->items[indices->items[i]]);
    return members;
}

/* Replaces by true each premise in [first, end) that the condition does not need. Whole ranges are
 * tried first, since few premises are needed. */
static void drop_unneeded(guard_vec *premises, int first, int end, sym condition)
{
    const guard *saved = ARENA_COPY(scratch(), guard, &premises->items[first], end - first);
    for (int i = first; i < end; i++)
        premises->items[i].condition = sym_const(1);
    if (sym_entails(guards_all(premises), condition))
        return;
    for (int i = first; i < end; i++)
        premises->items[i] = saved[i - first];
    if (end - first > 1) {
        drop_unneeded(premises, first, (first + end) / 2, condition);
        drop_unneeded(premises, (first + end) / 2, end, condition);
    }
}

const char *guards_that_imply(const guard_vec *premises, sym condition)
{
    guard_vec all = {0};
    guards_append(scratch(), &all, premises);
    VEC_PUSH(scratch(), &all, (guard){.condition = condition});
    sym_groups groups = groups_of(&all);
    guard_vec needed = members_of(&all, &groups.members[groups.group_of[premises->count]]);
    needed.count--;
    if (needed.count > 0)
        drop_unneeded(&needed, 0, needed.count, condition);
    text out = {.owner = scratch()};
    for (int i = 0; i < needed.count; i++) {
        if (sym_is(needed.items[i].condition, 1))
            continue;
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

/* Sets `implied_by` on each of a group's guards that the rest imply. The first `count` of `all` are
 * guards, and the others declarations. */
static void minimize_group(arena *owner, guard_vec *all, int count, const int_vec *indices)
{
    guard_vec remaining = members_of(all, indices);
    int guard_count = 0;
    for (; guard_count < indices->count && indices->items[guard_count] < count; guard_count++)
        remaining.items[guard_count].condition =
            sym_or_zero_divisor(remaining.items[guard_count].condition);
    guard_vec premises = {0};
    int_vec dropped = {0};
    for (int i = 0; i < indices->count; i++) {
        const guard *each = &all->items[indices->items[i]];
        sym defined = remaining.items[i].condition;
        remaining.items[i].condition = sym_const(1);
        if (i < guard_count && sym_entails(guards_all(&remaining), each->condition)) {
            VEC_PUSH(scratch(), &dropped, indices->items[i]);
        } else {
            remaining.items[i].condition = defined;
            VEC_PUSH(scratch(), &premises, *each);
        }
    }
    for (int i = 0; i < dropped.count; i++) {
        guard *each = &all->items[dropped.items[i]];
        each->implied_by = arena_strdup(owner, guards_that_imply(&premises, each->condition));
    }
}

guard_set guards_minimize(const space *dims, const guard_vec *traced)
{
    guard_set set = {0};
    guards_append(dims->arena, &set.recorded, &dims->static_equalities);
    guards_append(dims->arena, &set.recorded, traced);
    guard_vec all = split_conjunctions(&set.recorded);
    int count = all.count;
    guards_append(scratch(), &all, &dims->declared);
    sym_groups groups = groups_of(&all);
    for (int group = 0; group < groups.count; group++)
        minimize_group(dims->arena, &all, count, &groups.members[group]);
    for (int i = 0; i < count; i++)
        VEC_PUSH(dims->arena, all.items[i].implied_by ? &set.dropped : &set.kept, all.items[i]);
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
    if (sym_same(guards_all(&set->kept), guards_all(&set->recorded)))
        return;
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
