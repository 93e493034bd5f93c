#include "guards/space/guard.h"

#include "base/error.h"

const char *guard_text(const guard *predicate)
{
    return predicate->text ? predicate->text : sym_text(predicate->condition);
}

sym guards_all(const guard_vec *list)
{
    sym *conditions = ARENA_ARRAY(scratch(), sym, list->count);
    for (int i = 0; i < list->count; i++)
        conditions[i] = list->items[i].condition;
    return sym_all(conditions, list->count);
}

guard_vec guards_of_kind(const guard_vec *list, sym_predicate_kind kind)
{
    guard_vec matching = {0};
    for (int i = 0; i < list->count; i++) {
        if (list->items[i].kind == kind)
            VEC_PUSH(scratch(), &matching, list->items[i]);
    }
    return matching;
}

void guards_append(arena *owner, guard_vec *list, const guard_vec *more)
{
    for (int i = 0; i < more->count; i++)
        VEC_PUSH(owner, list, more->items[i]);
}

bool condition_holds(sym condition, const int64_t *point)
{
    int64_t value = 0;
    return sym_evaluate(condition, point, &value) && value != 0;
}

const guard *guards_first_failed(const guard_vec *list, const int64_t *point)
{
    for (int i = 0; i < list->count; i++) {
        if (!condition_holds(list->items[i].condition, point))
            return &list->items[i];
    }
    return NULL;
}

dg_guard_list describe_guards(arena *owner, const guard_vec *list)
{
    const dg_guard_info **items = ARENA_ARRAY(owner, const dg_guard_info *, list->count);
    for (int i = 0; i < list->count; i++) {
        const guard *each = &list->items[i];
        dg_guard_info info = {arena_strdup(owner, guard_text(each)),
                              arena_strdup(owner, each->where), arena_strdup(owner, each->why),
                              arena_strdup(owner, each->implied_by)};
        items[i] = ARENA_COPY(owner, dg_guard_info, &info, 1);
    }
    return (dg_guard_list){list->count, items};
}
