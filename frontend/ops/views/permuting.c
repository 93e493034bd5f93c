/* Views that reorder axes. */
#include "frontend/ops/family.h"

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
    const dg_shape *order = &call->args[1].list;
    for (int axis = 0; axis < order->rank; axis++)
        results[0].shape.sizes[axis] = op_sizes(call, 0)->sizes[order->sizes[axis].value];
}

static op_placement layout_permute(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    op_placement placement = view_of_first(call);
    for (int axis = 0; axis < sizes->rank; axis++)
        placement.layout.strides[axis] =
            call->args[0].tensor->layout.strides[call->args[1].list.sizes[axis].value];
    return placement;
}

static void decompose_permute(const op_call *call, ir_node **results)
{
    int order[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < call->args[1].list.rank; axis++)
        order[axis] = (int)call->args[1].list.sizes[axis].value;
    results[0] = ir_permute(op_value(call, 0), order);
}

static dg_tensor *permute_gradient(const op_backward *back)
{
    dg_shape order = list_arg(back, 1);
    return dg_movedim(result_grad(back), axes_between(0, order.rank), order);
}

#define PERMUTING_OP(name_, more_, check_, samples_)                                               \
    {.name = (name_),                                                                              \
     .signature = "(Tensor(a) self" more_ ") -> Tensor(a)",                                        \
     .check = (check_),                                                                            \
     .meta = meta_permute,                                                                         \
     .layout = layout_permute,                                                                     \
     .decompose = decompose_permute,                                                               \
     .gradient = permute_gradient,                                                                 \
     .samples = (samples_)}

static const op_def permute_op = PERMUTING_OP("aten::permute", ", int[] dims", check_permute,
                                              "float32[2,3,4] [2,0,-2]; int8[] []");

dg_tensor *dg_permute_at(const char *where, dg_tensor *x, dg_shape axes)
{
    return op_apply(where, &permute_op, OP_ARGS(arg_tensor(x), arg_ints(&axes)));
}

/* transpose, t, movedim and alias rewrite their arguments into those of permute. */
static void exchange_axes(op_call *call, int axis, int other_axis)
{
    dg_shape order = axes_between(0, op_sizes(call, 0)->rank);
    order.sizes[axis] = sym_const(other_axis);
    order.sizes[other_axis] = sym_const(axis);
    replace_args(call, OP_ARGS(call->args[0], arg_ints(&order)));
}

static void check_transpose(op_call *call)
{
    int rank = at_least_1d(op_sizes(call, 0)).rank;
    int axis = wrap_axis_arg(call, 1, rank);
    exchange_axes(call, axis, wrap_axis_arg(call, 2, rank));
}

static const op_def transpose_op =
    PERMUTING_OP("aten::transpose.int", ", int dim0, int dim1", check_transpose,
                 "float32[2,3,4] 0 -1; float32[0,2] 1 0");

dg_tensor *dg_transpose_at(const char *where, dg_tensor *x, int axis, int other_axis)
{
    return op_apply(where, &transpose_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_int(other_axis)));
}

static void check_t(op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    if (sizes->rank > 2)
        raise_error(DG_ERROR_SHAPE, "t needs a tensor of rank 2 or less, not %s: use transpose",
                    shape_text(sizes));
    exchange_axes(call, 0, sizes->rank == 2);
}

static const op_def t_op = PERMUTING_OP("aten::t", "", check_t, "float32[2,3]; int8[3]; float32[]");

dg_tensor *dg_t_at(const char *where, dg_tensor *x)
{
    return op_apply(where, &t_op, OP_ARGS(arg_tensor(x)));
}

static void check_movedim(op_call *call)
{
    const dg_shape *from = &call->args[1].list;
    const dg_shape *to = &call->args[2].list;
    if (from->rank != to->rank)
        raise_error(DG_ERROR_SHAPE, "the axes %s need as many destinations, not %s",
                    shape_text(from), shape_text(to));
    int rank = at_least_1d(op_sizes(call, 0)).rank;
    uint32_t moved = wrap_axes_arg(call, 1, rank);
    uint32_t filled = wrap_axes_arg(call, 2, rank);
    dg_shape order = {.rank = op_sizes(call, 0)->rank};
    for (int i = 0; i < from->rank; i++)
        order.sizes[to->sizes[i].value] = from->sizes[i];
    for (int axis = 0; axis < order.rank; axis++) {
        if (filled >> axis & 1)
            continue;
        int next = __builtin_ctz(~moved);
        order.sizes[axis] = sym_const(next);
        moved |= 1U << next;
    }
    replace_args(call, OP_ARGS(call->args[0], arg_ints(&order)));
}

static const op_def movedim_op =
    PERMUTING_OP("aten::movedim.intlist", ", int[] source, int[] destination", check_movedim,
                 "float32[2,3,4] [0] [-1]; float32[2,3,1,4] [3,0] [1,2]");

dg_tensor *dg_movedim_at(const char *where, dg_tensor *x, dg_shape axes, dg_shape destinations)
{
    return op_apply(where, &movedim_op,
                    OP_ARGS(arg_tensor(x), arg_ints(&axes), arg_ints(&destinations)));
}

static void check_alias(op_call *call)
{
    exchange_axes(call, 0, 0);
}

static const op_def alias_op = PERMUTING_OP("aten::alias", "", check_alias, "float32[2,3]T");

dg_tensor *op_alias(dg_tensor *x)
{
    return op_apply(op_internal_caller, &alias_op, OP_ARGS(arg_tensor(x)));
}

op_family permuting_ops = {&permute_op, &transpose_op, &t_op, &movedim_op, &alias_op, NULL};
