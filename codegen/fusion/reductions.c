/* Classifies reductions: of rows, of columns, or of small windows. */
#include "codegen/fusion/fusion.h"
#include "codegen/rewrite/rewrite.h"
#include "ir/axes.h"

/* A shorter column is reduced inline, as a small window is. */
#define SHORTEST_COLUMN 64

/* Beyond this many terms, a float32 sum is kept in float64. */
#define MAX_FLOAT32_SUM_TERMS 1024

dg_dtype fused_total_dtype(const fused_node *node, sym count)
{
    bool is_long = sym_range_of(count).max > MAX_FLOAT32_SUM_TERMS || node->operands[0]->is_partial;
    /* As in PyTorch, a running product may leave float32's range and come back. */
    bool widens =
        node->ir->combine == IR_ADD ? is_long : node->ir->combine == IR_MUL && node->op == IR_SCAN;
    return node->dtype == DG_FLOAT32 && widens ? DG_FLOAT64 : node->dtype;
}

/* Short rows and a view's small windows are better reduced side by side, one in each lane. */
bool fused_reduces_rows(const fused_node *node)
{
    if (node->op != IR_REDUCE || node->windows || node->is_partial)
        return node->is_partial;
    const dg_shape *source = &node->operands[0]->shape;
    int first = shape_previous_axis(&node->shape, node->shape.rank) + 1;
    int last = shape_previous_axis(source, source->rank);
    for (int axis = 0; axis < first; axis++)
        if (fused_reduces_axis(node, axis) && !sym_is(source->sizes[axis], 1))
            return false;
    if (last < first || shape_is_empty(source))
        return false;
    sym run = node->operands[0]->op == IR_VIEW ? source->sizes[last]
                                               : shape_product(source, first, source->rank);
    return sym_range_of(run).max >= SHORTEST_ROW;
}

dg_shape fused_window(const fused_node *reduction)
{
    dg_shape window = reduction->operands[0]->shape;
    for (int axis = 0; axis < window.rank; axis++)
        if (!fused_reduces_axis(reduction, axis))
            window.sizes[axis] = sym_const(1);
    return window;
}

bool fused_reduces_columns(const fused_node *node)
{
    if (node->op != IR_REDUCE || node->windows || node->is_partial ||
        shape_is_empty(&node->operands[0]->shape))
        return false;
    dg_shape window = fused_window(node);
    int last = shape_previous_axis(&node->shape, window.rank);
    return last > shape_previous_axis(&window, window.rank) &&
           sym_range_of(shape_numel(&window)).max >= SHORTEST_COLUMN;
}
