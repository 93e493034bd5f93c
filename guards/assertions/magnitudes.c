#include "guards/assertions/magnitudes.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"

/* A loop's limit of this many iterations stands for none. */
#define ENDLESS INT32_MAX

struct magnitudes {
    arena *owner;
    map by_subject;   /* By node and by symbol. */
    bool must_repeat; /* A loop's state has risen since its body was walked. */
};

/* A value or a size that enters or leaves a body. */
typedef struct crossing {
    facts *known;
    const ir_node *node;
    int axis; /* -1 for the elements. */
} crossing;

static magnitude higher(magnitude a, magnitude b)
{
    return a > b ? a : b;
}

/* What remains of a value that only decides something. */
static magnitude deciding(magnitude a)
{
    return a == SET_BY_DIMS ? a : LOWERED_BY_DATA;
}

static magnitude noted(const magnitudes *all, const void *subject)
{
    const magnitude *known = map_get_pointer(&all->by_subject, subject);
    return known ? *known : SET_BY_DIMS;
}

/* Returns whether the subject's magnitude rose. */
static bool note(magnitudes *all, const void *subject, magnitude own)
{
    if (own <= noted(all, subject))
        return false;
    *map_at_pointer(all->owner, &all->by_subject, subject) =
        ARENA_COPY(all->owner, magnitude, &own, 1);
    return true;
}

magnitude magnitude_of_size(const magnitudes *all, sym size)
{
    sym_symbol_vec symbols = {0};
    if (sym_newest_unbacked(size))
        sym_collect(scratch(), size, &symbols);
    magnitude found = SET_BY_DIMS;
    for (int i = 0; i < symbols.count; i++)
        found = higher(found, noted(all, sym_outermost(symbols.items[i])));
    return found;
}

static magnitude of_sizes(const magnitudes *all, const sym *sizes, int count)
{
    magnitude found = SET_BY_DIMS;
    for (int i = 0; i < count; i++)
        found = higher(found, magnitude_of_size(all, sizes[i]));
    return found;
}

static magnitude of_crossing(const magnitudes *all, crossing a)
{
    return a.axis < 0 ? noted(all, a.node) : magnitude_of_size(all, a.node->shape.sizes[a.axis]);
}

static bool has_bound(crossing a)
{
    CATCH(frame) {
        raise_unless_too_large();
        return false;
    }
    bounds own = a.axis < 0
                     ? facts_bounds(a.known, a.node)
                     : (bounds){interval_at(a.node->shape.sizes[a.axis]), .valid = sym_const(1)};
    own = facts_without_locals(a.known, own);
    return !interval_is_unbounded(own.values.max) && !sym_is(own.valid, 0);
}

/* Data that may take the place of `a` must not excuse what the dims alone make of it. */
static magnitude a_or(const magnitudes *all, crossing a, magnitude other)
{
    magnitude own = of_crossing(all, a);
    bool is_hidden =
        other == SET_BY_DATA && (own == SET_BY_EITHER || (own < SET_BY_EITHER && !has_bound(a)));
    return is_hidden ? SET_BY_EITHER : higher(own, other);
}

static magnitude either(const magnitudes *all, crossing a, crossing b)
{
    return of_crossing(all, b) == SET_BY_DATA ? a_or(all, a, SET_BY_DATA)
                                              : a_or(all, b, of_crossing(all, a));
}

static magnitude of_trip_count(const magnitudes *all, const ir_region *loop)
{
    sym limit = loop->integers.items[0];
    magnitude found = magnitude_of_size(all, limit);
    const rt_control *attributes = &loop->attributes;
    if (!attributes->may_stop ||
        noted(all, loop->bodies[0]->outputs.items[attributes->result_count]) == SET_BY_DIMS)
        return found;
    return sym_range_of(limit).min >= ENDLESS ? SET_BY_DATA : higher(found, LOWERED_BY_DATA);
}

/* A result's elements, or its size along an axis. For a loop's state, in any iteration. */
static magnitude of_result(const magnitudes *all, facts *known, const ir_node *producer, int result,
                           int axis)
{
    if (producer->op != IR_REGION)
        return SET_BY_DATA;
    const ir_region *region = producer->region;
    crossing first = {facts_of_body(known, producer, 0), region->bodies[0]->outputs.items[result],
                      axis};
    if (!region->attributes.is_loop) {
        crossing second = {facts_of_body(known, producer, 1),
                           region->bodies[1]->outputs.items[result], axis};
        return higher(either(all, first, second),
                      deciding(magnitude_of_size(all, region->integers.items[0])));
    }
    magnitude trips = of_trip_count(all, region);
    if (result < region->attributes.collected_count) {
        first.axis -= axis > 0;
        return axis == 0 ? trips : higher(of_crossing(all, first), deciding(trips));
    }
    crossing initial = {known, producer->operands[result], axis};
    /* The next state follows from this one, so it cannot tell what the initial state hides. */
    return a_or(all, initial, higher(of_crossing(all, first), trips));
}

static magnitude of_node(const magnitudes *all, facts *known, const ir_node *node)
{
    const ir_node *producer = ir_producer(node);
    if (producer)
        return of_result(all, known, producer, node->result, node->op == IR_BIND ? node->axis : -1);
    magnitude found = of_sizes(all, node->shape.sizes, node->shape.rank);
    if (node->op == IR_INPUT && node->graph->is_body)
        return found;
    magnitude values = node->op == IR_INPUT ? SET_BY_DATA : SET_BY_DIMS;
    if (node->op == IR_INTS)
        values = of_sizes(all, node->ints, (int)shape_numel(&node->shape).value);
    for (int i = 0; i < node->operand_count; i++)
        values = higher(values, noted(all, node->operands[i]));
    if (node->dtype == DG_BOOL || node->op == IR_ARGSORT)
        values = deciding(values);
    else if (node->op == IR_MIN && !dtype_is_float(node->dtype))
        values = higher(deciding(values), (magnitude)int_min(noted(all, node->operands[0]),
                                                             noted(all, node->operands[1])));
    return higher(found, values);
}

static void note_entry(magnitudes *all, facts *known, const ir_node *node, int index)
{
    const rt_control *attributes = &node->region->attributes;
    const ir_graph *body = node->region->bodies[index];
    int first = rt_control_first_operand(attributes, index);
    bool has_risen = false;
    for (int i = 0; i < body->inputs.count; i++) {
        bool is_state = attributes->is_loop && first + i < attributes->result_count;
        has_risen |= note(all, body->inputs.items[i],
                          is_state ? of_result(all, known, node, first + i, -1)
                                   : noted(all, node->operands[first + i]));
    }
    if (!attributes->is_loop)
        return;
    has_risen |= note(all, facts_loop_counter(facts_of_body(known, node, 0)),
                      of_trip_count(all, node->region));
    int start = body->parameters.count - attributes->varying_count;
    for (int i = 0; i < attributes->varying_count; i++) {
        int place = attributes->varying[i];
        has_risen |=
            note(all, body->parameters.items[start + i],
                 of_result(all, known, node, first + (place / DG_MAX_RANK), place % DG_MAX_RANK));
    }
    all->must_repeat |= has_risen;
}

static void note_graph(magnitudes *all, const ir_graph *graph, facts *known)
{
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        if (node->op == IR_REGION) {
            for (int body = 0; body < rt_control_body_count(&node->region->attributes); body++) {
                note_entry(all, known, node, body);
                note_graph(all, node->region->bodies[body], facts_of_body(known, node, body));
                note_entry(all, known, node, body);
            }
            continue;
        }
        magnitude own = of_node(all, known, node);
        note(all, node, own);
        if (node->op == IR_BIND)
            note(all, node->bind.symbol, own);
    }
}

magnitudes *magnitudes_of(const ir_graph *graph, facts *known)
{
    magnitudes *all = ARENA_NEW(scratch(), magnitudes);
    *all = (magnitudes){scratch(), .must_repeat = true};
    while (all->must_repeat) {
        all->must_repeat = false;
        note_graph(all, graph, known);
    }
    return all;
}
