/* A region that runs its body turn by turn.
 *
 * The body is built on a guess at how each size of the state changes, and built again on a looser
 * guess until its outputs prove the guess by induction. */
#include "base/integer.h"
#include "ir/elements.h"
#include "ir/regions/body.h"

typedef struct size_guess {
    enum {
        SIZE_STAYS,
        SIZE_GROWS, /* By `step` in each turn. */
        SIZE_VARIES,
    } kind;
    sym step; /* In the outer environment. */
} size_guess;

typedef struct loop {
    ir_graph *graph;
    sym most_turns;
    ir_node *const *state;
    int state_count;
    size_guess (*guesses)[DG_MAX_RANK];

    /* Of the latest guess. */
    ir_body *body;
    int_vec varying;
    int collected_count;
} loop;

static sym guessed_size(loop *self, int index, int axis)
{
    sym_env *env = self->body->graph->env;
    const size_guess *guess = &self->guesses[index][axis];
    if (guess->kind == SIZE_VARIES) {
        VEC_PUSH(self->graph->arena, &self->varying, index * DG_MAX_RANK + axis);
        return sym_new_given(env, "size", (sym_range){0, INT64_MAX});
    }
    sym size = sym_inward(env, self->state[index]->shape.sizes[axis]);
    if (guess->kind == SIZE_STAYS)
        return size;
    size = sym_add(size, sym_mul(self->body->turn, sym_inward(env, guess->step)));
    sym_assume(sym_ge(size, sym_const(0)));
    return size;
}

static void build_body(loop *self, const ir_body_builder *builder)
{
    ir_body *body = self->body = body_new(self->graph, sym_const(1));
    sym_env *env = body->graph->env;
    int64_t most = sym_range_of(self->most_turns).max;
    body->turn =
        sym_new_given(env, "turn", (sym_range){0, most == INT64_MAX ? most : int_max(most, 1) - 1});
    if (most > 0)
        sym_assume(sym_lt(body->turn, sym_inward(env, self->most_turns)));
    self->varying = (int_vec){0};
    for (int i = 0; i < self->state_count; i++) {
        shape sizes = self->state[i]->shape;
        for (int axis = 0; axis < sizes.rank; axis++)
            sizes.sizes[axis] = guessed_size(self, i, axis);
        VEC_PUSH(self->graph->arena, &body->state,
                 ir_input(body->graph, self->state[i]->dtype, &sizes));
    }
    const dg_error *failure = body_build(body, builder);
    if (failure)
        raise_described(failure);
    self->collected_count = body->outputs.count - 1 - self->state_count;
    ENSURE(self->collected_count >= 0);
}

static const ir_node *next_state(const loop *self, int index)
{
    return self->body->outputs.items[self->collected_count + index];
}

/* Loosens the guess if the body does not keep to it. */
static bool keeps_to(size_guess *guess, sym_env *env, sym change)
{
    if (guess->kind == SIZE_VARIES || sym_prove(sym_eq(change, sym_inward(env, guess->step))))
        return true;
    bool may_grow = guess->kind == SIZE_STAYS &&
                    sym_outward(sym_simplify(change), NULL, sym_const(0), &guess->step);
    guess->kind = may_grow ? SIZE_GROWS : SIZE_VARIES;
    return false;
}

static bool keeps_to_guesses(const loop *self)
{
    bool keeps = true;
    for (int i = 0; i < self->state_count; i++) {
        const ir_node *before = self->body->state.items[i];
        const ir_node *after = next_state(self, i);
        if (before->dtype != after->dtype || before->shape.rank != after->shape.rank)
            raise_error(DG_ERROR_UNSUPPORTED,
                        "a loop on data whose state changes its rank or dtype is not supported");
        for (int axis = 0; axis < before->shape.rank; axis++)
            keeps &= keeps_to(&self->guesses[i][axis], before->graph->env,
                              sym_sub(after->shape.sizes[axis], before->shape.sizes[axis]));
    }
    return keeps;
}

static bool may_stop(const ir_body *body)
{
    const ir_node *goes_on = body->outputs.items[body->outputs.count - 1];
    ENSURE(goes_on->dtype == DG_BOOL && goes_on->shape.rank == 0);
    sym value = sym_const(0);
    return !ir_element(goes_on, &value, &(ir_element_rules){0}, &value) ||
           !sym_prove(sym_ne(value, sym_const(0)));
}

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

static void note_open_check(const loop *self, ir_region *region, const char *where,
                            const sym_symbol_vec *inner)
{
    arena *owner = self->graph->arena;
    ir_open_check open = {.where = where};
    sym_collect(owner, self->most_turns, &open.symbols);
    for (int i = 0; i < inner->count; i++) {
        const sym_symbol *outer = inner->items[i]->outer;
        if (outer && outer->role == SYM_UNBACKED)
            return;
        if (outer)
            sym_collect(owner, outer->self, &open.symbols);
    }
    VEC_PUSH(owner, &region->open_checks, open);
}

static bool learns_sizes(const ir_graph *body)
{
    for (int id = 0; id < body->nodes.count; id++) {
        if (body->nodes.items[id]->op == IR_BIND)
            return true;
    }
    return false;
}

/* Sizes alone decide which turns run, so what sizes decide in them is no matter for run time. */
static void lift_checks(const loop *self, ir_region *region)
{
    ir_graph *body = self->body->graph;
    bool state_follows_data = self->varying.count > 0 && learns_sizes(body);
    int kept = 0;
    for (int i = 0; i < body->requirements.count; i++) {
        ir_check check = body->requirements.items[i];
        if (require_for_every_turn(self, &check))
            continue;
        body->requirements.items[kept++] = check;
        sym_symbol_vec symbols = {0};
        sym_collect(scratch(), check.condition, &symbols);
        if (!state_follows_data)
            note_open_check(self, region, check.where, &symbols);
    }
    body->requirements.count = kept;
    ir_open_check_vec open = ir_graph_open_checks(body);
    for (int i = 0; i < open.count && !state_follows_data; i++)
        note_open_check(self, region, open.items[i].where, &open.items[i].symbols);
}

static sym size_from_run(const loop *self, sym inner, sym without_turns)
{
    int64_t most = int_max(sym_range_of(inner).max, sym_range_of(without_turns).max);
    return sym_new_unbacked(self->graph->env, (sym_range){0, most});
}

/* Also gives what is collected from no turns. */
static ir_type collected_type(const loop *self, int index, sym turns, ir_node **none)
{
    const ir_node *one = self->body->outputs.items[index];
    ir_type type = {one->dtype, {1, {turns}}};
    shape empty = {.rank = 1};
    for (int axis = 0; axis < one->shape.rank; axis++) {
        sym size = sym_const(0);
        bool is_known = body_size_outside(one->shape.sizes[axis], &size);
        shape_append(&empty, size);
        shape_append(&type.shape,
                     is_known ? size : size_from_run(self, one->shape.sizes[axis], size));
    }
    *none = ir_broadcast(ir_int(self->graph, one->dtype, 0), &empty);
    return type;
}

static ir_type state_type(const loop *self, int index, bool is_counted)
{
    ir_type type = {self->state[index]->dtype, self->state[index]->shape};
    for (int axis = 0; axis < type.shape.rank; axis++) {
        const size_guess *guess = &self->guesses[index][axis];
        sym *size = &type.shape.sizes[axis];
        if (guess->kind == SIZE_GROWS && is_counted)
            *size = sym_max(sym_add(*size, sym_mul(self->most_turns, guess->step)), sym_const(0));
        else if (guess->kind != SIZE_STAYS)
            *size = size_from_run(self, next_state(self, index)->shape.sizes[axis], *size);
    }
    return type;
}

static sym turns_taken(const loop *self)
{
    sym most = self->most_turns;
    sym_range range = sym_range_of(most);
    sym turns = sym_new_unbacked(self->graph->env, (sym_range){range.min > 0, range.max});
    sym_assume(sym_le(turns, most));
    return turns;
}

static ir_node **add_loop(const loop *self, const ir_region *region)
{
    bool is_counted = !region->form.may_stop;
    int first_symbol = sym_symbol_count(self->graph->env);
    sym turns = is_counted || self->collected_count == 0 ? self->most_turns : turns_taken(self);
    ir_type *types = ARENA_ARRAY(scratch(), ir_type, region->form.result_count);
    ir_node_vec operands = {0};
    for (int i = 0; i < self->collected_count; i++) {
        VEC_PUSH(scratch(), &operands, NULL);
        types[i] = collected_type(self, i, turns, &operands.items[i]);
    }
    for (int i = 0; i < self->state_count; i++) {
        VEC_PUSH(scratch(), &operands, self->state[i]);
        types[self->collected_count + i] = state_type(self, i, is_counted);
    }
    for (int i = 0; i < self->body->captured.count; i++)
        VEC_PUSH(scratch(), &operands, self->body->captured.items[i]);
    return region_add(self->graph, *region, self->most_turns, &operands, types, first_symbol);
}

static loop settled_loop(ir_graph *graph, sym most_turns, ir_node *const *state, int state_count,
                         const ir_body_builder *builder)
{
    loop self = {graph, most_turns, state, state_count,
                 .guesses = arena_alloc(scratch(), (size_t)state_count, sizeof *self.guesses)};
    do
        build_body(&self, builder);
    while (!keeps_to_guesses(&self));
    return self;
}

bool ir_loop_may_stop(ir_graph *graph, sym most_turns, ir_node *const *state, int state_count,
                      ir_body_builder builder)
{
    const ir_body *body = settled_loop(graph, most_turns, state, state_count, &builder).body;
    sym_pass_guards_out(body->graph->env);
    return may_stop(body);
}

ir_node **ir_loop(ir_graph *graph, sym most_turns, ir_node *const *state, int state_count,
                  ir_body_builder builder)
{
    loop self = settled_loop(graph, most_turns, state, state_count, &builder);
    ir_region region = {.bodies = {self.body->graph},
                        .form = {.is_loop = true,
                                 .may_stop = may_stop(self.body),
                                 .result_count = self.collected_count + state_count,
                                 .split = self.collected_count,
                                 .varying_count = self.varying.count,
                                 .varying = self.varying.items}};
    self.body->outputs.count -= !region.form.may_stop;
    body_finish(graph, self.body);
    if (!region.form.may_stop && !sym_newest_unbacked(most_turns))
        lift_checks(&self, &region);
    return add_loop(&self, &region);
}
