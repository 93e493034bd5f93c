/* Collects assertions from the innermost body outwards. Each graph eliminates its local symbols
 * from their conditions, and passes them to the enclosing graph. */
#include "guards/assertions/assertions.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "guards/assertions/byte_limit.h"
#include "ir/internal.h"
#include "symbolic/eliminate.h"
#include "symbolic/nested.h"

/* How many earlier conditions on the same sizes are considered together with each assertion. */
#define MAX_JOINT_CONDITIONS 16

/* Well below the depth at which the analysis of values gives up. */
#define MAX_UNBOUNDED_CHAIN 100

typedef struct scope {
    const ir_graph *graph;
    facts *known;
    const ir_node *region; /* NULL for the outermost graph. */
    const magnitudes *magnitudes;
    assertion_vec found;
} scope;

static assertion_vec assertions_in(const ir_graph *graph, facts *known, const ir_node *region,
                                   const magnitudes *all);

static assertion undecided(const scope *own, const ir_node *node, const char *where)
{
    return (assertion){where,
                       .graph = own->graph,
                       .node = node,
                       .reached = sym_const(1),
                       .may_pass = sym_const(1),
                       .has_unknown_bound = true};
}

/* If an expression grows too large, the assertion is left undecided. */
static assertion index_end(const scope *own, const ir_node *node, bool is_upper)
{
    assertion blank = undecided(own, node, node->where);
    blank.is_upper = is_upper;
    blank.why = arena_format(scratch(), "each index must lie within a size of %s",
                             sym_text(node->check.limit));
    CATCH(frame) {
        raise_unless_too_large();
        return blank;
    }
    assertion result = blank;
    bounds index = facts_bounds(own->known, node->operands[0]);
    sym limit = node->check.limit;
    interval first = interval_at(node->check.wraps ? sym_neg(limit) : sym_const(0));
    interval last = interval_at(sym_offset(limit, -1));
    interval one = interval_at(sym_const(1));
    result.reached = sym_ne(shape_numel(&node->shape), sym_const(0));
    result.safe = sym_and(index.valid, is_upper ? interval_at_most(index.values, last)
                                                : interval_at_most(first, index.values));
    sym all_outside = is_upper ? interval_at_most(interval_at(limit), index.values)
                               : interval_at_most(interval_add(index.values, one), first);
    sym fails = sym_or(sym_eq(limit, sym_const(0)), sym_and(index.valid, all_outside));
    result.may_pass = sym_not(sym_and(result.reached, fails));
    result.span_fits = interval_at_most(interval_sub(index.values, index.values), last);
    bool is_unbounded = interval_is_unbounded(is_upper ? index.values.max : index.values.min);
    result.is_unbounded_by_input = is_unbounded && index.is_open;
    result.has_unknown_bound = is_unbounded && !index.is_open;
    return result;
}

static void add_conditions(scope *own, const ir_node *node, const ir_check_vec *checks)
{
    for (int i = 0; i < checks->count; i++) {
        const ir_check *each = &checks->items[i];
        assertion result = undecided(own, node, each->where);
        result.why = each->why;
        result.condition = result.safe = result.may_pass = each->condition;
        result.span_fits = sym_const(1);
        result.has_unknown_bound = false;
        VEC_PUSH(scratch(), &own->found, result);
    }
}

static assertion byte_limit(const scope *own, computed_shapes *shapes, const ir_node *node)
{
    assertion blank = undecided(own, NULL, node->where);
    blank.why = "the bytes of a tensor whose size is computed must not overflow 64 bits";
    blank.is_byte_limit = true;
    blank.may_be_set_by_data = byte_limit_may_be_set_by_data(shapes, node);
    CATCH(frame) {
        raise_unless_too_large();
        return blank;
    }
    assertion result = blank;
    result.condition = result.safe = byte_limit_of(shapes, node);
    result.span_fits = sym_const(1);
    result.has_unknown_bound = false;
    return result;
}

static body_entry entry_into(const ir_node *region, int body)
{
    body_entry entry = {region, .body = body};
    if (region->region->attributes.is_loop)
        return entry;
    sym holds = region->region->integers.items[0];
    sym fails = sym_not(holds);
    const sym_atom *atom = sym_as_atom(holds);
    bool is_negated = atom && atom->kind == SYM_EQ && fails.expr;
    entry.key = is_negated ? fails.expr : holds.expr;
    entry.side = (body == 0) != is_negated;
    entry.avoidable = body == 0 ? fails : holds;
    return entry;
}

static void move_outward(sym *condition)
{
    ENSURE(sym_to_outer(*condition, NULL, sym_const(0), condition));
}

static void add_body(scope *own, const ir_node *region, int body)
{
    assertion_vec inner =
        assertions_in(region->region->bodies[body], facts_of_body(own->known, region, body), region,
                      own->magnitudes);
    body_entry entry = entry_into(region, body);
    bool is_loop = region->region->attributes.is_loop;
    sym control = region->region->integers.items[0];
    sym entered = is_loop ? sym_gt(control, sym_const(0)) : body ? sym_not(control) : control;
    for (int i = 0; i < inner.count; i++) {
        assertion each = inner.items[i];
        move_outward(&each.reached);
        move_outward(&each.safe);
        move_outward(&each.may_pass);
        move_outward(&each.span_fits);
        each.reached = sym_and(entered, each.reached);
        if (is_loop)
            each.may_pass = sym_implies(entered, each.may_pass);
        each.enclosing = (body_entry_vec){0};
        VEC_PUSH(scratch(), &each.enclosing, entry);
        for (int k = 0; k < inner.items[i].enclosing.count; k++) {
            VEC_PUSH(scratch(), &each.enclosing, inner.items[i].enclosing.items[k]);
            move_outward(&each.enclosing.items[k + 1].avoidable);
        }
        VEC_PUSH(scratch(), &own->found, each);
    }
}

/* A size that is computed inside the body may differ between iterations, and then the collected
 * values cannot be stacked. */
static void add_collected(scope *own, const ir_node *loop)
{
    const ir_graph *body = loop->region->bodies[0];
    facts *inside = facts_of_body(own->known, loop, 0);
    assertion result = undecided(own, loop, loop->where);
    result.why = "what a loop collects must have the same sizes in every iteration";
    result.reached = sym_gt(loop->region->integers.items[0], sym_const(1));
    for (int i = 0; i < loop->region->attributes.collected_count; i++) {
        const shape *sizes = &body->outputs.items[i]->shape;
        for (int axis = 0; axis < sizes->rank; axis++) {
            const sym_symbol *local = facts_local_symbol(sym_simplify(sizes->sizes[axis]));
            if (local && local != facts_loop_counter(inside)) {
                VEC_PUSH(scratch(), &own->found, result);
                return;
            }
        }
    }
}

static sym for_all_data(const scope *own, sym condition, assertion *subject)
{
    for (const sym_symbol *local = NULL; (local = facts_local_symbol(condition));) {
        bounds values = facts_of_symbol(own->known, local);
        condition = sym_and(values.valid, sym_for_all(condition, local, values.values));
        if (subject && !interval_is_finite(values.values))
            *(values.is_open ? &subject->is_unbounded_by_input : &subject->has_unknown_bound) =
                true;
    }
    return condition;
}

static const sym_symbol *newest_local(const sym_vec *conditions)
{
    const sym_symbol *newest = NULL;
    for (int i = 0; i < conditions->count; i++) {
        const sym_symbol *local = facts_local_symbol(conditions->items[i]);
        newest = local && (!newest || local->id > newest->id) ? local : newest;
    }
    return newest;
}

/* Instantiates the conditions at the iterations that are sure to run: the first, and the last
 * unless the loop may exit early. */
static void at_certain_iterations(sym_vec *conditions, const sym_symbol *iteration,
                                  interval iterations, bool takes_last)
{
    for (int i = 0, count = conditions->count; i < count; i++) {
        if (takes_last)
            VEC_PUSH(scratch(), conditions,
                     sym_substitute(conditions->items[i], iteration, iterations.max));
        conditions->items[i] = sym_substitute(conditions->items[i], iteration, iterations.min);
    }
}

/* Eliminates the local symbols existentially. If `passing` is set, the conditions are that
 * assertion's, and must hold in every iteration. */
static sym for_some_data(const scope *own, sym_vec conditions, const assertion *passing)
{
    for (const sym_symbol *local = NULL; (local = newest_local(&conditions));) {
        bounds values = facts_of_symbol(own->known, local);
        if (passing && local == facts_loop_counter(own->known))
            at_certain_iterations(&conditions, local, values.values,
                                  !own->region->region->attributes.may_stop &&
                                      passing->enclosing.count == 0);
        else
            sym_exists(&conditions, local,
                       sym_prove(values.valid) ? values.values : interval_all());
    }
    return conditions.count == 1 ? conditions.items[0]
                                 : sym_all(conditions.items, conditions.count);
}

static sym_vec list_of(sym condition)
{
    sym_vec list = {0};
    VEC_PUSH(scratch(), &list, condition);
    return list;
}

/* The assertion's `may_pass`, with those of earlier assertions on the same symbol, which all data
 * that gets here has passed. */
static sym_vec with_earlier(const scope *own, int index)
{
    sym_vec together = list_of(own->found.items[index].may_pass);
    const sym_symbol *local = facts_local_symbol(together.items[0]);
    for (int i = index - 1; local && i >= 0 && i >= index - MAX_JOINT_CONDITIONS; i--) {
        const assertion *earlier = &own->found.items[i];
        if (earlier->enclosing.count == 0 && sym_uses(earlier->may_pass, local))
            VEC_PUSH(scratch(), &together, earlier->may_pass);
    }
    return together;
}

static assertion without_locals(const scope *own, int index)
{
    assertion *given = &own->found.items[index];
    CATCH(frame) {
        raise_unless_too_large();
        assertion blank = *given;
        blank.reached = blank.may_pass = sym_const(1);
        blank.safe = blank.span_fits = sym_const(0);
        blank.has_unknown_bound = true;
        for (int i = 0; i < blank.enclosing.count; i++)
            blank.enclosing.items[i].avoidable = sym_const(1);
        return blank;
    }
    assertion result = *given;
    result.reached = for_some_data(own, list_of(result.reached), NULL);
    result.safe = for_all_data(own, result.safe, &result);
    result.span_fits = for_all_data(own, result.span_fits, NULL);
    result.may_pass = for_some_data(own, with_earlier(own, index), given);
    for (int i = 0; i < result.enclosing.count; i++) {
        sym *avoidable = &result.enclosing.items[i].avoidable;
        *avoidable = for_some_data(own, list_of(*avoidable), NULL);
    }
    return result;
}

/* Bounds are found by recursion of limited depth, so a long chain of integer ops is bounded in
 * stages. `lengths` has, by node id, the length of the chain since the last stage. */
static void bound_long_chain(facts *known, const ir_node *node, int *lengths)
{
    if (dtype_is_float(node->dtype) || node->op == IR_REGION || node->op == IR_CALL)
        return;
    int length = 0;
    for (int i = 0; i < node->operand_count; i++)
        length = (int)int_max(length, lengths[node->operands[i]->id]);
    lengths[node->id] = (length + 1) % MAX_UNBOUNDED_CHAIN;
    if (lengths[node->id] == 0)
        facts_bounds(known, node);
}

static void bound_long_chains(const ir_graph *graph, facts *known)
{
    int *lengths = ARENA_ARRAY(scratch(), int, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        bound_long_chain(known, node, lengths);
        for (int body = 0;
             node->op == IR_REGION && body < rt_control_body_count(&node->region->attributes);
             body++)
            bound_long_chains(node->region->bodies[body], facts_of_body(known, node, body));
    }
}

static assertion_vec assertions_in(const ir_graph *graph, facts *known, const ir_node *region,
                                   const magnitudes *all)
{
    scope own = {graph, known, region, all, {0}};
    if (region)
        add_conditions(&own, NULL, &graph->requirements);
    computed_shapes shapes = {scratch(), .known = known, .magnitudes = all};
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        if (byte_limit_applies(&shapes, node))
            VEC_PUSH(scratch(), &own.found, byte_limit(&own, &shapes, node));
        if (node->op == IR_BIND)
            add_conditions(&own, node, &node->bind.assertions);
        for (int end = 0; node->op == IR_CHECK_INDEX && !node->check.is_required && end < 2; end++)
            VEC_PUSH(scratch(), &own.found, index_end(&own, node, end == 0));
        for (int body = 0;
             node->op == IR_REGION && body < rt_control_body_count(&node->region->attributes);
             body++)
            add_body(&own, node, body);
        if (node->op == IR_REGION && node->region->attributes.is_loop)
            add_collected(&own, node);
    }
    assertion_vec closed = {0};
    for (int i = 0; i < own.found.count; i++)
        VEC_PUSH(scratch(), &closed, without_locals(&own, i));
    return closed;
}

assertion_vec assertions_of(const ir_graph *graph, const interval *const *inputs)
{
    facts *known = facts_new(graph, FACTS_FOR_VERDICTS, inputs);
    bound_long_chains(graph, known);
    return assertions_in(graph, known, NULL, magnitudes_of(graph, known));
}
