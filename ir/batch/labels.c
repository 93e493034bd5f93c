#include "ir/batch/labels.h"

#include "base/dtype.h"
#include "base/error.h"
#include "ir/axes.h"

int label_set_list(const label_set *set, subaxis list[MAX_SUBAXES])
{
    int count = 0;
    if (set->has_rows)
        list[count++] = set->rows;
    for (int i = 0; i < set->position_count; i++)
        list[count++] = set->positions[i];
    return count;
}

split_shape label_set_split(const label_set *set, const dg_shape *sizes)
{
    subaxis list[MAX_SUBAXES];
    return subaxis_split(sizes, list, label_set_list(set, list));
}

static bool is_disjoint_from_all(const label_set *set, subaxis part)
{
    subaxis list[MAX_SUBAXES];
    for (int i = label_set_list(set, list) - 1; i >= 0; i--)
        if (!subaxis_disjoint(list[i], part))
            return false;
    return true;
}

bool label_set_add_rows(label_set *set, subaxis rows)
{
    if (set->has_rows)
        return subaxis_same(set->rows, rows);
    if (!is_disjoint_from_all(set, rows))
        return false;
    set->has_rows = true;
    set->rows = rows;
    return true;
}

bool label_set_add_positions(label_set *set, subaxis positions)
{
    for (int i = 0; i < set->position_count; i++)
        if (subaxis_same(set->positions[i], positions))
            return sym_same(set->positions[i].offset, positions.offset);
    if (set->position_count == MAX_POSITION_AXES || !is_disjoint_from_all(set, positions))
        return false;
    set->positions[set->position_count++] = positions;
    return true;
}

static node_labels label_input(const batch_labels *labels, const ir_node *input)
{
    label_set set = labels->inputs[input->input];
    return (node_labels){set, .is_shared = !set.has_rows && set.position_count == 0,
                         .is_auxiliary =
                             !dtype_is_float(input->dtype) || input->input == labels->mask};
}

/* Whether the concatenation joins consecutive ranges of positions from 0, such as a KV cache and
 * the new tokens. `out` receives the joined subaxis. */
static bool join_positions(const batch_labels *labels, const ir_node *concat, subaxis *out)
{
    *out = subaxis_whole(&concat->shape, concat->axis);
    sym end = sym_const(0);
    for (int i = 0; i < concat->operand_count; i++) {
        const label_set *set = &labels_at(labels, concat->operands[i])->set;
        bool continues = false;
        for (int k = 0; k < set->position_count && !continues; k++)
            continues = set->positions[k].axis == concat->axis && set->positions[k].is_whole &&
                        sym_same(set->positions[k].offset, end);
        if (!continues)
            return false;
        end = sym_add(end, size_at(concat->operands[i], concat->axis));
    }
    return true;
}

/* Whether the matmul's other operand has, or could take, the same position label on the contracted
 * axis. */
static bool is_contracted_alike(const batch_labels *labels, const ir_node *matmul, int operand,
                                subaxis part)
{
    label_set other = labels_at(labels, matmul->operands[1 - operand])->set;
    return label_set_add_positions(&other, subaxis_in_other_factor(matmul, operand, part));
}

static void propagate_positions(const batch_labels *labels, const ir_node *node, int operand,
                                subaxis from, node_labels *result)
{
    subaxis to;
    subaxis_effect effect = subaxis_forward(node, operand, from, &to);
    if (node->op == IR_CONCAT && from.axis == node->axis && join_positions(labels, node, &to))
        effect = SUBAXIS_KEPT;
    if (effect <= SUBAXIS_SCANNED && !label_set_add_positions(&result->set, to))
        effect = SUBAXIS_MIXED;
    if (effect == SUBAXIS_COMBINED && node->op == IR_MATMUL &&
        !is_contracted_alike(labels, node, operand, from))
        effect = SUBAXIS_MIXED;
    result->spans_positions |= effect != SUBAXIS_KEPT;
    result->mixes_positions |= effect == SUBAXIS_MIXED;
}

static bool keeps_rows(const batch_labels *labels, const ir_node *node, int operand, subaxis from,
                       label_set *set)
{
    subaxis to;
    return subaxis_forward(node, operand, from, &to) == SUBAXIS_KEPT &&
           sym_same(to.extent, labels->rows) && sym_is(to.offset, 0) && label_set_add_rows(set, to);
}

static bool computes_activations(const ir_node *node)
{
    return node->op == IR_MATMUL || node->op == IR_CONVOLUTION ||
           (node->op == IR_GATHER && dtype_is_float(node->dtype));
}

static node_labels label_node(const batch_labels *labels, const ir_node *node)
{
    node_labels result = {.is_shared = true, .is_auxiliary = !computes_activations(node)};
    for (int i = 0; i < node->operand_count; i++) {
        const node_labels *source = labels_at(labels, node->operands[i]);
        result.is_shared &= source->is_shared;
        result.is_auxiliary &= source->is_shared || source->is_auxiliary;
        if (source->set.has_rows && !keeps_rows(labels, node, i, source->set.rows, &result.set))
            result.mixes_rows = true;
    }
    for (int i = 0; i < node->operand_count; i++) {
        const label_set *source = &labels_at(labels, node->operands[i])->set;
        for (int k = 0; k < source->position_count; k++)
            propagate_positions(labels, node, i, source->positions[k], &result);
    }
    /* A position is real or padded only together with its row. */
    if (result.mixes_rows && result.set.position_count > 0)
        result.mixes_positions = result.spans_positions = true;
    if (result.mixes_positions)
        result.set.position_count = 0;
    if (result.mixes_rows) {
        result.set.has_rows = false;
        result.is_shared = result.is_auxiliary;
    }
    return result;
}

static batch_labels label_all(batch_labels labels)
{
    const ir_node_vec *nodes = &labels.graph->nodes;
    if (!labels.inputs)
        labels_find_inputs(&labels);
    labels.nodes = ARENA_ARRAY(scratch(), node_labels, nodes->count);
    for (int id = 0; id < nodes->count; id++)
        labels.nodes[id] = nodes->items[id]->op == IR_INPUT ? label_input(&labels, nodes->items[id])
                                                            : label_node(&labels, nodes->items[id]);
    return labels;
}

int labels_first_batched_input(const ir_graph *graph)
{
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i]->shape.rank > 0 && size_at(graph->inputs.items[i], 0).expr)
            return i;
    const ir_node *first = graph->inputs.count ? graph->inputs.items[0] : NULL;
    return first && first->shape.rank > 0 && size_at(first, 0).value > 1 ? 0 : -1;
}

batch_labels labels_of_rows(const ir_graph *graph, int input)
{
    return label_all((batch_labels){graph, size_at(graph->inputs.items[input], 0), .mask = -1});
}

static bool has_input_axis(const ir_graph *graph, sym size)
{
    for (int i = 0; i < graph->inputs.count; i++)
        for (int axis = 1; axis < graph->inputs.items[i]->shape.rank; axis++)
            if (sym_same(size_at(graph->inputs.items[i], axis), size))
                return true;
    return false;
}

/* The number of new tokens, if an input's length and a KV cache's add up to the mask's. Otherwise
 * the mask's length. */
static sym find_new_positions(const ir_graph *graph, sym rows, sym length)
{
    for (int i = 0; i < graph->inputs.count; i++) {
        const ir_node *input = graph->inputs.items[i];
        if (input->shape.rank < 2 || input->shape.rank > 3 || !sym_same(size_at(input, 0), rows))
            continue;
        sym past = sym_sub(length, size_at(input, 1));
        if (past.expr && has_input_axis(graph, past))
            return size_at(input, 1);
    }
    return length;
}

batch_labels labels_of_mask(const ir_graph *graph, int mask)
{
    sym rows = size_at(graph->inputs.items[mask], 0);
    sym length = size_at(graph->inputs.items[mask], 1);
    return label_all((batch_labels){graph, rows, mask, length,
                                    .new_positions = find_new_positions(graph, rows, length)});
}

batch_labels labels_of_rewritten(batch_labels original, const ir_graph *graph)
{
    original.graph = graph;
    return label_all(original);
}

bool labels_have_tokens(const batch_labels *labels)
{
    const ir_node_vec *inputs = &labels->graph->inputs;
    for (int i = 0; i < inputs->count; i++)
        if (i != labels->mask && labels_at(labels, inputs->items[i])->set.position_count > 0)
            return true;
    return false;
}
