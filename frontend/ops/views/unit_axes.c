/* Views that add, remove or broadcast axes of size 1. */
#include "frontend/ops/family.h"

static void check_unsqueeze(op_call *call)
{
    wrap_axis_arg(call, 1, op_sizes(call, 0)->rank + 1);
}

static void meta_unsqueeze(const op_call *call, op_meta *results)
{
    results[0].dtype = op_dtype(call, 0);
    results[0].shape = with_inserted_axis(op_sizes(call, 0), op_int(call, 1), sym_const(1));
}

static op_placement layout_unsqueeze(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    op_placement placement = view_of_first(call);
    sym *strides = placement.layout.strides;
    int axis = op_int(call, 1);
    for (int i = sizes->rank - 1; i > axis; i--)
        strides[i] = strides[i - 1];
    bool is_last = axis == sizes->rank - 1;
    strides[axis] = is_last ? sym_const(1) : sym_mul(strides[axis + 1], sizes->sizes[axis + 1]);
    return placement;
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
    .gradient = reshape_gradient,
    .samples = "float32[2,3] 1; float32[2,3]T -1; bool[] 0",
};

dg_tensor *dg_unsqueeze_at(const char *where, dg_tensor *x, int axis)
{
    return op_apply(where, &unsqueeze_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

/* Replaces the second argument with a bit mask of the axes to drop. */
static void check_squeeze(op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    int rank = at_least_1d(sizes).rank;
    uint32_t listed = UINT32_MAX;
    if (call->arg_count > 1)
        listed = call->args[1].kind == ARG_INT ? 1U << wrap_axis_arg(call, 1, rank)
                                               : wrap_axes_arg(call, 1, rank);
    uint32_t dropped = 0;
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (listed >> axis & 1 && sym_branch(sym_eq(sizes->sizes[axis], sym_const(1)),
                                             "squeeze drops an axis only where its size is 1"))
            dropped |= 1U << axis;
    }
    replace_args(call, OP_ARGS(call->args[0], arg_int(dropped)));
}

static void meta_squeeze(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), without_axes(op_sizes(call, 0), op_int(call, 1))};
}

static op_placement layout_squeeze(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    (void)sizes;
    return view_without_axes(call->args[0].tensor, op_int(call, 1));
}

static void decompose_squeeze(const op_call *call, ir_node **results)
{
    results[0] = ir_squeeze(op_value(call, 0), op_int(call, 1));
}

#define SQUEEZING_OP(name_, more_, samples_)                                                       \
    {.name = (name_),                                                                              \
     .signature = "(Tensor(a) self" more_ ") -> Tensor(a)",                                        \
     .check = check_squeeze,                                                                       \
     .meta = meta_squeeze,                                                                         \
     .layout = layout_squeeze,                                                                     \
     .decompose = decompose_squeeze,                                                               \
     .gradient = reshape_gradient,                                                                 \
     .samples = (samples_)}

static const op_def squeeze_op = SQUEEZING_OP("aten::squeeze.dim", ", int dim",
                                              "float32[2,1,3] 1; float32[2,3] -1; float32[] 0");
static const op_def squeeze_axes_op =
    SQUEEZING_OP("aten::squeeze.dims", ", int[] dim", "float32[1,3,1,1] [0,1,-1]");
static const op_def squeeze_all_op = SQUEEZING_OP("aten::squeeze", "", "float32[1,3,1]");

dg_tensor *dg_squeeze_at(const char *where, dg_tensor *x, int axis)
{
    return op_apply(where, &squeeze_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

dg_tensor *dg_squeeze_axes_at(const char *where, dg_tensor *x, dg_shape axes)
{
    if (axes.rank == 0)
        return op_apply(where, &squeeze_all_op, OP_ARGS(arg_tensor(x)));
    return op_apply(where, &squeeze_axes_op, OP_ARGS(arg_tensor(x), arg_ints(&axes)));
}

static void check_expand(op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    dg_shape *wanted = &call->args[1].list;
    int added = wanted->rank - sizes->rank;
    for (int axis = 0; axis < wanted->rank && added >= 0; axis++) {
        if (axis >= added && is_minus_one(wanted->sizes[axis], "a size of -1 keeps the axis"))
            wanted->sizes[axis] = sizes->sizes[axis - added];
        require_nonnegative_size(wanted->sizes[axis]);
    }
    require_broadcast_to(sizes, wanted);
}

static op_placement layout_expand(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    const dg_tensor *x = call->args[0].tensor;
    op_placement placement = view_of_first(call);
    for (int axis = 0; axis < sizes->rank; axis++) {
        int source_axis = axis - (sizes->rank - x->shape.rank);
        placement.layout.strides[axis] =
            source_axis < 0 ? sym_const(0)
                            : sym_mul(x->layout.strides[source_axis],
                                      sym_eq(x->shape.sizes[source_axis], sizes->sizes[axis]));
    }
    return placement;
}

static void decompose_expand(const op_call *call, ir_node **results)
{
    results[0] = ir_broadcast(op_value(call, 0), &call->args[1].list);
}

static const op_def expand_op = {
    .name = "aten::expand",
    .signature = "(Tensor(a) self, SymInt[] size) -> Tensor(a)",
    .check = check_expand,
    .meta = meta_sizes_from_arg,
    .layout = layout_expand,
    .decompose = decompose_expand,
    .gradient = broadcast_gradient,
    .samples = "float32[3,1] [2,-1,4]; int32[1,2] [0,2]; bool[] [3]",
};

dg_tensor *dg_expand_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &expand_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

op_family unit_axis_ops = {&unsqueeze_op,   &squeeze_op, &squeeze_axes_op,
                           &squeeze_all_op, &expand_op,  NULL};
