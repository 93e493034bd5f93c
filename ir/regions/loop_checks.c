/* If the trip count depends only on dims, the body's size checks are proven at compile time. */
#include "ir/regions/loop.h"

/* Returns whether requirements on the outer sizes now rule out a failure in any iteration. */
static bool require_for_every_iteration(const loop *self, const ir_check *check)
{
    CATCH(frame)
        raise_again();
    frame.where = check->where;
    sym iteration = sym_new_index(self->graph->env, "turn", self->max_trip_count);
    sym condition;
    if (!sym_to_outer(check->condition, sym_as_symbol(self->body->iteration), iteration,
                      &condition) ||
        sym_newest_unbacked(condition))
        return false;
    sym never_runs = sym_eq(self->max_trip_count, sym_const(0));
    const sym_atom *atom = sym_as_atom(condition);
    sym min;
    if (atom && atom->kind == SYM_GE &&
        sym_extreme_over(atom->a, sym_as_symbol(iteration), false, &min))
        condition = sym_ge(min, sym_const(0));
    return sym_require_for_all(sym_or(never_runs, condition), check->why);
}

void loop_hoist_checks(const loop *self)
{
    if (sym_newest_unbacked(self->max_trip_count))
        return;
    ir_check_vec *requirements = &self->body->graph->requirements;
    int kept = 0;
    for (int i = 0; i < requirements->count; i++) {
        if (!require_for_every_iteration(self, &requirements->items[i]))
            requirements->items[kept++] = requirements->items[i];
    }
    requirements->count = kept;
}
