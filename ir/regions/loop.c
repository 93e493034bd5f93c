/* A region that runs its body repeatedly. */
#include "ir/regions/loop.h"

#include "base/integer.h"
#include "ir/elements.h"

/* The body's last output, the continue flag, as a condition. False if it has no expression. */
static bool continue_condition(const ir_body *body, sym *continues)
{
    const ir_node *flag = body->outputs.items[body->outputs.count - 1];
    ENSURE(flag->dtype == DG_BOOL && flag->shape.rank == 0);
    sym value = sym_const(0);
    if (!ir_element(flag, &value, &(ir_element_rules){0}, &value))
        return false;
    *continues = sym_ne(value, sym_const(0));
    return true;
}

/* The trip count, up to and including the first iteration that fails the condition. False unless
 * the condition is loop-invariant, or has a form such as `2 * i < n` or `i != n`. */
static bool trip_count_while(const ir_body *body, sym condition, sym max, sym *iterations)
{
    sym invariant;
    if (sym_to_outer(condition, NULL, sym_const(0), &invariant)) {
        *iterations = sym_select(invariant, max, sym_const(1));
        return true;
    }
    const sym_atom *atom = sym_as_atom(condition);
    sym slope;
    sym rest;
    if (!atom || !sym_split_linear(atom->a, sym_as_symbol(body->iteration), &slope, &rest) ||
        !sym_to_outer(slope, NULL, sym_const(0), &slope) ||
        !sym_to_outer(rest, NULL, sym_const(0), &rest))
        return false;
    if (atom->kind == SYM_NE && (sym_is(slope, 1) || sym_is(slope, -1))) {
        sym last = sym_neg(sym_mul(slope, rest));
        *iterations = sym_select(sym_ge(last, sym_const(0)), sym_offset(last, 1), max);
        return true;
    }
    if (atom->kind != SYM_GE || !sym_prove(sym_lt(slope, sym_const(0))))
        return false;
    *iterations = sym_max(sym_offset(sym_div(rest, sym_neg(slope)), 2), sym_const(1));
    return true;
}

/* If the continue condition only limits the iteration number, folds it into the trip count. */
static bool fold_into_trip_count(loop *self, sym continues)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), continues, &parts);
    sym max = self->max_trip_count;
    for (int i = 0; i < parts.count; i++) {
        sym iterations = max;
        if (!sym_prove(parts.items[i]) &&
            !trip_count_while(self->body, parts.items[i], max, &iterations))
            return false;
        max = sym_simplify(sym_min(max, iterations));
    }
    self->max_trip_count = max;
    return true;
}

static sym in_first_iteration(const loop *self, sym size)
{
    return sym_substitute(sym_simplify(size), sym_as_symbol(self->body->iteration), sym_const(0));
}

/* The runtime checks this too, but only a requirement is seen by the prover. */
static void require_invariant_sizes(const loop *self, const ir_node *collected)
{
    for (int axis = 0; axis < collected->shape.rank; axis++) {
        sym size = collected->shape.sizes[axis];
        sym first;
        if (!sym_to_outer(in_first_iteration(self, size), NULL, sym_const(0), &first))
            continue;
        SYM_REQUIRE(sym_eq(size, sym_to_nested(self->body->graph->env, first)),
                    "what a loop collects must have the same sizes in every iteration, and is %s",
                    shape_text(&collected->shape));
    }
}

static sym new_run_time_size(const loop *self, sym inner, sym without_iterations)
{
    int64_t max = int_max(sym_range_of(inner).max, sym_range_of(without_iterations).max);
    return sym_new_unbacked(self->graph->env, (sym_range){0, max});
}

/* The type of a collected result. `*empty_result` receives the empty tensor that zero iterations
 * collect. */
static ir_type collected_type(const loop *self, int index, sym iterations, ir_node **empty_result)
{
    const ir_node *collected = self->body->outputs.items[index];
    ir_type type = {collected->dtype, {1, {iterations}}};
    dg_shape empty = {.rank = 1};
    for (int axis = 0; axis < collected->shape.rank; axis++) {
        sym size = sym_const(0);
        bool is_known =
            body_size_outside(in_first_iteration(self, collected->shape.sizes[axis]), &size);
        shape_append(&empty, size);
        shape_append(&type.shape,
                     is_known ? size : new_run_time_size(self, collected->shape.sizes[axis], size));
    }
    *empty_result = ir_broadcast(ir_int(self->graph, collected->dtype, 0), &empty);
    return type;
}

static ir_type state_type(const loop *self, int index, bool is_counted)
{
    ir_type type = {self->state[index]->dtype, self->state[index]->shape};
    for (int axis = 0; axis < type.shape.rank; axis++) {
        const guess *size_guess = &self->guesses[index].sizes[axis];
        sym *size = &type.shape.sizes[axis];
        if (size_guess->kind == GUESS_LINEAR && is_counted)
            *size = sym_max(sym_add(*size, sym_mul(self->max_trip_count, size_guess->step)),
                            sym_const(0));
        else if (size_guess->kind != GUESS_CONSTANT)
            *size = new_run_time_size(self, loop_next_state(self, index)->shape.sizes[axis], *size);
    }
    return type;
}

static sym actual_trip_count(const loop *self)
{
    sym max = self->max_trip_count;
    sym_range range = sym_range_of(max);
    sym iterations = sym_new_unbacked(self->graph->env, (sym_range){range.min > 0, range.max});
    sym_assume(sym_le(iterations, max));
    return iterations;
}

/* With a known trip count, a counter's final value is an expression. */
static ir_node *last_state(const loop *self, int index, ir_node *computed)
{
    const guess *count = &self->guesses[index].count;
    if (count->kind != GUESS_LINEAR)
        return computed;
    sym last = sym_add(count->first, sym_mul(self->max_trip_count, count->step));
    return ir_ints(self->graph, &computed->shape, &last);
}

static ir_node **add_loop(const loop *self, const ir_region *region)
{
    bool is_counted = !region->attributes.may_stop;
    int first_symbol = sym_symbol_count(self->graph->env);
    sym iterations =
        is_counted || self->collected_count == 0 ? self->max_trip_count : actual_trip_count(self);
    ir_type *types = ARENA_ARRAY(scratch(), ir_type, region->attributes.result_count);
    ir_node_vec operands = {0};
    for (int i = 0; i < self->collected_count; i++) {
        VEC_PUSH(scratch(), &operands, NULL);
        types[i] = collected_type(self, i, iterations, &operands.items[i]);
    }
    for (int i = 0; i < self->state_count; i++) {
        VEC_PUSH(scratch(), &operands, self->state[i]);
        types[self->collected_count + i] = state_type(self, i, is_counted);
    }
    for (int i = 0; i < self->body->captured.count; i++)
        VEC_PUSH(scratch(), &operands, self->body->captured.items[i]);
    ir_node **results =
        region_add(self->graph, *region, self->max_trip_count, &operands, types, first_symbol);
    for (int i = 0; is_counted && i < self->state_count; i++)
        results[self->collected_count + i] =
            last_state(self, i, results[self->collected_count + i]);
    return results;
}

bool ir_loop_may_stop(ir_graph *graph, sym max_trip_count, ir_node *const *state, int state_count,
                      ir_body_builder builder)
{
    const ir_body *body =
        loop_infer_state(graph, max_trip_count, state, state_count, &builder).body;
    sym_hoist_guards(body->graph->env);
    sym continues;
    return !continue_condition(body, &continues) || !sym_prove(continues);
}

ir_node **ir_loop(ir_graph *graph, sym max_trip_count, ir_node *const *state, int state_count,
                  ir_body_builder builder)
{
    loop self = loop_infer_state(graph, max_trip_count, state, state_count, &builder);
    for (int i = 0; i < self.collected_count; i++)
        require_invariant_sizes(&self, self.body->outputs.items[i]);
    sym continues;
    bool is_counted =
        continue_condition(self.body, &continues) && fold_into_trip_count(&self, continues);
    ir_region region = {.bodies = {self.body->graph},
                        .attributes = {.is_loop = true,
                                       .may_stop = !is_counted,
                                       .result_count = self.collected_count + state_count,
                                       .collected_count = self.collected_count,
                                       .varying_count = self.varying.count,
                                       .varying = self.varying.items}};
    self.body->outputs.count -= is_counted;
    body_finish(graph, self.body);
    if (is_counted)
        loop_hoist_checks(&self);
    return add_loop(&self, &region);
}
