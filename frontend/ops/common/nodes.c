#include "frontend/ops/common/nodes.h"

#include "frontend/ops/common/broadcast.h"

/* Broadcasts `x` to `sizes`, with its own axes starting at `first`. */
static ir_node *broadcast_at(ir_node *x, const dg_shape *sizes, int first)
{
    ir_view_map view = {0};
    for (int axis = 0; axis < sizes->rank; axis++) {
        bool is_source_axis = axis >= first && axis < first + x->shape.rank;
        view.axes[axis] = is_source_axis ? axis - first : -1;
        view.steps[axis] = sym_const(is_source_axis);
    }
    return ir_view(x, sizes, &view);
}

ir_node *node_along(ir_node *vector, const dg_shape *sizes, int axis)
{
    return broadcast_at(vector, sizes, axis);
}

ir_node *node_iota(ir_graph *graph, const dg_shape *sizes, int axis)
{
    return broadcast_at(ir_iota(graph, sizes->sizes[axis]), sizes, axis);
}

ir_node *node_triangle(ir_graph *graph, const dg_shape *matrix, sym diagonal, bool upper)
{
    ir_node *offset = node_sub(node_iota(graph, matrix, 1), node_iota(graph, matrix, 0));
    ir_node *bound = ir_sym(graph, diagonal);
    return upper ? ir_binary(IR_LE, bound, offset) : ir_binary(IR_LE, offset, bound);
}

ir_node *node_take(ir_node *x, int axis, ir_node *index)
{
    ENSURE(axis >= 0);
    if (index->shape.rank == 0)
        return ir_squeeze(node_take(x, axis, ir_unsqueeze(index, 0)), 1U << axis);
    /* The gather runs along the index's first axis, and the source is repeated along its others. */
    int added = index->shape.rank - 1;
    dg_shape sizes = with_axes_replaced(&x->shape, axis, 1, &index->shape);
    ir_view_map view = {0};
    for (int i = 0; i < sizes.rank; i++) {
        bool is_added = i > axis && i <= axis + added;
        int source_axis = i > axis ? i - added : i;
        view.axes[i] = is_added ? -1 : source_axis;
        view.steps[i] = sym_const(!is_added);
    }
    dg_shape source_sizes = with_size(&sizes, axis, x->shape.sizes[axis]);
    return ir_gather(ir_view(x, &source_sizes, &view), broadcast_at(index, &sizes, axis), axis);
}

ir_node *node_scatter(ir_node *base, ir_node *index, ir_node *updates, int axis, ir_op combine)
{
    dg_dtype dtype = base->dtype;
    dg_dtype working = combine == IR_SELECT ? dtype : compute_dtype(dtype);
    if (dtype == DG_BOOL && (combine == IR_ADD || combine == IR_MUL))
        combine = combine == IR_ADD ? IR_MAX : IR_MIN;
    return ir_cast(
        ir_scatter(ir_cast(base, working), index, ir_cast(updates, working), axis, combine), dtype);
}

ir_node *node_join_axes(ir_node *x, int first, int count)
{
    dg_shape joined = shape_part(&x->shape, first, first + count);
    dg_shape sizes =
        with_axes_replaced(&x->shape, first, count, &(dg_shape){1, {shape_numel(&joined)}});
    return ir_reshape(x, &sizes);
}

ir_node *node_flatten(ir_node *x)
{
    return node_join_axes(x, 0, x->shape.rank);
}

ir_node *node_flip(ir_node *x, uint32_t axes)
{
    ir_view_map view = ir_identity_map(x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (axes >> axis & 1) {
            view.starts[axis] = sym_offset(x->shape.sizes[axis], -1);
            view.steps[axis] = sym_const(-1);
        }
    }
    return ir_view(x, &x->shape, &view);
}

ir_node *node_transpose(ir_node *x, int axis, int other_axis)
{
    ir_view_map view = ir_identity_map(DG_MAX_RANK);
    view.axes[axis] = other_axis;
    view.axes[other_axis] = axis;
    return ir_permute(x, view.axes);
}

ir_node *node_at_least_1d(ir_node *x)
{
    return x->shape.rank > 0 ? x : ir_unsqueeze(x, 0);
}

ir_node *node_with_rank_of(ir_node *x, const ir_node *like)
{
    return like->shape.rank > 0 ? x : ir_squeeze(x, 1);
}

ir_node *node_pad(ir_node *x, const dg_shape *before, const dg_shape *after, ir_node *fill)
{
    sym grown_before[DG_MAX_RANK] = {0};
    sym grown_after[DG_MAX_RANK] = {0};
    dg_shape sizes = x->shape;
    ir_view_map crop = ir_identity_map(sizes.rank);
    bool grows = false;
    for (int i = 0, axis = sizes.rank - before->rank; i < before->rank; i++, axis++) {
        grown_before[axis] = positive_part(before->sizes[i]);
        grown_after[axis] = positive_part(after->sizes[i]);
        grows |= !sym_is(grown_before[axis], 0) || !sym_is(grown_after[axis], 0);
        crop.starts[axis] = sym_sub(grown_before[axis], before->sizes[i]);
        sizes.sizes[axis] = sym_add(sizes.sizes[axis], sym_add(before->sizes[i], after->sizes[i]));
    }
    if (grows)
        x = ir_pad(x, grown_before, grown_after, ir_cast(fill, x->dtype));
    return ir_view(x, &sizes, &crop);
}

ir_node *node_dilate(ir_node *x, int axis, sym step)
{
    dg_shape none = {.rank = x->shape.rank - axis};
    dg_shape gaps = with_size(&none, 0, sym_offset(step, -1));
    return node_join_axes(node_pad(ir_unsqueeze(x, axis + 1), &none, &gaps, node_like(x, 0)), axis,
                          2);
}

ir_node *node_mean(ir_node *x, uint32_t axes)
{
    return node_div(ir_reduce(IR_ADD, x, axes), node_size_like(x, count_along(&x->shape, axes)));
}

ir_node *node_softmax(ir_node *x, int axis)
{
    ir_node *weights = ir_unary(IR_EXP, node_sub(x, ir_reduce(IR_MAX, x, 1U << axis)));
    return node_div(weights, ir_reduce(IR_ADD, weights, 1U << axis));
}

static ir_node *with_batch(ir_node *x, const dg_shape *batch)
{
    dg_shape matrix = shape_part(&x->shape, x->shape.rank - 2, x->shape.rank);
    dg_shape sizes = shape_join(*batch, matrix);
    return ir_broadcast(x, &sizes);
}

ir_node *node_matmul(ir_node *a, ir_node *b)
{
    dg_shape batch_a = shape_part(&a->shape, 0, a->shape.rank - 2);
    dg_shape batch_b = shape_part(&b->shape, 0, b->shape.rank - 2);
    dg_shape batch = broadcast_shape(&batch_a, &batch_b);
    return ir_matmul(with_batch(a, &batch), with_batch(b, &batch));
}
