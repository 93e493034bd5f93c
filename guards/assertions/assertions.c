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

/* The length of a stage in bound_long_chain. Well below the depth at which value analysis gives
 * up. */
#define MAX_UNBOUNDED_CHAIN 100

/* One graph, and the assertions collected from it and its bodies so far. */
typedef struct scope {
    const ir_graph *graph;
    facts *known;
    const ir_node *region; /* NULL for the outermost graph. */
    const magnitudes *magnitudes;
    assertion_vec list;
} scope;

static assertion_vec assertions_in(const ir_graph *graph, facts *known, const ir_node *region,
                                   const magnitudes *all);

static assertion undecided_assertion(const scope *current, const ir_node *node, const char *where)
{
    return (assertion){where,
                       .graph = current->graph,
                       .node = node,
                       .reached = sym_const(1),
                       .may_pass = sym_const(1),
                       .has_unknown_bound = true};
}

/* The assertion for an index check's lower or upper limit. If an expression grows too large, the
 * assertion is left undecided. */
static assertion index_limit_assertion(const scope *current, const ir_node *node, bool is_upper)
{
    assertion fallback = undecided_assertion(current, node, node->where);
    fallback.is_upper = is_upper;
    fallback.why = arena_format(scratch(), "each index must lie within a size of %s",
                                sym_text(node->check.limit));
    CATCH(frame) {
        raise_unless_too_large();
        return fallback;
    }
    assertion result = fallback;
    bounds index = facts_bounds(current->known, node->operands[0]);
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
    result.is_unbounded_by_input = is_unbounded && index.is_input_unbounded;
    result.has_unknown_bound = is_unbounded && !index.is_input_unbounded;
    return result;
}

static void add_conditions(scope *current, const ir_node *node, const ir_check_vec *checks)
{
    for (int i = 0; i < checks->count; i++) {
        const ir_check *each = &checks->items[i];
        assertion result = undecided_assertion(current, node, each->where);
        result.why = each->why;
        result.condition = result.safe = result.may_pass = each->condition;
        result.span_fits = sym_const(1);
        result.has_unknown_bound = false;
        VEC_PUSH(scratch(), &current->list, result);
    }
}

static assertion byte_limit(const scope *current, byte_limit_walk *shapes, const ir_node *node)
{
    assertion fallback = undecided_assertion(current, NULL, node->where);
    fallback.why = "the bytes of a tensor whose size is computed must not overflow 64 bits";
    fallback.is_byte_limit = true;
    fallback.may_be_set_by_data = byte_limit_may_be_set_by_data(shapes, node);
    CATCH(frame) {
        raise_unless_too_large();
        return fallback;
    }
    assertion result = fallback;
    result.condition = result.safe = byte_limit_of(shapes, node);
    result.span_fits = sym_const(1);
    result.has_unknown_bound = false;
    return result;
}

static enclosing_body enclosing_body_of(const ir_node *region, int body)
{
    enclosing_body entry = {region, .body = body};
    if (region->region->attributes.is_loop)
        return entry;
    sym holds = region->region->integers.items[0];
    sym fails = sym_not(holds);
    const sym_atom *atom = sym_as_atom(holds);
    /* An equality is keyed by its negation, so that `a == b` and `a != b` share a key. */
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

static void add_body(scope *current, const ir_node *region, int body)
{
    assertion_vec inner =
        assertions_in(region->region->bodies[body], facts_of_body(current->known, region, body),
                      region, current->magnitudes);
    enclosing_body entry = enclosing_body_of(region, body);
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
        each.enclosing = (enclosing_body_vec){0};
        VEC_PUSH(scratch(), &each.enclosing, entry);
        for (int k = 0; k < inner.items[i].enclosing.count; k++) {
            VEC_PUSH(scratch(), &each.enclosing, inner.items[i].enclosing.items[k]);
            move_outward(&each.enclosing.items[k + 1].avoidable);
        }
        VEC_PUSH(scratch(), &current->list, each);
    }
}

/* Asserts that what a loop collects has the same sizes in every iteration. A size that is computed
 * inside the body may differ between iterations, and then the collected values cannot be
 * stacked. */
static void add_collected_sizes_assertion(scope *current, const ir_node *loop)
{
    const ir_graph *body = loop->region->bodies[0];
    facts *inside = facts_of_body(current->known, loop, 0);
    assertion result = undecided_assertion(current, loop, loop->where);
    result.why = "what a loop collects must have the same sizes in every iteration";
    result.reached = sym_gt(loop->region->integers.items[0], sym_const(1));
    for (int i = 0; i < loop->region->attributes.collected_count; i++) {
        const dg_shape *sizes = &body->outputs.items[i]->shape;
        for (int axis = 0; axis < sizes->rank; axis++) {
            const sym_symbol *local = facts_local_symbol(sym_simplify(sizes->sizes[axis]));
            if (local && local != facts_loop_counter(inside)) {
                VEC_PUSH(scratch(), &current->list, result);
                return;
            }
        }
    }
}

/* Eliminates the local symbols universally. If one is unbounded and `check` is not NULL, records
 * the reason in `check`. */
static sym for_all_data(const scope *current, sym condition, assertion *check)
{
    for (const sym_symbol *local = NULL; (local = facts_local_symbol(condition));) {
        bounds values = facts_of_symbol(current->known, local);
        condition = sym_and(values.valid, sym_for_all(condition, local, values.values));
        if (check && !interval_is_finite(values.values))
            *(values.is_input_unbounded ? &check->is_unbounded_by_input
                                        : &check->has_unknown_bound) = true;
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
static sym for_some_data(const scope *current, sym_vec conditions, const assertion *passing)
{
    for (const sym_symbol *local = NULL; (local = newest_local(&conditions));) {
        bounds values = facts_of_symbol(current->known, local);
        if (passing && local == facts_loop_counter(current->known))
            at_certain_iterations(&conditions, local, values.values,
                                  !current->region->region->attributes.may_stop &&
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
static sym_vec may_pass_with_earlier(const scope *current, int index)
{
    sym_vec together = list_of(current->list.items[index].may_pass);
    const sym_symbol *local = facts_local_symbol(together.items[0]);
    for (int i = index - 1; local && i >= 0 && i >= index - MAX_JOINT_CONDITIONS; i--) {
        const assertion *earlier = &current->list.items[i];
        if (earlier->enclosing.count == 0 && sym_uses(earlier->may_pass, local))
            VEC_PUSH(scratch(), &together, earlier->may_pass);
    }
    return together;
}

static assertion without_locals(const scope *current, int index)
{
    assertion *original = &current->list.items[index];
    CATCH(frame) {
        raise_unless_too_large();
        assertion fallback = *original;
        fallback.reached = fallback.may_pass = sym_const(1);
        fallback.safe = fallback.span_fits = sym_const(0);
        fallback.has_unknown_bound = true;
        for (int i = 0; i < fallback.enclosing.count; i++)
            fallback.enclosing.items[i].avoidable = sym_const(1);
        return fallback;
    }
    assertion result = *original;
    result.reached = for_some_data(current, list_of(result.reached), NULL);
    result.safe = for_all_data(current, result.safe, &result);
    result.span_fits = for_all_data(current, result.span_fits, NULL);
    result.may_pass = for_some_data(current, may_pass_with_earlier(current, index), original);
    for (int i = 0; i < result.enclosing.count; i++) {
        sym *avoidable = &result.enclosing.items[i].avoidable;
        *avoidable = for_some_data(current, list_of(*avoidable), NULL);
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
    scope current = {graph, known, region, all, {0}};
    if (region)
        add_conditions(&current, NULL, &graph->requirements);
    byte_limit_walk shapes = {scratch(), .known = known, .magnitudes = all};
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        if (byte_limit_applies(&shapes, node))
            VEC_PUSH(scratch(), &current.list, byte_limit(&current, &shapes, node));
        if (node->op == IR_BIND)
            add_conditions(&current, node, &node->bind.assertions);
        for (int end = 0; node->op == IR_CHECK_INDEX && !node->check.is_required && end < 2; end++)
            VEC_PUSH(scratch(), &current.list, index_limit_assertion(&current, node, end == 0));
        for (int body = 0;
             node->op == IR_REGION && body < rt_control_body_count(&node->region->attributes);
             body++)
            add_body(&current, node, body);
        if (node->op == IR_REGION && node->region->attributes.is_loop)
            add_collected_sizes_assertion(&current, node);
    }
    assertion_vec eliminated = {0};
    for (int i = 0; i < current.list.count; i++)
        VEC_PUSH(scratch(), &eliminated, without_locals(&current, i));
    return eliminated;
}

assertion_vec assertions_of(const ir_graph *graph, const interval *const *inputs)
{
    facts *known = facts_new(graph, FACTS_FOR_VERDICTS, inputs);
    bound_long_chains(graph, known);
    return assertions_in(graph, known, NULL, magnitudes_of(graph, known));
}
