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

/* Whether its values change with the number of rows, or along an axis that has no label. */
static bool counts_rows(const ir_node *node, const label_set *own, const sym_symbol_vec *symbols)
{
    if (node->op == IR_INTS) {
        sym_vec elements = node_attributes(node);
        for (int i = 0; i < elements.count; i++)
            if (uses_any(elements.items[i], symbols))
                return true;
    }
    for (int axis = 0; axis < node->shape.rank; axis++) {
        bool varies = node->op == IR_IOTA || node->op == IR_INPUT ||
                      (node->op == IR_VIEW && node->view->axes[axis] >= 0 &&
                       !uses_any(node->operands[0]->shape.sizes[node->view->axes[axis]], symbols));
        if (varies && !(own->has_rows && own->rows.axis == axis) &&
            uses_any(node->shape.sizes[axis], symbols))
            return true;
    }
    for (int axis = 0; node->operand_count > 0 && axis < node->operands[0]->shape.rank; axis++) {
        const shape *source = &node->operands[0]->shape;
        subaxis unused;
        if (node->op == IR_RESHAPE || !uses_any(source->sizes[axis], symbols))
            continue;
        subaxis_fate fate = subaxis_forward(node, 0, subaxis_whole(source, axis), &unused);
        if (fate == SUBAXIS_COMBINED || fate == SUBAXIS_SCANNED)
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
    batch_fault *faults = ARENA_ARRAY(scratch(), batch_fault, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count && !faults[id].node; i++)
            faults[id] = faults[node->operands[i]->id];
        if (!faults[id].node && labels_at(labels, node)->mixes_rows)
            faults[id] = (batch_fault){node, .why = how_it_mixes(node)};
        if (!faults[id].node && counts_rows(node, &labels_at(labels, node)->set, &symbols))
            faults[id] =
                (batch_fault){node, .why = "depends on the number of rows, or on a row's number"};
        if (faults[id].node && node->op == IR_BIND) /* Any size after it may follow. */
            return faults[id];
    }
    for (int i = 0; i < graph->outputs.count; i++)
        if (faults[graph->outputs.items[i]->id].node)
            return faults[graph->outputs.items[i]->id];
    return (batch_fault){0};
}
