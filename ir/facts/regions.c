/* Transfer rules for value bounds: branches, loops and data-dependent sizes. */
#include "ir/facts/rules.h"
#include "symbolic/eliminate.h"
#include "symbolic/nested.h"

/* `inward` rewrites bounds in a body's symbols, and `outward` in the enclosing graph's. */
static bounds inward(const facts *body, bounds a)
{
    sym_env *env = body->graph->env;
    a.values = (interval){sym_to_nested(env, a.values.min), sym_to_nested(env, a.values.max)};
    a.valid = sym_to_nested(env, a.valid);
    return a;
}

static bounds outward(facts *body, bounds inner)
{
    bounds a = facts_without_locals(body, inner);
    sym none = sym_const(0);
    ENSURE(sym_to_outer(a.values.min, NULL, none, &a.values.min) &&
           sym_to_outer(a.values.max, NULL, none, &a.values.max) &&
           sym_to_outer(a.valid, NULL, none, &a.valid));
    return a;
}

static facts *new_body(facts *outer, const ir_node *region, int index)
{
    const rt_control *attributes = &region->region->attributes;
    facts *body = ARENA_NEW(outer->owner, facts);
    *body = (facts){region->region->bodies[index],
                    outer->purpose,
                    outer->owner,
                    .depth = outer->depth,
                    .steps_left = outer->steps_left,
                    .outer = outer,
                    .region = region,
                    .first_operand = rt_control_first_operand(attributes, index)};
    return body;
}

static int state_count_of(const ir_node *region)
{
    const rt_control *attributes = &region->region->attributes;
    return attributes->is_loop ? attributes->result_count - attributes->collected_count : 0;
}

static bounds operand_inside(facts *body, int input)
{
    return inward(body,
                  facts_bounds(body->outer, body->region->operands[body->first_operand + input]));
}

bounds bounds_of_body_input(facts *known, const ir_node *node)
{
    return node->input < state_count_of(known->region) ? known->state[node->input]
                                                       : operand_inside(known, node->input);
}

const sym_symbol *facts_loop_counter(const facts *known)
{
    const sym_symbol_vec *parameters = &known->graph->parameters;
    for (int i = 0; known->region && i < parameters->count; i++) {
        if (!parameters->items[i]->outer)
            return parameters->items[i];
    }
    return NULL;
}

/* A candidate loop invariant: after t iterations the state is within `first + t * step`. */
typedef struct invariant {
    bounds first;
    interval step;
    int attempts;
} invariant;

static bounds after_iterations(const invariant *guess, sym iterations)
{
    bounds a = guess->first;
    interval moved = interval_mul(guess->step, interval_at(iterations));
    a.values = interval_add(a.values, moved);
    a.magnitude += bounds_within(moved).magnitude;
    return a;
}

static bool is_proven_at_most(sym a, sym b)
{
    return sym_is(a, INT64_MIN) || sym_is(b, INT64_MAX) ||
           (!interval_is_unbounded(a) && !interval_is_unbounded(b) && sym_prove(sym_le(a, b)));
}

/* The facts of the loop's body, assuming that the guessed invariants hold after `iterations`. */
static facts *body_assuming(facts *outer, const ir_node *region, const invariant *guesses,
                            sym iterations)
{
    facts *body = new_body(outer, region, 0);
    bounds *state = ARENA_ARRAY(outer->owner, bounds, state_count_of(region));
    for (int i = 0; i < state_count_of(region); i++)
        state[i] = after_iterations(&guesses[i], iterations);
    body->state = state;
    return body;
}

static bounds next_state(facts *body, int index)
{
    return facts_bounds(body, body->graph->outputs.items[body->first_operand + index]);
}

/* Whether one iteration preserves the invariant. If not, the invariant is widened: each failing
 * bound is dropped, and after a few attempts all of it is. */
static bool preserves(invariant *guess, facts *body, int index, sym iteration)
{
    bounds next = next_state(body, index);
    bounds allowed = after_iterations(guess, sym_offset(iteration, 1));
    sym valid = facts_without_locals(body, next).valid;
    bool keeps_min = is_proven_at_most(allowed.values.min, next.values.min);
    bool keeps_max = is_proven_at_most(next.values.max, allowed.values.max);
    bool keeps_flags = sym_prove(sym_implies(guess->first.valid, valid)) &&
                       (guess->first.may_be_nan || !next.may_be_nan);
    if ((keeps_min && keeps_max && keeps_flags) || guess->attempts > 3)
        return true;
    bounds *first = &guess->first;
    first->valid = sym_and(first->valid, valid);
    first->may_be_nan |= next.may_be_nan;
    first->is_input_unbounded |= next.is_input_unbounded;
    /* The state may rise only once, as a running maximum of sizes does. */
    if (!keeps_max && interval_is_finite(first->values) && !sym_is(guess->step.max, 0)) {
        first->values.max = sym_add(first->values.max, sym_max(guess->step.max, sym_const(0)));
        first->magnitude = bounds_within(first->values).magnitude;
        guess->step.max = sym_const(0);
        return false;
    }
    if (!keeps_min)
        first->values.min = sym_const(INT64_MIN);
    if (!keeps_max)
        first->values.max = sym_const(INT64_MAX);
    if (++guess->attempts > 3 || sym_is(first->valid, 0))
        *guess = (invariant){bounds_unknown(first->is_input_unbounded), .attempts = 4};
    if (!interval_is_finite(first->values))
        first->magnitude = bounds_unknown(false).magnitude;
    return false;
}

/* Guesses each bound's step from the first iteration. An iteration from an arbitrary state shows
 * which bounds need no step, as for a state that is clamped or reset. */
static void guess_steps(facts *outer, const ir_node *region, invariant *guesses)
{
    int count = state_count_of(region);
    invariant *anything = ARENA_ARRAY(scratch(), invariant, count);
    for (int i = 0; i < count; i++)
        anything[i].first = bounds_unknown(false);
    facts *from_first = body_assuming(outer, region, guesses, sym_const(0));
    facts *from_any = body_assuming(outer, region, anything, sym_const(0));
    for (int i = 0; i < count; i++) {
        interval first = guesses[i].first.values;
        interval second = facts_without_locals(from_first, next_state(from_first, i)).values;
        bounds from_any_state = facts_without_locals(from_any, next_state(from_any, i));
        interval *step = &guesses[i].step;
        if (interval_is_finite(first) && interval_is_finite(second))
            *step = (interval){sym_sub(second.min, first.min), sym_sub(second.max, first.max)};
        interval hull = interval_hull(first, from_any_state.values);
        if (!interval_is_unbounded(hull.min)) {
            guesses[i].first.values.min = hull.min;
            step->min = sym_const(0);
        }
        if (!interval_is_unbounded(hull.max)) {
            guesses[i].first.values.max = hull.max;
            step->max = sym_const(0);
        }
        guesses[i].first.magnitude = bounds_within(guesses[i].first.values).magnitude;
    }
}

/* Proves the invariants by induction on the iteration. `last` receives the final state's bounds. */
static facts *loop_body(facts *outer, const ir_node *region, bounds *last)
{
    int count = state_count_of(region);
    facts *body = new_body(outer, region, 0);
    invariant *guesses = ARENA_ARRAY(scratch(), invariant, count);
    for (int i = 0; i < count; i++)
        guesses[i].first = operand_inside(body, i);
    guess_steps(outer, region, guesses);
    sym iteration = sym_simplify(facts_loop_counter(body)->self);
    for (bool keeps = false; !keeps;) {
        body = body_assuming(outer, region, guesses, iteration);
        keeps = true;
        for (int i = 0; i < count; i++)
            keeps &= preserves(&guesses[i], body, i, iteration);
    }
    for (int i = 0; i < count; i++)
        last[i] = bounds_union(facts_bounds(outer, region->operands[body->first_operand + i]),
                               outward(body, next_state(body, i)));
    return body;
}

typedef struct region_facts {
    facts *bodies[RT_MAX_BODIES];
    bounds *last_state;
} region_facts;

static const region_facts *facts_of_region(facts *known, const ir_node *region)
{
    void **slot = map_at_pointer(known->owner, &known->bodies, region);
    if (*slot)
        return *slot;
    region_facts *result = ARENA_NEW(known->owner, region_facts);
    result->last_state = ARENA_ARRAY(known->owner, bounds, state_count_of(region));
    if (region->region->attributes.is_loop)
        result->bodies[0] = loop_body(known, region, result->last_state);
    for (int side = 0; side < 2 && !region->region->attributes.is_loop; side++)
        result->bodies[side] = new_body(known, region, side);
    return *slot = result;
}

facts *facts_of_body(facts *known, const ir_node *region, int body)
{
    return facts_of_region(known, region)->bodies[body];
}

static bounds output_outside(facts *body, int index)
{
    return outward(body, facts_bounds(body, body->graph->outputs.items[index]));
}

bounds bounds_of_result(facts *known, const ir_node *node)
{
    const ir_node *producer = node->operands[0];
    if (producer->op != IR_REGION)
        return bounds_unknown(true);
    const rt_control *attributes = &producer->region->attributes;
    const region_facts *inside = facts_of_region(known, producer);
    if (attributes->is_loop && node->result >= attributes->collected_count)
        return inside->last_state[node->result - attributes->collected_count];
    bounds first = output_outside(inside->bodies[0], node->result);
    return attributes->is_loop
               ? first
               : bounds_union(first, output_outside(inside->bodies[1], node->result));
}

static bounds any_size(bool is_input_unbounded)
{
    bounds size = bounds_within(interval_of_range((sym_range){0, INT64_MAX}));
    size.is_input_unbounded = is_input_unbounded;
    return size;
}

static bounds size_outside(facts *body, int output, int axis)
{
    sym size = body->graph->outputs.items[output]->shape.sizes[axis];
    return outward(body, bounds_within(interval_at(size)));
}

static bounds size_of_result(facts *known, const ir_node *producer, int result, int axis)
{
    if (producer->op != IR_REGION)
        return any_size(true);
    const ir_region *region = producer->region;
    facts *first = facts_of_body(known, producer, 0);
    if (!region->attributes.is_loop)
        return bounds_union(size_outside(first, result, axis),
                            size_outside(facts_of_body(known, producer, 1), result, axis));
    bool is_collected = result < region->attributes.collected_count;
    sym max_trip_count = region->integers.items[0];
    if (is_collected && axis == 0)
        return bounds_within((interval){sym_min(max_trip_count, sym_const(1)), max_trip_count});
    return bounds_union(size_outside(first, result, axis - is_collected),
                        bounds_within(interval_at(producer->operands[result]->shape.sizes[axis])));
}

/* Bounds on a size in a loop's body. The only local symbols left in them are the state's varying
 * sizes. */
static bounds size_in_any_iteration(facts *body, sym size)
{
    bounds a = bounds_within(interval_at(size));
    a.values.min = sym_const(0);
    for (;;) {
        const sym_symbol *local = facts_local_symbol(a.values.max);
        bool is_last = !local || local->is_known_on_entry;
        local = is_last ? facts_loop_counter(body) : local;
        bounds local_bounds = facts_of_symbol(body, local);
        a.valid = sym_and(a.valid, local_bounds.valid);
        a.values = interval_over(a.values, local, local_bounds.values);
        if (is_last)
            return a;
    }
}

static sym zero_if_local(const sym_symbol *symbol, void *context)
{
    (void)context;
    return facts_local_symbol(symbol->self) ? sym_const(0) : symbol->self;
}

/* Bounds all the varying sizes of a loop's state, if no iteration raises the largest of them by
 * more than a fixed step. */
static bounds varying_size(facts *body)
{
    const rt_control *attributes = &body->region->region->attributes;
    const sym_symbol_vec *parameters = &body->graph->parameters;
    sym largest = sym_const(0);
    for (int i = 1; i <= attributes->varying_count; i++)
        largest = sym_max(largest, parameters->items[parameters->count - i]->self);
    sym first = sym_const(0);
    sym step = sym_const(0);
    sym valid = sym_const(1);
    for (int i = 0; i < attributes->varying_count; i++) {
        int state = body->first_operand + (attributes->varying[i] / DG_MAX_RANK);
        int axis = attributes->varying[i] % DG_MAX_RANK;
        bounds next =
            size_in_any_iteration(body, body->graph->outputs.items[state]->shape.sizes[axis]);
        if (interval_is_unbounded(next.values.max))
            return any_size(false);
        step = sym_max(step, sym_map(next.values.max, zero_if_local, NULL));
        if (!is_proven_at_most(next.values.max, sym_add(largest, step)))
            return any_size(false);
        first = sym_max(first, sym_to_nested(body->graph->env,
                                             body->region->operands[state]->shape.sizes[axis]));
        valid = sym_and(valid, next.valid);
    }
    interval grown = interval_mul(interval_at(step), interval_at(facts_loop_counter(body)->self));
    bounds size =
        bounds_within((interval){sym_const(0), interval_add(interval_at(first), grown).max});
    /* Eliminate the local symbols from `valid`. The bound holds at the start of the first iteration
     * in which a step could wrap, so it may be assumed for the varying sizes. */
    for (const sym_symbol *local = NULL; (local = facts_local_symbol(valid));) {
        bool is_varying = local->is_known_on_entry && local != facts_loop_counter(body);
        bounds local_bounds = is_varying ? size : facts_of_symbol(body, local);
        valid = sym_and(sym_for_all(valid, local, local_bounds.values), local_bounds.valid);
    }
    size.valid = valid;
    return size;
}

bounds facts_of_symbol(facts *known, const sym_symbol *symbol)
{
    if (symbol->is_known_on_entry && symbol != facts_loop_counter(known))
        return known->purpose == FACTS_FOR_VERDICTS ? varying_size(known) : any_size(false);
    if (symbol->is_known_on_entry) {
        sym iterations = sym_to_nested(known->graph->env, known->region->region->integers.items[0]);
        return bounds_within((interval){sym_const(0), sym_offset(iterations, -1)});
    }
    const ir_node *bind = graph_binder(known->graph, symbol);
    const ir_node *producer = ir_producer(bind);
    return producer ? size_of_result(known, producer, bind->result, bind->axis)
                    : facts_bounds(known, bind->operands[0]);
}
