/* The view of a diagonal. */
#include "frontend/ops/family.h"

static void check_diagonal(op_call *call)
{
    int rank = op_sizes(call, 0)->rank;
    int axis = wrap_axis_arg(call, 2, rank);
    if (axis == wrap_axis_arg(call, 3, rank))
        raise_error(DG_ERROR_SHAPE, "a diagonal needs two different axes, not axis %d twice", axis);
}

static uint32_t diagonal_axes(const op_call *call)
{
    return 1U << op_int(call, 2) | 1U << op_int(call, 3);
}

/* The row and the column of the diagonal's first element. */
static sym first_row(const op_call *call)
{
    return positive_part(sym_neg(call->args[1].integer));
}

static sym first_column(const op_call *call)
{
    return positive_part(call->args[1].integer);
}

static sym diagonal_length(const op_call *call)
{
    const sym *sizes = op_sizes(call, 0)->sizes;
    return positive_part(simplified_min(sym_sub(sizes[op_int(call, 2)], first_row(call)),
                                        sym_sub(sizes[op_int(call, 3)], first_column(call))));
}

static void meta_diagonal(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), without_axes(op_sizes(call, 0), diagonal_axes(call))};
    shape_append(&results[0].shape, diagonal_length(call));
}

static op_placement layout_diagonal(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    const dg_tensor *x = call->args[0].tensor;
    sym down = x->layout.strides[op_int(call, 2)];
    sym across = x->layout.strides[op_int(call, 3)];
    op_placement placement = view_without_axes(x, diagonal_axes(call));
    placement.layout.strides[sizes->rank - 1] = sym_add(down, across);
    sym skipped = sym_add(sym_mul(first_row(call), down), sym_mul(first_column(call), across));
    placement.layout.offset = sym_add(placement.layout.offset, skipped);
    return placement;
}

/* A view's axis can step along only one axis of its source, so the diagonal's two axes are
 * flattened into one first. */
static void decompose_diagonal(const op_call *call, ir_node **results)
{
    ir_node *x = op_value(call, 0);
    int order[DG_MAX_RANK];
    int others = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!(diagonal_axes(call) >> axis & 1))
            order[others++] = axis;
    }
    order[others] = op_int(call, 2);
    order[others + 1] = op_int(call, 3);
    sym columns = x->shape.sizes[op_int(call, 3)];
    results[0] = ir_slice(node_join_axes(ir_permute(x, order), others, 2), others,
                          sym_add(sym_mul(first_row(call), columns), first_column(call)),
                          diagonal_length(call), sym_offset(columns, 1));
}

static dg_tensor *diagonal_gradient(const op_backward *back)
{
    const op_call *call = back->call;
    return op_diagonal_scatter(zeros_like_arg(back), result_grad(back), op_int(call, 1),
                               op_int(call, 2), op_int(call, 3));
}

static const op_def diagonal_op = {
    .name = "aten::diagonal",
    .signature = "(Tensor(a) self, int offset=0, int dim1=0, int dim2=1) -> Tensor(a)",
    .check = check_diagonal,
    .meta = meta_diagonal,
    .layout = layout_diagonal,
    .decompose = decompose_diagonal,
    .gradient = diagonal_gradient,
    .samples = "float32[3,4] 0 0 1; float32[4,2,3]T -1 2 0; int32[2,3] 1 0 1; float32[2,2] 5 0 1",
};

dg_tensor *dg_diagonal_at(const char *where, dg_tensor *x, int offset, int axis, int other_axis)
{
    return op_apply(where, &diagonal_op,
                    OP_ARGS(arg_tensor(x), arg_int(offset), arg_int(axis), arg_int(other_axis)));
}

op_family diagonal_ops = {&diagonal_op, NULL};
