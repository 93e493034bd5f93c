#include "ir/axes.h"

sym shape_product(const dg_shape *sizes, int first, int end)
{
    return sym_product(sizes->sizes + first, end - first);
}

int shape_split(const dg_shape *sizes, sym elements)
{
    sym leading = sym_const(1);
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (sym_same(leading, elements))
            return axis;
        leading = sym_mul(leading, sizes->sizes[axis]);
    }
    return sym_same(leading, elements) ? sizes->rank : -1;
}

int shape_previous_axis(const dg_shape *sizes, int end)
{
    int axis = end - 1;
    while (axis >= 0 && sym_is(sizes->sizes[axis], 1))
        axis--;
    return axis;
}

bool shape_is_empty(const dg_shape *sizes)
{
    for (int axis = 0; axis < sizes->rank; axis++)
        if (sym_is(sizes->sizes[axis], 0))
            return true;
    return false;
}

bool node_is_broadcast_along(const ir_node *node, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        if (!sym_is(node->shape.sizes[axis], 1) &&
            (node->op != IR_VIEW || node->view->axes[axis] >= 0))
            return false;
    return true;
}
