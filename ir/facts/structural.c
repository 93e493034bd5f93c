/* Transfer rules for value bounds: the primitives that create, move and reduce elements. */
#include <math.h>

#include "base/integer.h"
#include "ir/elements.h"
#include "ir/facts/rules.h"
#include "ir/fold.h"

/* A larger constant is assumed to be a weight and is not scanned, unless it may hold indices. */
#define MAX_SCANNED_ELEMENTS 4096
/* The limit on a tensor's bytes also limits its elements. */
#define MAX_ELEMENTS 0x1p38

bounds bounds_of_input(facts *known, const ir_node *node)
{
    if (known->outer)
        return bounds_of_body_input(known, node);
    const interval *assumed = known->assumed_inputs ? known->assumed_inputs[node->input] : NULL;
    return assumed ? bounds_within(*assumed) : bounds_unknown(true);
}

interval facts_of_constant(const ir_node *node)
{
    const rt_tensor *value = ir_constant_value(node);
    sym_range range = {INT64_MAX, INT64_MIN};
    for (int64_t i = 0, count = rt_tensor_numel(value); i < count; i++) {
        int64_t element = element_load_int(node->dtype, element_at(node->dtype, value->data, i));
        range = (sym_range){int_min(range.min, element), int_max(range.max, element)};
    }
    return interval_of_range(range);
}

static bounds float_constant(const ir_node *node)
{
    const rt_tensor *value = ir_constant_value(node);
    double min = INFINITY;
    double max = -INFINITY;
    for (int64_t i = 0, count = rt_tensor_numel(value); i < count; i++) {
        double element = element_load_float(node->dtype, element_at(node->dtype, value->data, i));
        if (isnan(element))
            return bounds_unknown(false);
        min = fmin(min, floor(element));
        max = fmax(max, ceil(element));
    }
    /* A mask's huge fill value has no usable bound, but its sign is worth keeping. */
    min = min < 0x1p53 ? min : 0;
    max = max > -0x1p53 ? max : 0;
    return bounds_within(interval_of_range((sym_range){
        fabs(min) < 0x1p53 ? (int64_t)min : INT64_MIN,
        fabs(max) < 0x1p53 ? (int64_t)max : INT64_MAX,
    }));
}

bounds bounds_of_constant(facts *known, const ir_node *node)
{
    (void)known;
    int64_t count = shape_numel(&node->shape).value;
    if (count == 0)
        return bounds_within(interval_at(sym_const(0)));
    if (dtype_is_float(node->dtype))
        return count > MAX_SCANNED_ELEMENTS ? bounds_unknown(false) : float_constant(node);
    if (count > MAX_SCANNED_ELEMENTS && dg_dtype_size(node->dtype) == 1)
        return bounds_within(
            interval_of_range((sym_range){dtype_min(node->dtype), dtype_max(node->dtype)}));
    interval values = facts_of_constant(node);
    bool is_readable = node->dtype != DG_UINT64 || values.min.value >= 0;
    /* INT64_MAX and INT64_MIN mean unbounded, which is wrong for a lower and an upper bound. */
    if (values.min.value == INT64_MAX)
        values.min.value--;
    if (values.max.value == INT64_MIN)
        values.max.value++;
    return is_readable ? bounds_within(values) : bounds_unknown(false);
}

bounds bounds_of_ints(facts *known, const ir_node *node)
{
    (void)known;
    interval all = interval_at(node->ints[0]);
    for (int64_t i = 1, count = shape_numel(&node->shape).value; i < count; i++)
        all = interval_hull(all, interval_at(node->ints[i]));
    return bounds_within(all);
}

bounds bounds_of_indices(facts *known, const ir_node *node)
{
    (void)known;
    bounds result =
        bounds_within((interval){sym_const(0), sym_offset(node->shape.sizes[node->axis], -1)});
    result.magnitude = MAX_ELEMENTS;
    return result;
}

bounds bounds_of_source(facts *known, const ir_node *node)
{
    return facts_bounds(known, node->operands[0]);
}

/* The source axis that this axis of the view maps to, or -1 if another axis maps to it too. */
static int source_axis_of(const ir_node *view, int axis)
{
    int source = view->view->axes[axis];
    for (int other = 0; other < view->shape.rank; other++) {
        if (other != axis && view->view->axes[other] == source &&
            !sym_is(view->shape.sizes[other], 1))
            return -1;
    }
    return source;
}

/* A node that contains all the elements at one position on an axis, such as one size in a shape or
 * one column of coordinates. If they come from one operand of a concat, this is that operand. */
static const ir_node *part_at(const ir_node *node, int axis, sym index)
{
    if (node->op == IR_VIEW && source_axis_of(node, axis) >= 0) {
        int source = source_axis_of(node, axis);
        index = sym_add(node->view->starts[source], sym_mul(index, node->view->steps[axis]));
        const ir_node *part = part_at(node->operands[0], source, index);
        return part == node->operands[0] ? node : part;
    }
    if (node->op == IR_GATHER && axis != node->axis) {
        const ir_node *part = part_at(node->operands[0], axis, index);
        return part == node->operands[0] ? node : part;
    }
    for (int i = 0; node->op == IR_CONCAT && axis == node->axis && sym_is_const(index) &&
                    i < node->operand_count;
         i++) {
        index = sym_sub(index, node->operands[i]->shape.sizes[axis]);
        if (sym_is_const(index) && index.value < 0)
            return node->operands[i];
    }
    return node;
}

static const ir_node *part_viewed(const ir_node *view)
{
    const ir_node *source = view->operands[0];
    uint32_t moving = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->view->axes[axis] >= 0 && !sym_is(view->shape.sizes[axis], 1))
            moving |= 1U << view->view->axes[axis];
    }
    for (int axis = 0; axis < source->shape.rank; axis++) {
        const ir_node *part =
            moving >> axis & 1 ? source : part_at(source, axis, view->view->starts[axis]);
        if (part != source)
            return part;
    }
    return source;
}

bounds bounds_of_gather(facts *known, const ir_node *node)
{
    const ir_node *source = node->operands[0];
    const ir_node *index = node->operands[1];
    while (index->op == IR_VIEW)
        index = index->operands[0];
    if (index->op == IR_CONSTANT && sym_is(shape_numel(&index->shape), 1))
        source = part_at(source, node->axis, facts_of_constant(index).min);
    return facts_bounds(known, source);
}

/* Part of a list, such as a table's first n entries, has tighter bounds than the whole. */
static bool bounds_from_expression(const ir_node *node, interval *out)
{
    dg_shape at = node->shape;
    for (int axis = 0; axis < at.rank; axis++)
        at.sizes[axis] = sym_new_index(node->graph->env, "i", at.sizes[axis]);
    if (!ir_element(node, at.sizes, &(ir_element_rules){0}, &out->min))
        return false;
    out->max = out->min;
    for (int axis = 0; axis < at.rank; axis++) {
        const sym_symbol *index = sym_as_symbol(at.sizes[axis]);
        if (index && !(sym_extreme_over(out->min, index, false, &out->min) &&
                       sym_extreme_over(out->max, index, true, &out->max)))
            return false;
    }
    return true;
}

bounds bounds_of_view(facts *known, const ir_node *node)
{
    bounds whole = facts_bounds(known, part_viewed(node));
    interval tighter;
    const ir_node *source = node->operands[0];
    bool has_known_elements =
        source->origin == IR_FROM_CONSTANTS || source->op == IR_INTS || source->op == IR_IOTA;
    bool may_be_tighter = known->purpose == FACTS_FOR_VERDICTS && has_known_elements &&
                          !interval_is_point(whole.values);
    return may_be_tighter && bounds_from_expression(node, &tighter) && interval_is_finite(tighter)
               ? bounds_within(tighter)
               : whole;
}

bounds bounds_of_parts(facts *known, const ir_node *node)
{
    bounds all = facts_bounds(known, node->operands[0]);
    for (int i = 1; i < node->operand_count; i++)
        all = bounds_union(all, facts_bounds(known, node->operands[i]));
    return all;
}

/* Bounds on a sum of between `min_count` and `max_count` terms. */
static bounds sums_of(bounds term, sym min_count, sym max_count)
{
    bounds result =
        bounds_from(interval_mul(term.values, (interval){min_count, max_count}), term, term);
    result.may_be_nan |= !interval_is_finite(term.values);
    if (interval_is_finite(term.values))
        result.magnitude = term.magnitude * fmin((double)sym_range_of(max_count).max, MAX_ELEMENTS);
    return result;
}

/* Bounds on a product of any number of factors, which exist only for factors from -1 to 1. */
static bounds products_of(bounds factor)
{
    sym_range range = interval_range(factor.values);
    if (range.min < -1 || range.max > 1)
        return bounds_unknown(factor.is_input_unbounded);
    return bounds_from(interval_of_range((sym_range){range.min, 1}), factor, factor);
}

bounds bounds_of_scatter(facts *known, const ir_node *node)
{
    bounds base = facts_bounds(known, node->operands[0]);
    bounds updates = facts_bounds(known, node->operands[2]);
    if (node->combine == IR_MUL)
        return products_of(bounds_union(base, updates));
    if (node->combine != IR_ADD)
        return bounds_union(base, updates);
    bounds added = sums_of(updates, sym_const(0), node->operands[2]->shape.sizes[node->axis]);
    bounds result = bounds_from(interval_add(base.values, added.values), base, added);
    result.may_be_nan |= !interval_is_finite(result.values);
    if (interval_is_finite(result.values))
        result.magnitude = base.magnitude + added.magnitude;
    return result;
}

bounds bounds_of_reduction(facts *known, const ir_node *node)
{
    const ir_node *source = node->operands[0];
    bounds element_bounds = facts_bounds(known, source);
    uint32_t axes = node->op == IR_SCAN ? 1U << node->axis : node->axes;
    sym count = sym_const(1);
    for (int axis = 0; axis < source->shape.rank; axis++)
        count = axes >> axis & 1 ? sym_mul(count, source->shape.sizes[axis]) : count;
    if (node->combine == IR_MUL)
        return products_of(element_bounds);
    if (node->combine == IR_ADD)
        return sums_of(element_bounds, node->op == IR_SCAN ? sym_const(1) : count, count);
    /* An empty min or max gives the dtype's highest or lowest value. */
    sym is_nonempty = sym_gt(count, sym_const(0));
    if (node->op == IR_REDUCE && !sym_prove(is_nonempty)) {
        if (node->dtype == DG_BOOL)
            return bounds_unknown(false);
        element_bounds.valid = sym_and(element_bounds.valid, is_nonempty);
    }
    return element_bounds;
}

bounds bounds_of_contraction(facts *known, const ir_node *node)
{
    if (known->purpose == FACTS_FOR_KERNELS && dtype_is_float(node->dtype))
        return bounds_unknown(false);
    bounds a = facts_bounds(known, node->operands[0]);
    bounds b = facts_bounds(known, node->operands[1]);
    const dg_shape *right = &node->operands[1]->shape;
    int first = node->op == IR_MATMUL ? right->rank - 2 : 1;
    sym count = sym_product(&right->sizes[first], right->rank - 1 - first);
    bounds term = bounds_from(interval_mul(a.values, b.values), a, b);
    term.may_be_nan |= !interval_is_finite(a.values) || !interval_is_finite(b.values);
    return sums_of(term, count, count);
}

bounds bounds_of_checked_index(facts *known, const ir_node *node)
{
    sym limit = node->check.limit;
    interval allowed = {node->check.wraps ? sym_neg(limit) : sym_const(0), sym_offset(limit, -1)};
    bounds index_bounds = facts_bounds(known, node->operands[0]);
    bool helps = known->purpose == FACTS_FOR_VERDICTS && sym_is(index_bounds.valid, 1);
    return bounds_within(helps ? interval_meet(allowed, index_bounds.values) : allowed);
}
