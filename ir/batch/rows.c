/* Proves that a batch's rows are independent. */
#include "base/error.h"
#include "ir/batch/batch.h"
#include "ir/internal.h"

static bool uses_any(sym a, const sym_symbol_vec *symbols)
{
    for (int i = 0; i < symbols->count; i++)
        if (sym_uses(sym_simplify(a), symbols->items[i]))
            return true;
    return false;
}

/* Whether the node's values depend on the number of rows, or vary along an unlabelled axis whose
 * size does. */
static bool depends_on_row_count(const ir_node *node, const label_set *node_set,
                                 const sym_symbol_vec *symbols)
{
    if (node->op == IR_INTS) {
        sym_vec elements = node_attributes(node);
        for (int i = 0; i < elements.count; i++)
            if (uses_any(elements.items[i], symbols))
                return true;
    }
    for (int axis = 0; node->op == IR_VIEW && axis < node->operands[0]->shape.rank; axis++)
        if (uses_any(node->view->starts[axis], symbols))
            return true;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        bool varies = node->op == IR_IOTA || node->op == IR_INPUT ||
                      (node->op == IR_VIEW && node->view->axes[axis] >= 0 &&
                       !uses_any(node->operands[0]->shape.sizes[node->view->axes[axis]], symbols));
        if (varies && !(node_set->has_rows && node_set->rows.axis == axis) &&
            uses_any(node->shape.sizes[axis], symbols))
            return true;
    }
    for (int axis = 0; node->operand_count > 0 && axis < node->operands[0]->shape.rank; axis++) {
        const dg_shape *source = &node->operands[0]->shape;
        subaxis unused;
        if (node->op == IR_RESHAPE || !uses_any(source->sizes[axis], symbols))
            continue;
        subaxis_effect effect = subaxis_forward(node, 0, subaxis_whole(source, axis), &unused);
        if (effect == SUBAXIS_COMBINED || effect == SUBAXIS_SCANNED)
            return true;
    }
    return false;
}

/* Whether an operand with no row label still varies along the node's row axis. */
static bool tells_rows_apart(const batch_labels *labels, map *repeats, const ir_node *node)
{
    const label_set *node_set = &labels_at(labels, node)->set;
    for (int i = 0; node_set->has_rows && i < node->operand_count; i++) {
        subaxis along;
        if (!labels_at(labels, node->operands[i])->set.has_rows &&
            subaxis_backward(node, i, node_set->rows, &along) == SUBAXIS_SAME &&
            !subaxis_repeats(repeats, node->operands[i], along))
            return true;
    }
    return false;
}

static bool differs_by_row(const batch_labels *labels, map *repeats, const ir_node *output)
{
    for (int axis = 0; !labels_at(labels, output)->set.has_rows && axis < output->shape.rank;
         axis++) {
        subaxis along = subaxis_whole(&output->shape, axis);
        if (sym_same(along.extent, labels->rows) && !subaxis_repeats(repeats, output, along))
            return true;
    }
    return false;
}

static const char *how_it_mixes(const ir_node *node)
{
    switch (node->op) {
    case IR_REDUCE:
    case IR_SCAN:
        return "reduces over the rows";
    case IR_MATMUL:
        return "multiplies one row by another";
    case IR_BIND:
        return "takes a size from the data of all rows";
    case IR_CALL:
        return "is a custom op, which may read any row";
    case IR_REGION:
        return "is a loop or a branch, which may read any row";
    default:
        return "reads one row for another";
    }
}

batch_fault batch_prove_rows(const batch_labels *labels)
{
    const ir_graph *graph = labels->graph;
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), labels->rows, &symbols);
    const char *count_reason = "depends on the number of rows, or on a row's number";
    map repeats = {0};
    batch_fault *faults = ARENA_ARRAY(scratch(), batch_fault, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count && !faults[id].node; i++)
            faults[id] = faults[node->operands[i]->id];
        if (!faults[id].node && labels_at(labels, node)->mixes_rows)
            faults[id] = (batch_fault){node, .why = how_it_mixes(node)};
        if (!faults[id].node &&
            (depends_on_row_count(node, &labels_at(labels, node)->set, &symbols) ||
             tells_rows_apart(labels, &repeats, node)))
            faults[id] = (batch_fault){node, .why = count_reason};
        if (faults[id].node && node->op == IR_BIND) /* Any later size may depend on it. */
            return faults[id];
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const ir_node *output = graph->outputs.items[i];
        if (faults[output->id].node)
            return faults[output->id];
        if (differs_by_row(labels, &repeats, output))
            return (batch_fault){output, .why = count_reason};
    }
    return (batch_fault){0};
}
