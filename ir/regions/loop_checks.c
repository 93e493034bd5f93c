/* Where sizes alone decide which turns run, what sizes decide in them is no matter for run time. */
#include "ir/regions/loop.h"

/* Returns whether requirements on the outer sizes now rule out a failure in any turn. */
static bool require_for_every_turn(const loop *self, const ir_check *check)
{
    CATCH(frame)
        raise_again();
    frame.where = check->where;
    sym turn = sym_new_index(self->graph->env, "turn", self->most_turns);
    sym condition;
    if (!sym_outward(check->condition, sym_as_symbol(self->body->turn), turn, &condition) ||
        sym_newest_unbacked(condition))
        return false;
    sym is_idle = sym_eq(self->most_turns, sym_const(0));
    const sym_atom *atom = sym_as_atom(condition);
    sym least;
    if (atom && atom->kind == SYM_GE &&
        sym_extreme_over(atom->a, sym_as_symbol(turn), false, &least))
        condition = sym_ge(least, sym_const(0));
    return sym_require_for_all(sym_or(is_idle, condition), check->why);
}

static bool learns_sizes(const ir_graph *body)
{
    for (int id = 0; id < body->nodes.count; id++) {
        if (body->nodes.items[id]->op == IR_BIND)
            return true;
    }
    return false;
}

static bool state_follows_data(const loop *self)
{
    return self->varying.count > 0 && learns_sizes(self->body->graph);
}

/* Adds the outer symbols among these of the body. False if one of them comes from data. */
static bool collect_outer(arena *owner, const sym_symbol_vec *inner, sym_symbol_vec *symbols)
{
    for (int i = 0; i < inner->count; i++) {
        const sym_symbol *outer = inner->items[i]->outer;
        if (outer ? outer->role == SYM_UNBACKED : !inner->items[i]->is_given)
            return false;
        if (outer)
            sym_collect(owner, outer->self, symbols);
    }
    return true;
}

/* The outer symbols that decide which turns run, and the state's sizes in them. False if data has
 * a say. */
static bool collect_deciders(const loop *self, sym goes_on, sym_symbol_vec *symbols)
{
    sym_env *env = self->body->graph->env;
    sym_symbol_vec inner = {0};
    sym_collect(scratch(), goes_on, &inner);
    sym_collect(scratch(), sym_inward(env, self->most_turns), &inner);
    for (int i = 0; i < self->varying.count; i++) {
        int place = self->varying.items[i];
        sym first = self->guesses[place / DG_MAX_RANK].sizes[place % DG_MAX_RANK].first;
        sym_collect(scratch(), sym_inward(env, first), &inner);
    }
    return !state_follows_data(self) && collect_outer(self->graph->arena, &inner, symbols);
}

void loop_open_checks(const loop *self, sym goes_on, ir_region *region)
{
    const ir_graph *body = self->body->graph;
    ir_open_check_vec inner = ir_graph_open_checks(body);
    for (int i = 0; i < body->requirements.count; i++) {
        ir_open_check check = {.where = body->requirements.items[i].where};
        sym_collect(scratch(), body->requirements.items[i].condition, &check.symbols);
        VEC_PUSH(scratch(), &inner, check);
    }
    arena *owner = self->graph->arena;
    for (int i = 0; i < inner.count; i++) {
        ir_open_check open = {.where = inner.items[i].where};
        if (collect_deciders(self, goes_on, &open.symbols) &&
            collect_outer(owner, &inner.items[i].symbols, &open.symbols))
            VEC_PUSH(owner, &region->open_checks, open);
    }
}

void loop_lift_checks(const loop *self, ir_region *region)
{
    if (sym_newest_unbacked(self->most_turns))
        return;
    ir_check_vec *requirements = &self->body->graph->requirements;
    int kept = 0;
    for (int i = 0; i < requirements->count; i++) {
        if (!require_for_every_turn(self, &requirements->items[i]))
            requirements->items[kept++] = requirements->items[i];
    }
    requirements->count = kept;
    loop_open_checks(self, sym_const(1), region);
}
