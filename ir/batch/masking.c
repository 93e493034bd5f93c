/* Builds the nodes that act on a mask: zeros at padded positions, and the positions that a row
 * needs. */
#include "base/dtype.h"
#include "base/error.h"
#include "ir/axes.h"
#include "ir/batch/batch.h"
#include "ir/build.h"

static ir_node *equals(ir_node *x, double value)
{
    if (dtype_is_half(x->dtype))
        x = ir_cast(x, DG_FLOAT32);
    return ir_binary(IR_EQ, x, ir_float(x->graph, x->dtype, value));
}

/* Zeroes the value at padded positions. It is reshaped so that each labelled subaxis is a whole
 * axis, which lets a view broadcast the mask over it. */
static ir_node *zeroed(ir_node *value, const label_set *set, ir_node *is_padding)
{
    split_shape split = label_set_split(set, &value->shape);
    ir_node *factored = ir_reshape(value, &split.sizes);
    for (int i = 0; i < set->position_count; i++) {
        ir_view_map mapping = ir_identity_map(split.sizes.rank);
        for (int axis = 0; axis < split.sizes.rank; axis++)
            mapping.axes[axis] = -1;
        if (set->has_rows)
            mapping.axes[split.axes[0]] = 0;
        mapping.axes[split.axes[set->has_rows + i]] = 1;
        mapping.starts[1] = set->positions[i].offset;
        factored = ir_select(ir_view(is_padding, &split.sizes, &mapping),
                             ir_int(value->graph, value->dtype, 0), factored);
    }
    return ir_reshape(factored, &value->shape);
}

/* The value's labels. An axis of size 1 carries no label, so with one new token, axis 1 of a [rows,
 * 1, ...] value is taken to be the position axis. */
static label_set positions_by_size(const batch_labels *labels, const ir_node *value)
{
    label_set set = labels_at(labels, value)->set;
    if (set.position_count > 0 || !sym_is(labels->new_positions, 1) || value->shape.rank < 3 ||
        !sym_is(value->shape.sizes[1], 1) || (set.has_rows && set.rows.axis != 0))
        return set;
    set.positions[set.position_count] = subaxis_whole(&value->shape, 1);
    set.positions[set.position_count++].offset = sym_offset(labels->length, -1);
    return set;
}

void batch_zero_padding(ir_graph *graph, int mask, ir_node **outputs, int count)
{
    batch_labels labels = labels_of_mask(graph, mask);
    CATCH(frame)
        raise_again();
    for (int i = 0; i < count; i++) {
        frame.where = outputs[i]->where;
        label_set set = positions_by_size(&labels, outputs[i]);
        if (set.position_count > 0)
            outputs[i] = zeroed(outputs[i], &set, equals(graph->inputs.items[mask], 0));
    }
}

/* Reduces [rows, n] to [rows, 1], the shape of each per-row condition below. */
static ir_node *reduce_each_row(ir_op combine, ir_node *x)
{
    return ir_reduce(combine, x, 1U << 1);
}

/* Reshapes `value`, the copy of `old`, to [rows, n], or to [1, n] if it has no row axis. */
static ir_node *reshape_by_rows(const padding_proof *proof, const ir_node *old, ir_node *value)
{
    label_set set = labels_at(&proof->labels, old)->set;
    set.position_count = 0;
    split_shape split = label_set_split(&set, &value->shape);
    if (set.has_rows)
        value = ir_move_axis(ir_reshape(value, &split.sizes), split.axes[0], 0);
    dg_shape sizes = {2, {set.has_rows ? proof->labels.rows : sym_const(1)}};
    sizes.sizes[1] = shape_product(&value->shape, set.has_rows, value->shape.rank);
    return ir_reshape(value, &sizes);
}

/* Whether the positions that a node picks are among the allowed ones, which are a [rows, length]
 * mask. */
static ir_node *picks_allowed_position(const padding_proof *proof, picked_position pick,
                                       ir_node *const *nodes, ir_node *allowed)
{
    if (pick.node->op == IR_VIEW) {
        sym position = sym_add(pick.from.offset, pick.node->view->starts[pick.from.axis]);
        return ir_slice(allowed, 1, position, sym_const(1), sym_const(1));
    }
    const ir_node *index = pick.node->operands[1];
    ir_view_map start = ir_identity_map(index->shape.rank);
    ir_node *positions =
        reshape_by_rows(proof, index, ir_view(nodes[index->id], &pick.index_sizes, &start));
    positions = ir_binary(IR_ADD, positions, ir_sym(positions->graph, pick.from.offset));
    positions =
        ir_broadcast(positions, &(dg_shape){2, {proof->labels.rows, positions->shape.sizes[1]}});
    return reduce_each_row(IR_MIN, ir_gather(allowed, positions, 1));
}

static ir_node *has_no_negative_index(const padding_proof *proof, const ir_node *wrap,
                                      ir_node *const *nodes, ir_node *is_real)
{
    const ir_node *index = wrap->operands[2];
    ir_node *at_real_positions =
        zeroed(nodes[index->id], &labels_at(&proof->labels, index)->set, ir_unary(IR_NOT, is_real));
    ir_node *zero = ir_int(is_real->graph, DG_INT64, 0);
    return reduce_each_row(
        IR_MIN, reshape_by_rows(proof, index, ir_binary(IR_LE, zero, at_real_positions)));
}

static ir_node *is_within_bound(const padding_proof *proof, const ir_node *input, ir_node *value)
{
    value = dtype_is_half(value->dtype) ? ir_cast(value, DG_FLOAT32) : value;
    ir_node *largest =
        reduce_each_row(IR_MAX, reshape_by_rows(proof, input, ir_unary(IR_ABS, value)));
    return ir_binary(IR_LE, largest, ir_float(value->graph, value->dtype, proof->input_bound));
}

/* Whether each row meets what the proof assumed, given where its real positions end. */
static ir_node *meets_assumptions(const padding_proof *proof, ir_node *const *nodes,
                                  ir_node *is_real, ir_node *is_last, ir_node *end)
{
    const batch_labels *labels = &proof->labels;
    ir_graph *graph = is_real->graph;
    ir_node *mask = nodes[labels->graph->inputs.items[labels->mask]->id];
    ir_node *holds =
        reduce_each_row(IR_MIN, ir_binary(IR_OR, is_real, equals(mask, proof->padding)));
    holds = ir_binary(IR_AND, holds, ir_binary(IR_LT, ir_int(graph, DG_INT64, 0), end));
    /* A KV cache is never trimmed, so positions can be skipped only if the cache is empty. */
    if (!sym_same(labels->length, labels->new_positions))
        holds = ir_binary(
            IR_AND, holds,
            ir_cast(ir_sym(graph, sym_eq(labels->length, labels->new_positions)), DG_BOOL));
    if (proof->needs_prefix)
        holds =
            ir_binary(IR_AND, holds,
                      ir_binary(IR_EQ, reduce_each_row(IR_ADD, ir_cast(is_real, DG_INT64)), end));
    for (int i = 0; i < proof->picks.count; i++) {
        picked_position pick = proof->picks.items[i];
        holds =
            ir_binary(IR_AND, holds,
                      picks_allowed_position(proof, pick, nodes, pick.is_last ? is_last : is_real));
    }
    for (int i = 0; i < proof->wrapping_selects.count; i++)
        holds = ir_binary(
            IR_AND, holds,
            has_no_negative_index(proof, proof->wrapping_selects.items[i], nodes, is_real));
    for (int i = 0; i < proof->bounded_inputs.count; i++) {
        const ir_node *input = labels->graph->inputs.items[proof->bounded_inputs.items[i]];
        holds = ir_binary(IR_AND, holds, is_within_bound(proof, input, nodes[input->id]));
    }
    return holds;
}

ir_node *batch_needed_positions(const padding_proof *proof, ir_node *const *nodes)
{
    const batch_labels *labels = &proof->labels;
    ir_node *mask = nodes[labels->graph->inputs.items[labels->mask]->id];
    ir_graph *graph = mask->graph;
    ir_node *is_real = equals(mask, 1 - proof->padding);
    ir_node *position = ir_broadcast(ir_iota(graph, mask->shape.sizes[1]), &mask->shape);
    ir_node *zero = ir_int(graph, DG_INT64, 0);
    ir_node *next = ir_binary(IR_ADD, position, ir_int(graph, DG_INT64, 1));
    ir_node *end = reduce_each_row(IR_MAX, ir_select(is_real, next, zero));
    ir_node *first =
        reduce_each_row(IR_MIN, ir_select(is_real, position, ir_sym(graph, labels->length)));
    ir_node *holds = meets_assumptions(proof, nodes, is_real, ir_binary(IR_EQ, next, end), end);
    ir_node *parts[] = {
        ir_select(holds, first, zero),
        ir_select(holds, ir_binary(IR_SUB, end, first), ir_sym(graph, labels->new_positions))};
    return ir_concat(parts, 2, 1);
}
