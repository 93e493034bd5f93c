/* Views and reshapes. Chains of them collapse as they are built. */
#include "ir/internal.h"

ir_view_map ir_identity_map(int rank)
{
    ir_view_map mapping = {0};
    for (int axis = 0; axis < rank; axis++) {
        mapping.axes[axis] = axis;
        mapping.steps[axis] = sym_const(1);
    }
    return mapping;
}

/* The map from a view of `inner` straight to inner's source. */
static ir_view_map compose(const ir_node *inner, int rank, const ir_view_map *outer)
{
    ir_view_map mapping = *inner->view;
    for (int middle = 0; middle < inner->shape.rank; middle++) {
        int source = inner->view->axes[middle];
        if (source >= 0)
            mapping.starts[source] = sym_add(
                mapping.starts[source], sym_mul(outer->starts[middle], inner->view->steps[middle]));
    }
    for (int axis = 0; axis < rank; axis++) {
        int middle = outer->axes[axis];
        ENSURE(middle < inner->shape.rank);
        mapping.axes[axis] = middle < 0 ? -1 : inner->view->axes[middle];
        if (middle >= 0)
            mapping.steps[axis] = sym_mul(outer->steps[axis], inner->view->steps[middle]);
    }
    return mapping;
}

static bool is_identity(const ir_node *x, const dg_shape *sizes, const ir_view_map *mapping)
{
    bool same = shape_same(&x->shape, sizes);
    for (int axis = 0; same && axis < sizes->rank; axis++)
        same = sym_is(mapping->starts[axis], 0) &&
               (sym_is(sizes->sizes[axis], 1) ||
                (mapping->axes[axis] == axis && sym_is(mapping->steps[axis], 1)));
    return same;
}

ir_node *ir_view(ir_node *x, const dg_shape *sizes, const ir_view_map *mapping)
{
    ir_view_map direct = x->op == IR_VIEW ? compose(x, sizes->rank, mapping) : *mapping;
    ir_node *source = x->op == IR_VIEW ? x->operands[0] : x;
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (direct.axes[axis] < 0 || sym_is(direct.steps[axis], 0)) {
            direct.axes[axis] = -1;
            direct.steps[axis] = sym_const(0);
        }
    }
    if (is_identity(source, sizes, &direct))
        return source;
    return graph_add(x->graph, &(ir_node){.op = IR_VIEW,
                                          .dtype = x->dtype,
                                          .shape = *sizes,
                                          .operand_count = 1,
                                          .operands = &source,
                                          .view = &direct});
}

/* Whether the reshape only adds and drops axes of size 1, and is therefore a view. */
static bool map_unit_axes(const dg_shape *from, const dg_shape *to, ir_view_map *mapping)
{
    int source = 0;
    for (int axis = 0; axis <= to->rank; axis++) {
        while (source < from->rank && sym_is(from->sizes[source], 1))
            source++;
        if (axis == to->rank)
            break;
        mapping->axes[axis] = -1;
        if (sym_is(to->sizes[axis], 1))
            continue;
        if (source == from->rank || !sym_same(from->sizes[source], to->sizes[axis]))
            return false;
        mapping->axes[axis] = source++;
    }
    return source == from->rank;
}

ir_node *ir_reshape(ir_node *x, const dg_shape *sizes)
{
    if (x->op == IR_RESHAPE)
        x = x->operands[0];
    if (shape_same(&x->shape, sizes))
        return x;
    if (x->op == IR_CONSTANT && shape_is_fixed(sizes) &&
        sym_same(shape_numel(sizes), shape_numel(&x->shape)))
        return ir_constant(x->graph, x->dtype, sizes, x->constant.data, x->constant.buffer);
    ir_view_map mapping = ir_identity_map(sizes->rank);
    if (map_unit_axes(&x->shape, sizes, &mapping))
        return ir_view(x, sizes, &mapping);
    return graph_add(x->graph, &(ir_node){.op = IR_RESHAPE,
                                          .dtype = x->dtype,
                                          .shape = *sizes,
                                          .operand_count = 1,
                                          .operands = &x});
}

/* The caller has required that `from` is `to` or 1. */
static sym broadcast_step(sym from, sym to)
{
    if (sym_same(from, to))
        return sym_const(1);
    sym is_not_one = sym_ne(from, sym_const(1));
    if (sym_is_const(is_not_one))
        return is_not_one;
    if (sym_prove(sym_eq(from, to)))
        return sym_const(1);
    return sym_prove(sym_not(is_not_one)) ? sym_const(0) : is_not_one;
}

ir_node *ir_broadcast(ir_node *x, const dg_shape *sizes)
{
    int added = sizes->rank - x->shape.rank;
    ENSURE(added >= 0);
    ir_view_map mapping = {0};
    for (int axis = 0; axis < sizes->rank; axis++) {
        mapping.axes[axis] = axis < added ? -1 : axis - added;
        if (axis < added)
            continue;
        sym from = x->shape.sizes[axis - added];
        sym to = sizes->sizes[axis];
        ENSURE(from.expr || to.expr || from.value == 1 || from.value == to.value);
        mapping.steps[axis] = broadcast_step(from, to);
    }
    return ir_view(x, sizes, &mapping);
}

ir_node *ir_permute(ir_node *x, const int *order)
{
    ir_view_map mapping = ir_identity_map(x->shape.rank);
    dg_shape sizes = x->shape;
    for (int axis = 0; axis < sizes.rank; axis++) {
        mapping.axes[axis] = order[axis];
        sizes.sizes[axis] = x->shape.sizes[order[axis]];
    }
    return ir_view(x, &sizes, &mapping);
}

ir_node *ir_move_axis(ir_node *x, int from, int to)
{
    int order[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int among_others = axis - (axis > to);
        order[axis] = axis == to ? from : among_others + (among_others >= from);
    }
    return ir_permute(x, order);
}

ir_node *ir_slice(ir_node *x, int axis, sym start, sym count, sym step)
{
    ENSURE(axis >= 0 && axis < x->shape.rank);
    ir_view_map mapping = ir_identity_map(x->shape.rank);
    dg_shape sizes = x->shape;
    mapping.starts[axis] = start;
    /* A step that is never taken may be so large that strides would overflow. */
    mapping.steps[axis] = sym_range_of(count).max <= 1 ? sym_const(1) : step;
    sizes.sizes[axis] = count;
    return ir_view(x, &sizes, &mapping);
}

ir_node *ir_unsqueeze(ir_node *x, int axis)
{
    ENSURE(axis >= 0 && axis <= x->shape.rank);
    dg_shape sizes = shape_of(axis, x->shape.sizes);
    shape_append(&sizes, sym_const(1));
    for (int later = axis; later < x->shape.rank; later++)
        shape_append(&sizes, x->shape.sizes[later]);
    return ir_reshape(x, &sizes);
}

ir_node *ir_squeeze(ir_node *x, uint32_t axes)
{
    ir_view_map mapping = ir_identity_map(x->shape.rank);
    dg_shape sizes = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(axes >> axis & 1)) {
            mapping.axes[sizes.rank] = axis;
            shape_append(&sizes, x->shape.sizes[axis]);
        }
    }
    return ir_view(x, &sizes, &mapping);
}

ir_node *ir_as_strided(ir_node *x, const dg_shape *sizes, const sym *strides, sym offset)
{
    ir_view_map mapping = {.starts = {offset}};
    for (int axis = 0; axis < sizes->rank; axis++)
        mapping.steps[axis] = strides[axis];
    return ir_view(ir_reshape(x, &(dg_shape){1, {shape_numel(&x->shape)}}), sizes, &mapping);
}
