/* Decides at which level each node is computed. */
#include "base/error.h"
#include "codegen/rewrite/row_groups/packing.h"
#include "ir/axes.h"

#define MAX_UNIFORM_STEPS 6

bool row_groups_is_cheap(const ir_node *node)
{
    bool is_function =
        (node->op >= IR_SQRT && node->op <= IR_ERF) || node->op == IR_POW || node->op == IR_RANDOM;
    return node->op == IR_VIEW || node->op == IR_RESHAPE ||
           (ir_is_elementwise(node->op) && !is_function);
}

static bool has_positions_at(const label_set *set, subaxis part)
{
    for (int i = 0; i < set->position_count; i++)
        if (subaxis_same(set->positions[i], part))
            return true;
    return false;
}

bool row_groups_operand_set(const batch_labels *labels, const ir_node *node, int operand,
                            const label_set *set, label_set *out)
{
    *out = labels_at(labels, node->operands[operand])->set;
    subaxis list[MAX_SUBAXES];
    int count = label_set_list(set, list);
    for (int i = 0; i < count; i++) {
        bool is_rows = set->has_rows && i == 0;
        subaxis part;
        subaxis_source source = subaxis_backward(node, operand, list[i], &part);
        bool is_labelled = has_positions_at(&labels_at(labels, node)->set, list[i]);
        bool is_sliced = source == SUBAXIS_UNKNOWN || !sym_same(part.extent, list[i].extent) ||
                         !sym_same(part.offset, list[i].offset);
        /* The node's own labels came through the slice or concat, so the operand has them
         * already. */
        bool passes_labels =
            is_labelled && (node->op == IR_VIEW || node->op == IR_CONCAT || node->op == IR_SCAN);
        if (source == SUBAXIS_ABSENT || (is_sliced && passes_labels))
            continue;
        if (is_sliced || !(is_rows ? label_set_add_rows : label_set_add_positions)(out, part))
            return false;
    }
    if (node->op != IR_MATMUL)
        return true;
    const label_set *other = &labels_at(labels, node->operands[1 - operand])->set;
    for (int i = 0; i < other->position_count; i++)
        if (other->positions[i].axis == node->shape.rank - 2 + operand &&
            !label_set_add_positions(
                out, subaxis_in_other_factor(node, 1 - operand, other->positions[i])))
            return false;
    return true;
}

static bool is_uniform_within(const batch_labels *labels, const ir_node *node, const label_set *set,
                              int steps)
{
    if (!set->has_rows && set->position_count == 0)
        return true;
    if (steps == 0 || !row_groups_is_cheap(node) || labels_at(labels, node)->mixes_rows)
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        label_set inner;
        if (!row_groups_operand_set(labels, node, i, set, &inner) ||
            !is_uniform_within(labels, node->operands[i], &inner, steps - 1))
            return false;
    }
    return true;
}

bool row_groups_is_uniform(const batch_labels *labels, const ir_node *node, const label_set *set)
{
    return labels_at(labels, node)->is_shared &&
           is_uniform_within(labels, node, set, MAX_UNIFORM_STEPS);
}

/* Whether the set indexes each token once: a batch row, and one subaxis over the new positions. */
static bool is_of_tokens(const batch_labels *labels, const label_set *set)
{
    return set->has_rows != sym_is(labels->rows, 1) && set->position_count == 1 &&
           sym_same(set->positions[0].extent, labels->new_positions);
}

/* Whether no axis but the rows precedes the positions. A value with its heads first is an operand
 * or a result of attention, and is not packed. */
static bool has_tokens_first(const ir_node *node, const label_set *set)
{
    split_shape split = label_set_split(set, &node->shape);
    if (set->has_rows)
        split.sizes.sizes[split.axes[0]] = sym_const(1);
    return sym_is(shape_product(&split.sizes, 0, split.axes[set->has_rows]), 1);
}

static bool can_pack(const batch_labels *labels, const ir_node *node)
{
    const node_labels *labelled = labels_at(labels, node);
    if (labelled->spans_positions || !is_of_tokens(labels, &labelled->set) ||
        !has_tokens_first(node, &labelled->set))
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        label_set inner;
        if (!row_groups_operand_set(labels, node, i, &labelled->set, &inner) ||
            !(is_of_tokens(labels, &inner) ||
              row_groups_is_uniform(labels, node->operands[i], &inner)))
            return false;
    }
    return true;
}

static level_kind level_kind_of(const batch_labels *labels, const ir_node *node)
{
    const node_labels *labelled = labels_at(labels, node);
    if (labelled->is_shared || node->op == IR_INPUT ||
        (labelled->is_auxiliary && labelled->spans_positions))
        return LEVEL_BATCH;
    if (labelled->set.position_count == 0 && !labelled->spans_positions)
        return LEVEL_GROUP;
    return can_pack(labels, node) ? LEVEL_PACKED : LEVEL_ROW;
}

/* Whether the subaxis spans the new positions, all positions, or those of a KV cache. */
static bool can_cut(const batch_labels *labels, subaxis part)
{
    sym past = sym_sub(labels->length, labels->new_positions);
    if (sym_same(part.extent, labels->new_positions))
        return sym_same(part.offset, past);
    return sym_is(part.offset, 0) &&
           (sym_same(part.extent, labels->length) || sym_same(part.extent, past));
}

static bool is_supported(const batch_labels *labels, const ir_node *node)
{
    const node_labels *labelled = labels_at(labels, node);
    if (ir_is_effect(node->op) && node->op != IR_CHECK_INDEX)
        return false;
    if (labelled->is_shared)
        return true;
    for (int i = 0; i < labelled->set.position_count; i++)
        if (!can_cut(labels, labelled->set.positions[i]))
            return false;
    /* The model checks an index at padded positions too, so the check cannot skip them. */
    return labelled->is_auxiliary || !(labelled->mixes_rows || labelled->mixes_positions ||
                                       (node->op == IR_CHECK_INDEX && labels->mask >= 0));
}

/* Marks the nodes that the model needs, as opposed to those that only find each row's positions. */
static bool *find_model_nodes(const batch_labels *labels)
{
    const ir_graph *graph = labels->graph;
    bool *is_model_node = ARENA_ARRAY(scratch(), bool, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count - (labels->mask >= 0); i++)
        is_model_node[graph->outputs.items[i]->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const ir_node *node = graph->nodes.items[id];
        is_model_node[id] |= ir_is_effect(node->op);
        for (int i = 0; is_model_node[id] && i < node->operand_count; i++)
            is_model_node[node->operands[i]->id] = true;
    }
    return is_model_node;
}

const level_kind *row_groups_assign_levels(const batch_labels *labels)
{
    const ir_node_vec *nodes = &labels->graph->nodes;
    const bool *is_model_node = find_model_nodes(labels);
    for (int id = 0; id < nodes->count; id++)
        if (is_model_node[id] && !is_supported(labels, nodes->items[id]))
            return NULL;
    level_kind *levels = ARENA_ARRAY(scratch(), level_kind, nodes->count);
    for (int id = 0; id < nodes->count; id++)
        levels[id] = is_model_node[id] ? level_kind_of(labels, nodes->items[id]) : LEVEL_BATCH;
    return levels;
}
