#include "ir/batch/length.h"

#include "base/dtype.h"
#include "ir/elements.h"

static bool uses_length(const batch_labels *labels, sym value)
{
    const sym_symbol *length = sym_as_symbol(labels->new_places);
    return length && sym_uses(sym_simplify(value), length);
}

/* The IR_INTS node that this node is or is a cast of, or NULL. */
static const ir_node *listed_sizes(const ir_node *node)
{
    node = node->op == IR_CAST ? node->operands[0] : node;
    return node->op == IR_INTS ? node : NULL;
}

/* Whether a view or a gather of a list reads only one known entry. */
static bool reads_one_entry(const ir_node *node, sym *entry)
{
    if (node->op == IR_GATHER) {
        sym first[DG_MAX_RANK] = {0};
        return sym_is(shape_numel(&node->shape), 1) &&
               ir_element(node->operands[1], first, &(ir_element_rules){0}, entry);
    }
    if (node->op != IR_VIEW)
        return false;
    *entry = node->view->starts[0];
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->view->axes[axis] >= 0 && !sym_is(node->shape.sizes[axis], 1))
            return false;
    return true;
}

/* Whether the view's start on that axis depends on the length. A centred window does not count: a
 * table of relative positions is sliced to one, and is read from its middle. */
static bool moves_with_length(const batch_labels *labels, const ir_node *view, int source_axis)
{
    sym start = view->view->starts[source_axis];
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->view->axes[axis] == source_axis &&
            !uses_length(labels, sym_add(sym_add(start, start), view->shape.sizes[axis])))
            return false;
    return uses_length(labels, start);
}

static bool introduces_length(const batch_labels *labels, const ir_node *node)
{
    bool found = false;
    for (int i = 0; node->op == IR_INTS && i < shape_numel(&node->shape).value; i++)
        found |= uses_length(labels, node->ints[i]);
    if (node->op == IR_VIEW && labels_at(labels, node)->is_shared)
        for (int axis = 0; axis < node->operands[0]->shape.rank; axis++)
            found |= moves_with_length(labels, node, axis);
    if (node->op == IR_REDUCE && node->combine == IR_ADD && !labels_at(labels, node)->spans_places)
        found = uses_length(labels, shape_numel(&node->operands[0]->shape)) &&
                !uses_length(labels, shape_numel(&node->shape));
    return found;
}

bool length_reaches(const batch_labels *labels, const bool *reached, const ir_node *node)
{
    if (node->dtype == DG_BOOL || node->op == IR_MIN || node->op == IR_MAX ||
        node->op == IR_SELECT || (node->op == IR_GATHER && labels_at(labels, node)->spans_places))
        return false;
    const ir_node *list = node->operand_count > 0 ? listed_sizes(node->operands[0]) : NULL;
    sym entry;
    if (list && list->shape.rank == 1 && reads_one_entry(node, &entry) && !entry.expr &&
        entry.value >= 0 && entry.value < list->shape.sizes[0].value)
        return uses_length(labels, list->ints[entry.value]);
    bool found = introduces_length(labels, node);
    /* A decoder computes its positions from the lengths of its mask and its new tokens. */
    bool has_cache = !sym_same(labels->length, labels->new_places);
    bool carries = !has_cache || node->op == IR_CAST || node->op == IR_VIEW;
    for (int i = 0; carries && i < node->operand_count; i++)
        found |= reached[node->operands[i]->id];
    return found;
}

bool length_is_measured(const ir_node *node)
{
    /* A list of several sizes does not count, since the model may read only its other entries. */
    return dtype_is_float(node->dtype) &&
           (!listed_sizes(node) || sym_is(shape_numel(&node->shape), 1));
}
