/* Views that reorder, add, drop or stretch whole axes. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/common/nodes.h"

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

/* The next four ops leave the arguments that permute takes. */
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
    const shape *sizes = op_sizes(call, 0);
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
    const shape *from = &call->args[1].list;
    const shape *to = &call->args[2].list;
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
    return op_apply(op_inside, &alias_op, OP_ARGS(arg_tensor(x)));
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
    .gradient = reshape_gradient,
    .samples = "float32[2,3] 1; float32[2,3]T -1; bool[] 0",
};

dg_tensor *dg_unsqueeze_at(const char *where, dg_tensor *x, int axis)
{
    return op_apply(where, &unsqueeze_op, OP_ARGS(arg_tensor(x), arg_int(axis)));
}

/* Leaves the axes that go, a bit each, as the second argument. */
static void check_squeeze(op_call *call)
{
    const shape *sizes = op_sizes(call, 0);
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

static op_placement layout_squeeze(const op_call *call, int result, const shape *sizes)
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
    .meta = meta_listed,
    .layout = layout_expand,
    .decompose = decompose_expand,
    .gradient = broadcast_gradient,
    .samples = "float32[3,1] [2,-1,4]; int32[1,2] [0,2]; bool[] [3]",
};

dg_tensor *dg_expand_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &expand_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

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
    return positive_part(lesser(sym_sub(sizes[op_int(call, 2)], first_row(call)),
                                sym_sub(sizes[op_int(call, 3)], first_column(call))));
}

static void meta_diagonal(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), without_axes(op_sizes(call, 0), diagonal_axes(call))};
    shape_append(&results[0].shape, diagonal_length(call));
}

static op_placement layout_diagonal(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    const dg_tensor *x = call->args[0].tensor;
    sym down = x->layout.strides[op_int(call, 2)];
    sym across = x->layout.strides[op_int(call, 3)];
    op_placement place = view_without_axes(x, diagonal_axes(call));
    place.layout.strides[sizes->rank - 1] = sym_add(down, across);
    sym skipped = sym_add(sym_mul(first_row(call), down), sym_mul(first_column(call), across));
    place.layout.offset = sym_add(place.layout.offset, skipped);
    return place;
}

/* An axis of a view steps along only one of its source's, so the two are joined first. */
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

op_family axis_ops = {&permute_op,     &transpose_op, &t_op,        &movedim_op,
                      &alias_op,       &unsqueeze_op, &squeeze_op,  &squeeze_axes_op,
                      &squeeze_all_op, &expand_op,    &diagonal_op, NULL};
