/* Ops that give a copy of a tensor with the elements of one of its views replaced. */
#include "frontend/ops/views/slicing.h"

static void require_source(const op_call *call, const dg_shape *sizes)
{
    expect_same_dtype(call, 1);
    require_sizes(call->args[1].tensor, *sizes, "the new elements");
}

static void check_slice_scatter(op_call *call)
{
    axis_slice slice = slice_from_range_args(call, 2);
    dg_shape sizes = with_size(op_sizes(call, 0), slice.axis, slice.count);
    require_source(call, &sizes);
    set_slice_geometry(call, slice);
}

/* Spreads the slice's elements to their positions along an axis of this size, with zeros
 * elsewhere. */
static ir_node *spread_slice(ir_node *elements, axis_slice slice, sym size)
{
    elements = node_dilate(elements, slice.axis, slice.step);
    dg_shape none = {.rank = elements->shape.rank - slice.axis};
    dg_shape before = with_size(&none, 0, slice.start);
    dg_shape after =
        with_size(&none, 0, sym_sub(size, sym_add(slice.start, elements->shape.sizes[slice.axis])));
    return node_pad(elements, &before, &after, node_like(elements, 0));
}

static void decompose_slice_scatter(const op_call *call, ir_node **results)
{
    axis_slice slice = *(const axis_slice *)call->geometry;
    ir_node *x = op_value(call, 0);
    sym size = x->shape.sizes[slice.axis];
    ir_node *ones = ir_broadcast(ir_int(call->graph, DG_BOOL, 1), &(dg_shape){1, {slice.count}});
    ir_node *is_new =
        spread_slice(ones, (axis_slice){0, slice.start, slice.count, slice.step}, size);
    results[0] = ir_select(node_along(is_new, &x->shape, slice.axis),
                           spread_slice(op_value(call, 1), slice, size), x);
}

static dg_tensor *slice_scatter_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 2);
    sym start = size_arg(back, 3);
    sym end = size_arg(back, 4);
    sym step = size_arg(back, 5);
    dg_tensor *g = result_grad(back);
    if (back->arg == 1)
        return dg_slice(g, axis, start, end, step);
    return op_slice_scatter(g, dg_zeros(sizes_of(shape_only_arg(back, 1)), g->dtype), axis, start,
                            end, step);
}

static const op_def slice_scatter_op = {
    .name = "aten::slice_scatter",
    .signature =
        "(Tensor self, Tensor src, int dim, SymInt start, SymInt end, SymInt step=1) -> Tensor",
    .check = check_slice_scatter,
    .meta = meta_like_first,
    .layout = layout_like_first,
    .decompose = decompose_slice_scatter,
    .gradient = slice_scatter_gradient,
    .samples = "float32[2,7] float32[2,3] 1 1 -1 2; float32[5,2]T float32[3,2] 0 2 99 1;"
               "int8[4] int8[0] 0 3 1 1; float16[4] float16[2] 0 0 4 3",
};

dg_tensor *op_slice_scatter(dg_tensor *x, dg_tensor *part, int axis, sym start, sym end, sym step)
{
    return op_apply(op_internal_caller, &slice_scatter_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(part), arg_int(axis), arg_size(start),
                            arg_size(end), arg_size(step)));
}

static void check_select_scatter(op_call *call)
{
    axis_slice slice = slice_from_index_args(call, 2);
    dg_shape sizes = without_axis(op_sizes(call, 0), slice.axis);
    require_source(call, &sizes);
    set_slice_geometry(call, slice);
}

static void compose_select_scatter(const op_call *call, dg_tensor **results)
{
    const axis_slice *slice = call->geometry;
    results[0] =
        op_slice_scatter(call->args[0].tensor, dg_unsqueeze(call->args[1].tensor, slice->axis),
                         slice->axis, slice->start, sym_offset(slice->start, 1), slice->step);
}

static const op_def select_scatter_op = {
    .name = "aten::select_scatter",
    .signature = "(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
    .check = check_select_scatter,
    .compose = compose_select_scatter,
    .samples = "float32[2,3,4] float32[2,4] 1 -1; int64[3] int64[] 0 0",
};

dg_tensor *op_select_scatter(dg_tensor *x, dg_tensor *part, int axis, sym index)
{
    return op_apply(op_internal_caller, &select_scatter_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(part), arg_int(axis), arg_size(index)));
}

/* Each element of the diagonal is repeated along its row, and kept in one column. */
static void compose_diagonal_scatter(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[0].tensor;
    int offset = op_int(call, 2);
    require_source(call, &dg_diagonal(x, offset, op_int(call, 3), op_int(call, 4))->shape);
    int row_axis = tensor_wrap_axis(op_int(call, 3), rank_of(x));
    int column_axis = tensor_wrap_axis(op_int(call, 4), rank_of(x));
    dg_tensor *part = call->args[1].tensor;
    sym before = simplified_min(sym_const(offset < 0 ? -(int64_t)offset : 0), size_of(x, row_axis));
    sym after = sym_sub(size_of(x, row_axis), sym_add(before, size_of(part, -1)));
    part = dg_unsqueeze(dg_pad(part, DG_SHAPE(before, after), 0), -1);
    dg_tensor *offsets = dg_sub(iota_along(size_of(x, column_axis), column_axis, rank_of(x)),
                                iota_along(size_of(x, row_axis), row_axis, rank_of(x)));
    results[0] = dg_where(dg_eq(offsets, dg_integer(offset)),
                          dg_movedim(part, DG_AXES(-2, -1), DG_AXES(row_axis, column_axis)), x);
}

static const op_def diagonal_scatter_op = {
    .name = "aten::diagonal_scatter",
    .signature = "(Tensor self, Tensor src, int offset=0, int dim1=0, int dim2=1) -> Tensor",
    .compose = compose_diagonal_scatter,
    .samples = "float32[3,4] float32[3] 1 0 1; float32[4,2,3] float32[2,2] -1 2 0",
};

dg_tensor *op_diagonal_scatter(dg_tensor *x, dg_tensor *part, int offset, int axis, int other_axis)
{
    return op_apply(op_internal_caller, &diagonal_scatter_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(part), arg_int(offset), arg_int(axis),
                            arg_int(other_axis)));
}

op_family view_scatter_ops = {&slice_scatter_op, &select_scatter_op, &diagonal_scatter_op, NULL};
