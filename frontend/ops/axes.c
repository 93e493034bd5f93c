/* Views that reorder, add, drop or stretch whole axes. */
#include "frontend/ops/formulas.h"

static op_placement view_of_first(const op_call *call)
{
    return (op_placement){.is_view = true, .layout = call->args[0].tensor->layout};
}

static void check_permute(op_call *call)
{
    int rank = op_sizes(call, 0)->rank;
    if (call->args[1].list.rank != rank)
        raise_error(DG_ERROR_SHAPE, "the order %s must list each axis of %s",
                    shape_text(&call->args[1].list), shape_text(op_sizes(call, 0)));
    wrap_axes_arg(call, 1, rank);
}

static void meta_permute(const op_call *call, op_meta *results)
{
    meta_like_first(call, results);
    const shape *order = &call->args[1].list;
    for (int axis = 0; axis < order->rank; axis++)
        results[0].shape.sizes[axis] = op_sizes(call, 0)->sizes[order->sizes[axis].value];
}

static op_placement layout_permute(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    op_placement place = view_of_first(call);
    for (int axis = 0; axis < sizes->rank; axis++)
        place.layout.strides[axis] =
            call->args[0].tensor->layout.strides[call->args[1].list.sizes[axis].value];
    return place;
}

static void decompose_permute(const op_call *call, ir_node **results)
{
    int order[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < call->args[1].list.rank; axis++)
        order[axis] = (int)call->args[1].list.sizes[axis].value;
    results[0] = ir_permute(op_value(call, 0), order);
}

static const op_def permute_op = {
    .name = "aten::permute",
    .signature = "(Tensor(a) self, int[] dims) -> Tensor(a)",
    .check = check_permute,
    .meta = meta_permute,
    .layout = layout_permute,
    .decompose = decompose_permute,
    .samples = "float32[2,3,4] [2,0,-2]; int8[] []",
};

dg_tensor *dg_permute_at(const char *where, dg_tensor *x, dg_shape axes)
{
    return op_apply(where, &permute_op, OP_ARGS(arg_tensor(x), arg_ints(&axes)));
}

/* Turns the two axes into the order that permute takes. */
static void check_transpose(op_call *call)
{
    int rank = at_least_1d(op_sizes(call, 0)).rank;
    int axis = wrap_axis_arg(call, 1, rank);
    int other_axis = wrap_axis_arg(call, 2, rank);
    dg_shape order = {.rank = op_sizes(call, 0)->rank};
    for (int i = 0; i < order.rank; i++)
        order.sizes[i] = sym_const(i);
    order.sizes[axis] = sym_const(other_axis);
    order.sizes[other_axis] = sym_const(axis);
    call->args[1] = arg_ints(&order);
}

static const op_def transpose_op = {
    .name = "aten::transpose.int",
    .signature = "(Tensor(a) self, int dim0, int dim1) -> Tensor(a)",
    .check = check_transpose,
    .meta = meta_permute,
    .layout = layout_permute,
    .decompose = decompose_permute,
    .samples = "float32[2,3,4] 0 -1; float32[0,2] 1 0",
};

dg_tensor *dg_transpose_at(const char *where, dg_tensor *x, int axis, int other_axis)
{
    return op_apply(where, &transpose_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_int(other_axis)));
}

static void check_unsqueeze(op_call *call)
{
    wrap_axis_arg(call, 1, op_sizes(call, 0)->rank + 1);
}

static void meta_unsqueeze(const op_call *call, op_meta *results)
{
    results[0].dtype = op_dtype(call, 0);
    results[0].shape = with_axis(op_sizes(call, 0), op_int(call, 1), sym_const(1));
}

static op_placement layout_unsqueeze(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    op_placement place = view_of_first(call);
    sym *strides = place.layout.strides;
    int axis = op_int(call, 1);
    for (int i = sizes->rank - 1; i > axis; i--)
        strides[i] = strides[i - 1];
    bool is_last = axis == sizes->rank - 1;
    strides[axis] = is_last ? sym_const(1) : sym_mul(strides[axis + 1], sizes->sizes[axis + 1]);
    return place;
}

static void decompose_unsqueeze(const op_call *call, ir_node **results)
{
    results[0] = ir_unsqueeze(op_value(call, 0), op_int(call, 1));
}

static const op_def unsqueeze_op = {
    .name = "aten::unsqueeze",
    .signature = "(Tensor(a) self, int dim) -> Tensor(a)",
    .check = check_unsqueeze,
    .meta = meta_unsqueeze,
    .layout = layout_unsqueeze,
    .decompose = decompose_unsqueeze,
    .samples = "float32[2,3] 1; float32[2,3]T -1; bool[] 0",
};

dg_tensor *dg_unsqueeze_at(const char *where, dg_tensor *x, int axis)
{
    return op_apply(where, &unsqueeze_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

/* Leaves -1 as the axis if it stays. */
static void check_squeeze(op_call *call)
{
    const shape *sizes = op_sizes(call, 0);
    int axis = wrap_axis_arg(call, 1, at_least_1d(sizes).rank);
    if (sizes->rank == 0 || !sym_branch(sym_eq(sizes->sizes[axis], sym_const(1)),
                                        "squeeze drops an axis only where its size is 1"))
        call->args[1] = arg_int(-1);
}

static void meta_squeeze(const op_call *call, op_meta *results)
{
    meta_like_first(call, results);
    if (op_int(call, 1) >= 0)
        results[0].shape = without_axis(op_sizes(call, 0), op_int(call, 1));
}

static op_placement layout_squeeze(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    op_placement place = view_of_first(call);
    for (int axis = op_int(call, 1); axis >= 0 && axis < sizes->rank; axis++)
        place.layout.strides[axis] = place.layout.strides[axis + 1];
    return place;
}

static void decompose_squeeze(const op_call *call, ir_node **results)
{
    int axis = op_int(call, 1);
    results[0] = axis < 0 ? op_value(call, 0) : ir_squeeze(op_value(call, 0), 1U << axis);
}

static const op_def squeeze_op = {
    .name = "aten::squeeze.dim",
    .signature = "(Tensor(a) self, int dim) -> Tensor(a)",
    .check = check_squeeze,
    .meta = meta_squeeze,
    .layout = layout_squeeze,
    .decompose = decompose_squeeze,
    .samples = "float32[2,1,3] 1; float32[2,3] -1; float32[] 0",
};

dg_tensor *dg_squeeze_at(const char *where, dg_tensor *x, int axis)
{
    return op_apply(where, &squeeze_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

static void check_expand(op_call *call)
{
    const shape *sizes = op_sizes(call, 0);
    shape *wanted = &call->args[1].list;
    int added = wanted->rank - sizes->rank;
    for (int axis = 0; axis < wanted->rank && added >= 0; axis++) {
        if (axis >= added && means_minus_one(wanted->sizes[axis], "a size of -1 keeps the axis"))
            wanted->sizes[axis] = sizes->sizes[axis - added];
        require_size(wanted->sizes[axis]);
    }
    require_broadcast_to(sizes, wanted);
}

static void meta_expand(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), call->args[1].list};
}

static op_placement layout_expand(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    const dg_tensor *x = call->args[0].tensor;
    op_placement place = view_of_first(call);
    for (int axis = 0; axis < sizes->rank; axis++) {
        int own = axis - (sizes->rank - x->shape.rank);
        place.layout.strides[axis] =
            own < 0
                ? sym_const(0)
                : sym_mul(x->layout.strides[own], sym_eq(x->shape.sizes[own], sizes->sizes[axis]));
    }
    return place;
}

static void decompose_expand(const op_call *call, ir_node **results)
{
    results[0] = ir_broadcast(op_value(call, 0), &call->args[1].list);
}

static const op_def expand_op = {
    .name = "aten::expand",
    .signature = "(Tensor(a) self, SymInt[] size) -> Tensor(a)",
    .check = check_expand,
    .meta = meta_expand,
    .layout = layout_expand,
    .decompose = decompose_expand,
    .samples = "float32[3,1] [2,-1,4]; int32[1,2] [0,2]; bool[] [3]",
};

dg_tensor *dg_expand_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &expand_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

op_family axis_ops = {&permute_op, &transpose_op, &unsqueeze_op, &squeeze_op, &expand_op, NULL};
