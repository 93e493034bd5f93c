#include "guards/assertions/magnitudes.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"

/* A loop whose maximum trip count is at least this is treated as having no maximum. */
#define ENDLESS_TRIP_COUNT INT32_MAX

struct magnitudes {
    arena *owner;
    map by_key;       /* By node and by symbol. */
    bool must_repeat; /* The magnitude of a loop's state has risen since its body was walked. */
};

/* A value or a size that enters or leaves a body. */
typedef struct boundary_value {
    facts *known;
    const ir_node *node;
    int axis; /* -1 for the elements. */
} boundary_value;

static magnitude join(magnitude a, magnitude b)
{
    return a > b ? a : b;
}

/* The magnitude that a value passes on if it only selects among others, as a condition does. */
static magnitude as_selector(magnitude a)
{
    return a == SET_BY_DIMS ? a : LOWERED_BY_DATA;
}

static magnitude lookup(const magnitudes *all, const void *key)
{
    const magnitude *known = map_get_pointer(&all->by_key, key);
    return known ? *known : SET_BY_DIMS;
}

/* Joins `joined` into the magnitude of a node or symbol. Returns whether that rose. */
static bool join_into(magnitudes *all, const void *key, magnitude joined)
{
    if (joined <= lookup(all, key))
        return false;
    *map_at_pointer(all->owner, &all->by_key, key) = ARENA_COPY(all->owner, magnitude, &joined, 1);
    return true;
}

magnitude magnitude_of_size(const magnitudes *all, sym size)
{
    sym_symbol_vec symbols = {0};
    if (sym_newest_unbacked(size))
        sym_collect(scratch(), size, &symbols);
    magnitude joined = SET_BY_DIMS;
    for (int i = 0; i < symbols.count; i++)
        joined = join(joined, lookup(all, sym_outermost(symbols.items[i])));
    return joined;
}

static magnitude of_sizes(const magnitudes *all, const sym *sizes, int count)
{
    magnitude joined = SET_BY_DIMS;
    for (int i = 0; i < count; i++)
        joined = join(joined, magnitude_of_size(all, sizes[i]));
    return joined;
}

static magnitude of_boundary_value(const magnitudes *all, boundary_value a)
{
    return a.axis < 0 ? lookup(all, a.node) : magnitude_of_size(all, a.node->shape.sizes[a.axis]);
}

static bool has_bound(boundary_value a)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    bounds range = a.axis < 0
                       ? facts_bounds(a.known, a.node)
                       : (bounds){interval_at(a.node->shape.sizes[a.axis]), .valid = sym_const(1)};
    range = facts_without_locals(a.known, range);
    return !interval_is_unbounded(range.values.max) && !sym_is(range.valid, 0);
}

/* The magnitude of a value that is either `a` or something of the magnitude `other`. If data sets
 * the latter, a plain join would hide that the dims alone can make `a` unbounded, so that case
 * gives SET_BY_EITHER. */
static magnitude join_alternative(const magnitudes *all, boundary_value a, magnitude other)
{
    magnitude of_a = of_boundary_value(all, a);
    bool is_hidden =
        other == SET_BY_DATA && (of_a == SET_BY_EITHER || (of_a < SET_BY_EITHER && !has_bound(a)));
    return is_hidden ? SET_BY_EITHER : join(of_a, other);
}

static magnitude join_sides(const magnitudes *all, boundary_value a, boundary_value b)
{
    return of_boundary_value(all, b) == SET_BY_DATA
               ? join_alternative(all, a, SET_BY_DATA)
               : join_alternative(all, b, of_boundary_value(all, a));
}

static magnitude of_trip_count(const magnitudes *all, const ir_region *loop)
{
    sym limit = loop->integers.items[0];
    magnitude joined = magnitude_of_size(all, limit);
    const rt_control *attributes = &loop->attributes;
    if (!attributes->may_stop ||
        lookup(all, loop->bodies[0]->outputs.items[attributes->result_count]) == SET_BY_DIMS)
        return joined;
    return sym_range_of(limit).min >= ENDLESS_TRIP_COUNT ? SET_BY_DATA
                                                         : join(joined, LOWERED_BY_DATA);
}

/* The magnitude of a result's size along an axis, or of its elements if `axis` is -1. For a loop's
 * state, this covers every iteration. */
static magnitude of_result(const magnitudes *all, facts *known, const ir_node *producer, int result,
                           int axis)
{
    if (producer->op != IR_REGION)
        return SET_BY_DATA;
    const ir_region *region = producer->region;
    boundary_value first = {facts_of_body(known, producer, 0),
                            region->bodies[0]->outputs.items[result], axis};
    if (!region->attributes.is_loop) {
        boundary_value second = {facts_of_body(known, producer, 1),
                                 region->bodies[1]->outputs.items[result], axis};
        return join(join_sides(all, first, second),
                    as_selector(magnitude_of_size(all, region->integers.items[0])));
    }
    magnitude trips = of_trip_count(all, region);
    if (result < region->attributes.collected_count) {
        first.axis -= axis > 0;
        return axis == 0 ? trips : join(of_boundary_value(all, first), as_selector(trips));
    }
    boundary_value initial = {known, producer->operands[result], axis};
    /* The next state's magnitude already includes the initial state's, so only the initial state is
     * tested for a missing bound. */
    return join_alternative(all, initial, join(of_boundary_value(all, first), trips));
}

static magnitude of_node(const magnitudes *all, facts *known, const ir_node *node)
{
    const ir_node *producer = ir_producer(node);
    if (producer)
        return of_result(all, known, producer, node->result, node->op == IR_BIND ? node->axis : -1);
    magnitude joined = of_sizes(all, node->shape.sizes, node->shape.rank);
    if (node->op == IR_INPUT && node->graph->is_body)
        return joined;
    magnitude values = node->op == IR_INPUT ? SET_BY_DATA : SET_BY_DIMS;
    if (node->op == IR_INTS)
        values = of_sizes(all, node->ints, (int)shape_numel(&node->shape).value);
    for (int i = 0; i < node->operand_count; i++)
        values = join(values, lookup(all, node->operands[i]));
    if (node->dtype == DG_BOOL || node->op == IR_ARGSORT)
        values = as_selector(values);
    else if (node->op == IR_MIN && !dtype_is_float(node->dtype))
        values = join(as_selector(values), (magnitude)int_min(lookup(all, node->operands[0]),
                                                              lookup(all, node->operands[1])));
    return join(joined, values);
}

/* Propagates magnitudes to a body's inputs, and to a loop's counter and varying sizes. */
static void propagate_into_body(magnitudes *all, facts *known, const ir_node *node, int index)
{
    const rt_control *attributes = &node->region->attributes;
    const ir_graph *body = node->region->bodies[index];
    int first = rt_control_first_operand(attributes, index);
    bool has_risen = false;
    for (int i = 0; i < body->inputs.count; i++) {
        bool is_state = attributes->is_loop && first + i < attributes->result_count;
        has_risen |= join_into(all, body->inputs.items[i],
                               is_state ? of_result(all, known, node, first + i, -1)
                                        : lookup(all, node->operands[first + i]));
    }
    if (!attributes->is_loop)
        return;
    has_risen |= join_into(all, facts_loop_counter(facts_of_body(known, node, 0)),
                           of_trip_count(all, node->region));
    int start = body->parameters.count - attributes->varying_count;
    for (int i = 0; i < attributes->varying_count; i++) {
        int place = attributes->varying[i];
        has_risen |= join_into(
            all, body->parameters.items[start + i],
            of_result(all, known, node, first + (place / DG_MAX_RANK), place % DG_MAX_RANK));
    }
    all->must_repeat |= has_risen;
}

static void propagate_through_graph(magnitudes *all, const ir_graph *graph, facts *known)
{
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        if (node->op == IR_REGION) {
            for (int body = 0; body < rt_control_body_count(&node->region->attributes); body++) {
                propagate_into_body(all, known, node, body);
                propagate_through_graph(all, node->region->bodies[body],
                                        facts_of_body(known, node, body));
                propagate_into_body(all, known, node, body);
            }
            continue;
        }
        magnitude computed = of_node(all, known, node);
        join_into(all, node, computed);
        if (node->op == IR_BIND)
            join_into(all, node->bind.symbol, computed);
    }
}

magnitudes *magnitudes_of(const ir_graph *graph, facts *known)
{
    magnitudes *all = ARENA_NEW(scratch(), magnitudes);
    *all = (magnitudes){scratch(), .must_repeat = true};
    while (all->must_repeat) {
        all->must_repeat = false;
        propagate_through_graph(all, graph, known);
    }
    return all;
}
