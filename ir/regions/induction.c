/* Induction variable analysis: how the sizes and counters in a loop's state change per
 * iteration. */
#include "base/integer.h"
#include "ir/elements.h"
#include "ir/regions/loop.h"

/* The value of an int64 node of one element. False if it has no expression. */
static bool single_value(const ir_node *node, sym *out)
{
    return node->dtype == DG_INT64 && sym_is(shape_numel(&node->shape), 1) &&
           ir_element(node, (sym[DG_MAX_RANK]){0}, &(ir_element_rules){0}, out);
}

static state_guess first_guess(const ir_node *state)
{
    state_guess first = {0};
    for (int axis = 0; axis < state->shape.rank; axis++)
        first.sizes[axis] = (guess){GUESS_CONSTANT, .first = state->shape.sizes[axis]};
    if (state->origin > IR_FROM_SIZES || !single_value(state, &first.count.first))
        first.count.kind = GUESS_VARIES;
    return first;
}

static sym in_this_iteration(const ir_body *body, const guess *linear)
{
    sym_env *env = body->graph->env;
    return sym_add(sym_to_nested(env, linear->first),
                   sym_mul(body->iteration, sym_to_nested(env, linear->step)));
}

static sym guessed_size(loop *self, int index, int axis)
{
    const guess *size_guess = &self->guesses[index].sizes[axis];
    if (size_guess->kind == GUESS_VARIES) {
        VEC_PUSH(self->graph->arena, &self->varying, index * DG_MAX_RANK + axis);
        return sym_new_entry_symbol(self->body->graph->env, "size", (sym_range){0, INT64_MAX});
    }
    sym size = in_this_iteration(self->body, size_guess);
    if (size_guess->kind == GUESS_LINEAR)
        sym_assume(sym_ge(size, sym_const(0)));
    return size;
}

/* A counter is an input like any other state, but the body reads an expression in its place. While
 * its guess is GUESS_NONE that is a free symbol, and such a body is always rebuilt. */
static ir_node *guessed_state(loop *self, int index)
{
    ir_graph *graph = self->body->graph;
    dg_shape sizes = self->state[index]->shape;
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.sizes[axis] = guessed_size(self, index, axis);
    ir_node *input = ir_input(graph, self->state[index]->dtype, &sizes);
    const guess *count = &self->guesses[index].count;
    if (count->kind == GUESS_VARIES)
        return input;
    sym value = count->kind == GUESS_NONE
                    ? sym_new_entry_symbol(graph->env, "count", (sym_range){INT64_MIN, INT64_MAX})
                    : in_this_iteration(self->body, count);
    return ir_ints(graph, &sizes, &value);
}

static void build_body(loop *self, const ir_body_builder *builder)
{
    ir_body *body = self->body = body_new(self->graph, sym_const(1));
    sym_env *env = body->graph->env;
    int64_t max = sym_range_of(self->max_trip_count).max;
    body->iteration = sym_new_entry_symbol(
        env, "turn", (sym_range){0, max == INT64_MAX ? max : int_max(max, 1) - 1});
    if (max > 0)
        sym_assume(sym_lt(body->iteration, sym_to_nested(env, self->max_trip_count)));
    self->varying = (int_vec){0};
    for (int i = 0; i < self->state_count; i++)
        VEC_PUSH(self->graph->arena, &body->state, guessed_state(self, i));
    const dg_error *failure = body_build(body, builder);
    if (failure)
        raise_described(failure);
    self->collected_count = body->outputs.count - 1 - self->state_count;
    ENSURE(self->collected_count >= 0);
}

/* Whether the change over one iteration matches the guess. If not, weakens the guess. */
static bool preserves(guess *current, sym_env *env, sym change)
{
    if (current->kind == GUESS_VARIES ||
        (current->kind != GUESS_NONE &&
         sym_prove(sym_eq(change, sym_to_nested(env, current->step)))))
        return true;
    bool may_grow = current->kind != GUESS_LINEAR &&
                    sym_to_outer(sym_simplify(change), NULL, sym_const(0), &current->step);
    current->kind = may_grow ? GUESS_LINEAR : GUESS_VARIES;
    return false;
}

static bool preserves_counts(const loop *self)
{
    bool all_hold = true;
    for (int i = 0; i < self->state_count; i++) {
        guess *count = &self->guesses[i].count;
        if (count->kind == GUESS_VARIES)
            continue;
        sym before;
        sym after;
        if (single_value(self->body->state.items[i], &before) &&
            single_value(loop_next_state(self, i), &after)) {
            all_hold &= preserves(count, self->body->graph->env, sym_sub(after, before));
        } else {
            count->kind = GUESS_VARIES;
            all_hold = false;
        }
    }
    return all_hold;
}

static bool preserves_sizes(const loop *self)
{
    bool all_hold = true;
    for (int i = 0; i < self->state_count; i++) {
        const ir_node *before = self->body->state.items[i];
        const ir_node *after = loop_next_state(self, i);
        if (before->dtype != after->dtype || before->shape.rank != after->shape.rank)
            raise_error(DG_ERROR_UNSUPPORTED,
                        "a loop on data whose state changes its rank or dtype is not supported");
        for (int axis = 0; axis < before->shape.rank; axis++)
            all_hold &= preserves(&self->guesses[i].sizes[axis], before->graph->env,
                                  sym_sub(after->shape.sizes[axis], before->shape.sizes[axis]));
    }
    return all_hold;
}

loop loop_infer_state(ir_graph *graph, sym max_trip_count, ir_node *const *state, int state_count,
                      const ir_body_builder *builder)
{
    loop self = {graph, max_trip_count, state, state_count,
                 .guesses = ARENA_ARRAY(scratch(), state_guess, state_count)};
    for (int i = 0; i < state_count; i++)
        self.guesses[i] = first_guess(state[i]);
    /* Counters come first, since sizes may depend on them. */
    do
        build_body(&self, builder);
    while (!preserves_counts(&self) || !preserves_sizes(&self));
    return self;
}
