/* An element is invariant if it stays the same when the padded length grows. Each node is tested at
 * a symbolic index, which is followed back until it reaches invariant nodes. So a length may cancel
 * on the way, as in a table that is sliced to a window and then read from its middle. */
#include "ir/batch/length.h"

#include "base/dtype.h"
#include "base/error.h"
#include "ir/elements.h"
#include "ir/facts/facts.h"

#define MAX_STEPS 1000

typedef struct node_state {
    bool is_invariant;
    bool varies_at_padding; /* It is known to be invariant only at real positions. */
    const ir_node *blamed;
} node_state;

typedef struct length_analysis {
    arena *arena;
    const batch_labels *labels;
    masked_values *values;
    const bool *ignores_padding;
    node_state *nodes;
    sym_symbol_vec lengths;          /* The symbols of the length. */
    sym_symbol_vec varying_unbacked; /* Unbacked symbols whose values are not invariant. */
    map invariance_cache;            /* From an expression to whether it is invariant. */
    int steps;
    const ir_node *blamed;
} length_analysis;

static bool element_is_invariant(length_analysis *w, const ir_node *node, const sym *index);

static sym any_index_below(const length_analysis *w, sym extent)
{
    return sym_borrow_index(w->labels->graph->env, "i", extent);
}

/* The expression where the KV cache is empty, since only prompts skip their padding. */
static sym with_empty_cache(const batch_labels *labels, sym value)
{
    const sym_symbol *past = sym_as_symbol(sym_sub(labels->length, labels->new_positions));
    const sym_symbol *total = sym_as_symbol(labels->length);
    value = sym_simplify(value);
    if (past)
        return sym_substitute(value, past, sym_const(0));
    return total ? sym_substitute(value, total, labels->new_positions) : value;
}

static bool is_same_when_grown(const length_analysis *w, sym value, const sym_symbol *length)
{
    if (!sym_uses(value, length))
        return true;
    sym_range range = sym_range_of(length->self);
    sym headroom = range.max > INT32_MAX ? sym_const(INT32_MAX)
                                         : sym_sub(sym_const(range.max + 1), length->self);
    sym grown = sym_add(length->self, any_index_below(w, headroom));
    return sym_prove(sym_eq(value, sym_substitute(value, length, grown)));
}

static bool is_invariant(length_analysis *w, sym value)
{
    if (sym_is_const(value))
        return true;
    void **known = map_at_pointer(w->arena, &w->invariance_cache, value.expr);
    if (!*known) {
        value = with_empty_cache(w->labels, value);
        bool holds = true;
        for (int i = 0; i < w->varying_unbacked.count; i++)
            holds = holds && !sym_uses(value, w->varying_unbacked.items[i]);
        for (int i = 0; i < w->lengths.count; i++)
            holds = holds && is_same_when_grown(w, value, w->lengths.items[i]);
        *known = ARENA_COPY(w->arena, bool, &holds, 1);
    }
    return *(const bool *)*known;
}

static bool all_are_invariant(length_analysis *w, const sym *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!is_invariant(w, values[i]))
            return false;
    return true;
}

/* Splits any axis that merges rows with positions. Each factor gets its own index, because the
 * merged index depends on the length. */
static split_shape factors_of(const length_analysis *w, const ir_node *node)
{
    return label_set_split(&labels_at(w->labels, node)->set, &node->shape);
}

/* Sets the index to any position along the given axes. */
static void choose_any(const length_analysis *w, const ir_node *node, uint32_t axes, sym *index)
{
    split_shape split = factors_of(w, node);
    for (int i = 0; i < split.sizes.rank; i++) {
        int axis = split.origins[i];
        if (!(axes >> axis & 1))
            continue;
        sym size = split.sizes.sizes[i];
        sym outer = i > 0 && split.origins[i - 1] == axis ? index[axis] : sym_const(0);
        index[axis] = sym_add(sym_mul(outer, size),
                              sym_is(size, 1) ? sym_const(0) : any_index_below(w, size));
    }
}

static bool index_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    split_shape split = factors_of(w, node);
    dg_shape rest = shape_of(node->shape.rank, index);
    for (int i = split.sizes.rank - 1; i > 0; i--) {
        int axis = split.origins[i];
        if (split.origins[i - 1] != axis)
            continue;
        if (!is_invariant(w, sym_mod_positive(rest.sizes[axis], split.sizes.sizes[i])))
            return false;
        rest.sizes[axis] = sym_div_positive(rest.sizes[axis], split.sizes.sizes[i]);
    }
    return all_are_invariant(w, rest.sizes, rest.rank);
}

/* Whether the node's elements are invariant all along the given axes, at `index` on the others. */
static bool is_invariant_along(length_analysis *w, const ir_node *node, const sym *index,
                               uint32_t axes)
{
    dg_shape at = shape_of(node->shape.rank, index);
    choose_any(w, node, axes, at.sizes);
    return element_is_invariant(w, node, at.sizes);
}

/* Whether a slice of the positions covers the same real ones when the padded length grows. A slice
 * such as [:-1] does not. */
static bool has_same_real_positions(length_analysis *w, subaxis positions)
{
    sym end = sym_add(positions.offset, positions.extent);
    return sym_same(end, w->labels->length) ||
           is_invariant(w, sym_lt(any_index_below(w, w->labels->length), end));
}

/* Whether a longer row gives the reduction no more terms along the operand's axes, apart from
 * padded ones that it ignores. */
static bool has_same_terms(length_analysis *w, const ir_node *reduction, const ir_node *operand,
                           uint32_t axes)
{
    const label_set *set = &labels_at(w->labels, operand)->set;
    split_shape split = factors_of(w, operand);
    for (int i = 0; i < set->position_count && w->ignores_padding[reduction->id]; i++)
        if (has_same_real_positions(w, set->positions[i]))
            split.sizes.sizes[split.axes[set->has_rows + i]] = sym_const(1);
    for (int i = 0; i < split.sizes.rank; i++)
        if (axes >> split.origins[i] & 1 && !is_invariant(w, split.sizes.sizes[i]))
            return false;
    return true;
}

static bool matmul_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    int last = node->shape.rank - 1;
    const ir_node *left = node->operands[0];
    const ir_node *right = node->operands[1];
    return (has_same_terms(w, node, left, 1U << last) ||
            has_same_terms(w, node, right, 1U << (last - 1))) &&
           is_invariant_along(w, left, index, 1U << last) &&
           is_invariant_along(w, right, index, 1U << (last - 1));
}

static bool gather_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    dg_shape source = shape_of(node->shape.rank, index);
    if (ir_element(node->operands[1], index, &(ir_element_rules){0}, &source.sizes[node->axis]))
        return element_is_invariant(w, node->operands[0], source.sizes);
    if (!element_is_invariant(w, node->operands[1], index))
        return false;
    source.sizes[node->axis] = any_index_below(w, node->operands[0]->shape.sizes[node->axis]);
    return element_is_invariant(w, node->operands[0], source.sizes);
}

/* For an operand of a concatenation, or a pad's source: both whether `index` lies in the part and
 * the element there must be invariant. */
static bool part_is_invariant(length_analysis *w, const ir_node *whole, const ir_node *part,
                              const sym *index)
{
    sym inside = sym_const(1);
    for (int axis = 0; axis < part->shape.rank; axis++)
        if (!sym_same(part->shape.sizes[axis], whole->shape.sizes[axis]))
            inside = sym_and(inside, sym_and(sym_ge(index[axis], sym_const(0)),
                                             sym_lt(index[axis], part->shape.sizes[axis])));
    sym count = with_empty_cache(w->labels, shape_numel(&part->shape));
    return sym_is(inside, 0) || sym_is(count, 0) ||
           ((sym_same(count, with_empty_cache(w->labels, shape_numel(&whole->shape))) ||
             is_invariant(w, inside)) &&
            element_is_invariant(w, part, index));
}

static bool concat_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    dg_shape at = shape_of(node->shape.rank, index);
    for (int i = 0; i < node->operand_count; i++) {
        if (!part_is_invariant(w, node, node->operands[i], at.sizes))
            return false;
        at.sizes[node->axis] =
            sym_sub(at.sizes[node->axis], node->operands[i]->shape.sizes[node->axis]);
    }
    return true;
}

static bool pad_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    sym source[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++)
        source[axis] = sym_sub(index[axis], node->pad_before[axis]);
    return element_is_invariant(w, node->operands[1], source) &&
           part_is_invariant(w, node, node->operands[0], source);
}

static bool select_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    sym condition;
    if (ir_element(node->operands[0], index, &(ir_element_rules){0}, &condition)) {
        condition = with_empty_cache(w->labels, condition);
        if (sym_is_const(condition))
            return element_is_invariant(w, node->operands[condition.value ? 1 : 2], index);
    }
    return element_is_invariant(w, node->operands[0], index) &&
           element_is_invariant(w, node->operands[1], index) &&
           element_is_invariant(w, node->operands[2], index);
}

/* The rule for an op that may read any element, and any size or integer that it is given. */
static bool reads_only_invariants(length_analysis *w, const ir_node *node)
{
    const sym_vec *integers = node->op == IR_CALL     ? &node->call->integers
                              : node->op == IR_REGION ? &node->region->integers
                                                      : &(sym_vec){0};
    for (int i = 0; i < node->operand_count; i++) {
        const ir_node *operand = node->operands[i];
        if (!w->nodes[operand->id].is_invariant ||
            !all_are_invariant(w, operand->shape.sizes, operand->shape.rank))
            return false;
    }
    return all_are_invariant(w, integers->items, integers->count);
}

static bool convolution_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    const ir_node *windows = node->operands[0];
    uint32_t summed = UINT32_MAX << (node->shape.rank - 1);
    const ir_node *filters = node->operands[1];
    return is_invariant(w, index[node->shape.rank - 1]) && w->nodes[filters->id].is_invariant &&
           all_are_invariant(w, filters->shape.sizes, filters->shape.rank) &&
           is_invariant_along(w, windows, index, summed);
}

static bool operands_are_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    sym source[DG_MAX_RANK] = {0};
    switch (node->op) {
    case IR_INPUT:
    case IR_CONSTANT:
    case IR_IOTA:
        return index_is_invariant(w, node, index);
    case IR_INTS:
        return index_is_invariant(w, node, index) &&
               all_are_invariant(w, node->ints, (int)shape_numel(&node->shape).value);
    case IR_VIEW:
    case IR_RESHAPE:
        ir_source_index(node, index, source);
        return element_is_invariant(w, node->operands[0], source);
    case IR_CONCAT:
        return concat_is_invariant(w, node, index);
    case IR_PAD:
        return pad_is_invariant(w, node, index);
    case IR_GATHER:
        return gather_is_invariant(w, node, index);
    case IR_SELECT:
        return select_is_invariant(w, node, index);
    case IR_REDUCE:
        return has_same_terms(w, node, node->operands[0], node->axes) &&
               is_invariant_along(w, node->operands[0], index, node->axes);
    case IR_SCAN:
        return is_invariant(w, index[node->axis]) &&
               is_invariant_along(w, node->operands[0], index, 1U << node->axis);
    case IR_MATMUL:
        return matmul_is_invariant(w, node, index);
    case IR_CONVOLUTION:
        return convolution_is_invariant(w, node, index);
    case IR_ARGSORT:
        return is_invariant(w, index[node->axis]) &&
               is_invariant(w, node->shape.sizes[node->axis]) &&
               is_invariant_along(w, node->operands[0], index, 1U << node->axis);
    case IR_SCATTER:
        return is_invariant(w, index[node->axis]) &&
               is_invariant(w, node->operands[1]->shape.sizes[node->axis]) &&
               element_is_invariant(w, node->operands[0], index) &&
               is_invariant_along(w, node->operands[1], index, 1U << node->axis) &&
               is_invariant_along(w, node->operands[2], index, 1U << node->axis);
    default:
        if (!ir_is_elementwise(node->op) && node->op != IR_CHECK_INDEX)
            return index_is_invariant(w, node, index) && reads_only_invariants(w, node);
        for (int i = 0; i < node->operand_count; i++)
            if (!element_is_invariant(w, node->operands[i], index))
                return false;
        return true;
    }
}

/* Whether the node may read, for a real position, a padded element that is not known to be
 * invariant. */
static bool reads_varying_padding(const length_analysis *w, const ir_node *node)
{
    const node_labels *labels_here = labels_at(w->labels, node);
    for (int i = 0; labels_here->spans_positions && i < node->operand_count; i++)
        if (w->nodes[node->operands[i]->id].varies_at_padding && !w->ignores_padding[node->id])
            return true;
    return false;
}

/* Whether to report the node as the leak. The first float node to vary is reported, since integers
 * usually only compute shapes and indices. A cast of a list of several sizes is skipped, since the
 * leak is the node that reads one of them. */
static bool may_be_blamed(const ir_node *node)
{
    return dtype_is_float(node->dtype) &&
           (node->op != IR_CAST || node->operands[0]->op != IR_INTS ||
            sym_is(shape_numel(&node->shape), 1));
}

static bool element_is_invariant(length_analysis *w, const ir_node *node, const sym *index)
{
    const node_state *state = &w->nodes[node->id];
    const node_labels *labels_here = labels_at(w->labels, node);
    bool is_activation =
        state->blamed && labels_here->set.position_count > 0 && !labels_here->is_auxiliary;
    if ((state->is_invariant || is_activation) && index_is_invariant(w, node, index)) {
        w->blamed = state->blamed;
        return state->is_invariant;
    }
    sym value;
    if (++w->steps <= MAX_STEPS && !reads_varying_padding(w, node) &&
        (operands_are_invariant(w, node, index) ||
         (ir_element(node, index, &(ir_element_rules){0}, &value) && is_invariant(w, value)))) {
        w->blamed = NULL;
        return true;
    }
    if (!w->blamed && !state->is_invariant && may_be_blamed(node))
        w->blamed = node;
    return false;
}

static bool is_invariant_everywhere(length_analysis *w, const ir_node *node)
{
    w->steps = 0;
    w->blamed = NULL;
    CATCH(frame) {
        sym_return_indices(node->graph->env);
        raise_unless_too_large();
        return false;
    }
    bool holds = is_invariant_along(w, node, (sym[DG_MAX_RANK]){0}, UINT32_MAX);
    sym_return_indices(node->graph->env);
    return holds;
}

/* Models count back from the length to find the last real position. If the node is such a pick,
 * this adds the assumption, which each call checks, that it reads that position. */
static bool assume_last_position(length_analysis *w, padding_proof *proof, const ir_node *node)
{
    for (int i = 0; i < proof->picks.count; i++) {
        picked_position *pick = &proof->picks.items[i];
        if (pick->node != node || !w->nodes[node->operands[0]->id].is_invariant)
            continue;
        for (int axis = 0; node->op == IR_VIEW && axis < node->operands[0]->shape.rank; axis++)
            if (axis != pick->from.axis && !is_invariant(w, node->view->starts[axis]))
                return false;
        for (int axis = 0; node->op == IR_VIEW && axis < node->shape.rank; axis++)
            if (!is_invariant(w, node->view->steps[axis]))
                return false;
        pick->is_last = true;
        return true;
    }
    return false;
}

/* Whether the node is a select that takes the same invariant operand at every real position. */
static bool is_decided_at_real_positions(const length_analysis *w, const ir_node *node)
{
    const node_labels *labels_here = labels_at(w->labels, node);
    if (node->op != IR_SELECT || !labels_here->is_auxiliary)
        return false;
    position_query real = position_query_of(&labels_here->set, 0);
    number_range condition = masked_range(w->values, node->operands[0], &real);
    return condition.min == condition.max &&
           w->nodes[node->operands[condition.max == 1 ? 1 : 2]->id].is_invariant;
}

/* A negative index counts from the end of its table, which may be sliced to the length. If the node
 * is the select that wraps it, this adds the assumption, which each call checks, that no index is
 * negative. */
static bool assume_no_wrap(const length_analysis *w, padding_proof *proof, const ir_node *node)
{
    if (node->op != IR_SELECT || node->dtype != DG_INT64)
        return false;
    const ir_node *test = node->operands[0];
    const ir_node *index = node->operands[2];
    const node_labels *labels_here = labels_at(w->labels, index);
    if (test->op != IR_LT || test->operands[0] != index ||
        !sym_is(ir_bounds(test->operands[1]).max, 0) || !w->nodes[index->id].is_invariant ||
        !w->nodes[test->id].is_invariant || !labels_here->is_auxiliary ||
        labels_here->set.position_count == 0)
        return false;
    VEC_PUSH(w->arena, &proof->wrapping_selects, (ir_node *)node);
    return true;
}

static void analyse(length_analysis *w, padding_proof *proof, const ir_node *node)
{
    node_state *state = &w->nodes[node->id];
    bool has_positions = labels_at(w->labels, node)->set.position_count > 0;
    bool inherits_invariance = ir_is_elementwise(node->op);
    bool varies_at_padding = w->ignores_padding[node->id];
    for (int i = 0; i < node->operand_count; i++) {
        inherits_invariance &= w->nodes[node->operands[i]->id].is_invariant;
        varies_at_padding |= w->nodes[node->operands[i]->id].varies_at_padding;
    }
    bool holds = inherits_invariance || is_invariant_everywhere(w, node) ||
                 assume_last_position(w, proof, node);
    if (!holds && (is_decided_at_real_positions(w, node) || assume_no_wrap(w, proof, node)))
        holds = varies_at_padding = true;
    *state = (node_state){holds, has_positions && varies_at_padding,
                          holds ? NULL : (w->blamed ? w->blamed : node)};
    if (!holds && node->op == IR_BIND)
        VEC_PUSH(w->arena, &w->varying_unbacked, node->bind.symbol);
}

const ir_node *length_find_leak(padding_proof *proof, masked_values *values,
                                const bool *ignores_padding)
{
    const ir_graph *graph = proof->labels.graph;
    length_analysis w = {scratch(), &proof->labels, values, ignores_padding,
                         .nodes = ARENA_ARRAY(scratch(), node_state, graph->nodes.count)};
    sym_collect(scratch(), proof->labels.new_positions, &w.lengths);
    if (w.lengths.count == 0)
        return NULL;
    for (int id = 0; id < graph->nodes.count; id++)
        analyse(&w, proof, graph->nodes.items[id]);
    for (int i = 0; i < graph->outputs.count; i++)
        if (!w.nodes[graph->outputs.items[i]->id].is_invariant)
            return w.nodes[graph->outputs.items[i]->id].blamed;
    return NULL;
}
