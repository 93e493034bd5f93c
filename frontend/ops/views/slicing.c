/* Views of part of one axis. */
#include "frontend/ops/views/slicing.h"

/* No axis is this long, so an end beyond it needs no clamping against a size. */
#define BEYOND_ANY_SIZE ((int64_t)1 << 62)

void set_slice_geometry(op_call *call, axis_slice slice)
{
    call->geometry = ARENA_COPY(scratch(), axis_slice, &slice, 1);
}

static axis_slice slice_of(const op_call *call, int result)
{
    return ((const axis_slice *)call->geometry)[result];
}

void meta_slices(const op_call *call, op_meta *results)
{
    for (int i = 0; i < call->result_count; i++) {
        axis_slice slice = slice_of(call, i);
        results[i].dtype = op_dtype(call, 0);
        results[i].shape = with_size(op_sizes(call, 0), slice.axis, slice.count);
    }
}

op_placement layout_slice(const op_call *call, int result, const dg_shape *sizes)
{
    (void)sizes;
    axis_slice slice = slice_of(call, result);
    tensor_layout layout = call->args[0].tensor->layout;
    layout.offset = sym_add(layout.offset, sym_mul(slice.start, layout.strides[slice.axis]));
    layout.strides[slice.axis] = sym_mul(layout.strides[slice.axis], slice.step);
    return (op_placement){.is_view = true, .layout = layout};
}

void decompose_slices(const op_call *call, ir_node **results)
{
    for (int i = 0; i < call->result_count; i++) {
        axis_slice slice = slice_of(call, i);
        results[i] = ir_slice(op_value(call, 0), slice.axis, slice.start, slice.count, slice.step);
    }
}

sym wrapped_index(sym index, sym size)
{
    sym from_end = sym_lt(index, sym_const(0));
    if (sym_prove(sym_not(from_end)))
        return index;
    return sym_prove(from_end) ? sym_add(index, size) : sym_add(index, sym_mul(from_end, size));
}

/* A slice's start or end, which may still lie outside the axis. */
static sym slice_bound(sym index, sym size)
{
    if (sym_is_const(index) && (index.value > BEYOND_ANY_SIZE || index.value < -BEYOND_ANY_SIZE))
        return index.value > 0 ? size : sym_const(0);
    /* Skip the wrapping if a negative value would stay at or before the axis's start anyway, as for
     * size - 1. */
    sym zero = sym_const(0);
    if (!sym_is_const(index) &&
        sym_prove(sym_or(sym_ge(index, zero), sym_le(sym_add(index, size), zero))))
        return index;
    return wrapped_index(index, size);
}

/* The slice, without clamping its start: an empty one may start past the end of the axis. */
static axis_slice unclamped_slice(op_call *call, int first_arg)
{
    int axis = wrap_axis_arg(call, first_arg, op_sizes(call, 0)->rank);
    sym size = op_sizes(call, 0)->sizes[axis];
    sym step = call->args[first_arg + 3].integer;
    require_step(step);
    /* The start is clamped only from below and the end only from above, which keeps the size
     * expressions of chained slices small. */
    sym start = slice_bound(call->args[first_arg + 1].integer, size);
    sym end = simplified_min(slice_bound(call->args[first_arg + 2].integer, size), size);
    sym first = positive_part(start);
    sym between = sym_sub(end, start);
    sym span =
        positive_part(sym_is_const(between) ? simplified_min(between, end) : sym_sub(end, first));
    if (sym_is_const(step) && step.value > BEYOND_ANY_SIZE)
        return (axis_slice){axis, first, sym_min(span, sym_const(1)), sym_const(1)};
    return (axis_slice){axis, first, sym_ceil_div(span, step), step};
}

axis_slice slice_from_range_args(op_call *call, int first_arg)
{
    axis_slice slice = unclamped_slice(call, first_arg);
    slice.start = simplified_min(slice.start, op_sizes(call, 0)->sizes[slice.axis]);
    return slice;
}

static void check_slice(op_call *call)
{
    set_slice_geometry(call, slice_from_range_args(call, 1));
}

static void check_plain_slice(op_call *call)
{
    axis_slice slice =
        (call->args[0].tensor->value ? unclamped_slice : slice_from_range_args)(call, 1);
    if (sym_range_of(slice.count).max <= 1) /* Steps multiply along a chain, and could overflow. */
        slice.step = sym_const(1);
    set_slice_geometry(call, slice);
}

static dg_tensor *slice_gradient(const op_backward *back)
{
    return op_slice_scatter(zeros_like_arg(back), result_grad(back), op_int(back->call, 1),
                            size_arg(back, 2), size_arg(back, 3), size_arg(back, 4));
}

static const op_def slice_op = {
    .name = "aten::slice.Tensor",
    .signature = "(Tensor(a) self, int dim, SymInt start, SymInt end, SymInt step=1) -> Tensor(a)",
    .check = check_slice,
    .meta = meta_slices,
    .layout = layout_slice,
    .decompose = decompose_slices,
    .gradient = slice_gradient,
    .samples = "float32[2,7] 1 1 -1 2; float32[5] 0 -3 9223372036854775807 1; int32[3,2]T 0 0 16 1;"
               "float32[4] 0 3 1 1",
};

dg_tensor *dg_slice_at(const char *where, dg_tensor *x, int axis, dg_int start, dg_int end,
                       dg_int step)
{
    return op_apply(
        where, &slice_op,
        OP_ARGS(arg_tensor(x), arg_int(axis), arg_size(start), arg_size(end), arg_size(step)));
}

/* Like aten::slice, but without PyTorch's storage offset for an empty slice, whose expression gains
 * a term with each slice of a chain. */
static const op_def plain_slice_op = {
    .name = "dimguard::slice",
    .signature = "(Tensor(a) self, int dim, SymInt start, SymInt end, SymInt step) -> Tensor(a)",
    .check = check_plain_slice,
    .meta = meta_slices,
    .layout = layout_slice,
    .decompose = decompose_slices,
    .gradient = slice_gradient,
    .samples = "float32[2,7] 1 1 -1 2; float32[4] 0 -3 -1 1",
};

dg_tensor *op_slice(dg_tensor *x, int axis, sym start, sym end, sym step)
{
    return op_apply(
        op_internal_caller, &plain_slice_op,
        OP_ARGS(arg_tensor(x), arg_int(axis), arg_size(start), arg_size(end), arg_size(step)));
}

static void check_narrow(op_call *call)
{
    int axis = wrap_axis_arg(call, 1, op_sizes(call, 0)->rank);
    sym size = op_sizes(call, 0)->sizes[axis];
    sym start = wrapped_index(call->args[2].integer, size);
    sym length = call->args[3].integer;
    require_nonnegative_size(length);
    SYM_REQUIRE(sym_and(sym_ge(start, sym_const(0)), sym_le(sym_add(start, length), size)),
                "the %s elements from %s must lie within axis %d of %s", sym_text(length),
                sym_text(call->args[2].integer), axis, shape_text(op_sizes(call, 0)));
    call->args[2].integer = start;
    set_slice_geometry(call, (axis_slice){axis, start, length, sym_const(1)});
}

static dg_tensor *narrow_gradient(const op_backward *back)
{
    sym start = size_arg(back, 2);
    return op_slice_scatter(zeros_like_arg(back), result_grad(back), op_int(back->call, 1), start,
                            sym_add(start, size_arg(back, 3)), sym_const(1));
}

static const op_def narrow_op = {
    .name = "aten::narrow",
    .signature = "(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)",
    .check = check_narrow,
    .meta = meta_slices,
    .layout = layout_slice,
    .decompose = decompose_slices,
    .gradient = narrow_gradient,
    .samples = "float32[2,5] 1 1 3; float32[4] 0 -2 2; float32[4] 0 4 0",
};

dg_tensor *dg_narrow_at(const char *where, dg_tensor *x, int axis, dg_int start, dg_int length)
{
    return op_apply(where, &narrow_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_size(start), arg_size(length)));
}

axis_slice slice_from_index_args(op_call *call, int first_arg)
{
    int axis = wrap_axis_arg(call, first_arg, op_sizes(call, 0)->rank);
    sym size = op_sizes(call, 0)->sizes[axis];
    sym index = call->args[first_arg + 1].integer;
    SYM_REQUIRE(sym_and(sym_ge(index, sym_neg(size)), sym_lt(index, size)),
                "the index %s must lie within axis %d of %s", sym_text(index), axis,
                shape_text(op_sizes(call, 0)));
    return (axis_slice){axis, wrapped_index(index, size), sym_const(1), sym_const(1)};
}

static void check_select(op_call *call)
{
    set_slice_geometry(call, slice_from_index_args(call, 1));
}

void meta_selected(const op_call *call, op_meta *results)
{
    for (int i = 0; i < call->result_count; i++)
        results[i] = (op_meta){op_dtype(call, 0), without_axis(op_sizes(call, 0), op_int(call, 1))};
}

op_placement layout_selected(const op_call *call, int result, const dg_shape *sizes)
{
    op_placement placement = view_without_axes(call->args[0].tensor, 1U << op_int(call, 1));
    placement.layout.offset = layout_slice(call, result, sizes).layout.offset;
    return placement;
}

void decompose_selected(const op_call *call, ir_node **results)
{
    decompose_slices(call, results);
    for (int i = 0; i < call->result_count; i++)
        results[i] = ir_squeeze(results[i], 1U << op_int(call, 1));
}

static dg_tensor *select_gradient(const op_backward *back)
{
    return op_select_scatter(zeros_like_arg(back), result_grad(back), op_int(back->call, 1),
                             size_arg(back, 2));
}

static const op_def select_op = {
    .name = "aten::select.int",
    .signature = "(Tensor(a) self, int dim, SymInt index) -> Tensor(a)",
    .check = check_select,
    .meta = meta_selected,
    .layout = layout_selected,
    .decompose = decompose_selected,
    .gradient = select_gradient,
    .samples = "float32[2,3,4] 1 2; int64[3] 0 -1",
};

dg_tensor *dg_select_at(const char *where, dg_tensor *x, int axis, dg_int index)
{
    return op_apply(where, &select_op, OP_ARGS(arg_tensor(x), arg_int(axis), arg_size(index)));
}

/* The slice holds each window's first element. A scalar gives one window, and no axis of
 * windows. */
static void check_unfold(op_call *call)
{
    dg_shape sizes = at_least_1d(op_sizes(call, 0));
    int axis = wrap_axis_arg(call, 1, sizes.rank);
    sym window = call->args[2].integer;
    sym step = call->args[3].integer;
    require_nonnegative_size(window);
    require_step(step);
    SYM_REQUIRE(sym_le(window, sizes.sizes[axis]), "a window of %s must fit axis %d of %s",
                sym_text(window), axis, shape_text(&sizes));
    sym count = sym_offset(sym_div_positive(sym_sub(sizes.sizes[axis], window), step), 1);
    set_slice_geometry(call, (axis_slice){axis, sym_const(0), count, step});
}

static void meta_unfold(const op_call *call, op_meta *results)
{
    meta_slices(call, results);
    shape_append(&results[0].shape, call->args[2].integer);
}

static op_placement layout_unfold(const op_call *call, int result, const dg_shape *sizes)
{
    const dg_tensor *x = call->args[0].tensor;
    op_placement placement = layout_slice(call, result, sizes);
    placement.layout.strides[sizes->rank - 1] =
        x->shape.rank > 0 ? x->layout.strides[op_int(call, 1)] : sym_const(1);
    return placement;
}

static void decompose_unfold(const op_call *call, ir_node **results)
{
    ir_node *x = op_value(call, 0);
    axis_slice slice = slice_of(call, 0);
    int rank = x->shape.rank;
    dg_shape sizes = with_size(&x->shape, slice.axis, slice.count);
    shape_append(&sizes, call->args[2].integer);
    ir_view_map view = ir_identity_map(rank);
    view.steps[slice.axis] = slice.step;
    view.axes[rank] = rank > 0 ? slice.axis : -1;
    view.steps[rank] = sym_const(rank > 0);
    results[0] = ir_view(x, &sizes, &view);
}

static dg_tensor *unfold_gradient(const op_backward *back)
{
    const dg_tensor *x = shape_only_arg(back, 0);
    if (rank_of(x) == 0)
        return dg_sum(result_grad(back), DG_ALL_AXES, false);
    int axis = op_int(back->call, 1);
    return op_fold(result_grad(back), axis, size_of(x, axis), size_arg(back, 3), sym_const(1),
                   sym_const(0));
}

static const op_def unfold_op = {
    .name = "aten::unfold",
    .signature = "(Tensor(a) self, int dimension, SymInt size, SymInt step) -> Tensor(a)",
    .check = check_unfold,
    .meta = meta_unfold,
    .layout = layout_unfold,
    .decompose = decompose_unfold,
    .gradient = unfold_gradient,
    .samples = "float32[7,2] 0 3 2; int32[4] -1 4 1",
};

dg_tensor *dg_unfold_at(const char *where, dg_tensor *x, int axis, dg_int size, dg_int step)
{
    return op_apply(where, &unfold_op,
                    OP_ARGS(arg_tensor(x), arg_int(axis), arg_size(size), arg_size(step)));
}

op_family slicing_ops = {&slice_op, &plain_slice_op, &narrow_op, &select_op, &unfold_op, NULL};
