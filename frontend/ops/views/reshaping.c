/* Ops that keep the elements in order and change the sizes. */
#include "frontend/ops/family.h"

#include <string.h>

static sym product_without(const dg_shape *sizes, int left_out)
{
    dg_shape others = with_size(sizes, left_out, sym_const(1));
    return shape_numel(&others);
}

/* The axis whose size is given as -1, or -1 if there is none. A symbolic size that may be -1 makes
 * the trace branch. */
static int inferred_axis(const dg_shape *wanted)
{
    int inferred = -1;
    for (int axis = 0; axis < wanted->rank; axis++) {
        sym size = wanted->sizes[axis];
        if (!is_minus_one(size, "a size of -1 stands for what is left"))
            require_nonnegative_size(size);
        else if (inferred >= 0)
            raise_error(DG_ERROR_SHAPE, "only one size in %s may be -1", shape_text(wanted));
        else
            inferred = axis;
    }
    return inferred;
}

/* Requires as many elements as `sizes` has, and fills in a size of -1. */
static void fit_sizes(const dg_shape *sizes, dg_shape *wanted)
{
    sym count = shape_numel(sizes);
    int inferred = inferred_axis(wanted);
    if (inferred < 0) {
        SYM_REQUIRE(sym_eq(count, shape_numel(wanted)),
                    "to reshape %s to %s, both must have the same number of elements",
                    shape_text(sizes), shape_text(wanted));
        return;
    }
    sym rest = product_without(wanted, inferred);
    SYM_REQUIRE(sym_gt(rest, sym_const(0)),
                "to reshape %s to %s, the sizes beside the -1 must not be 0", shape_text(sizes),
                shape_text(wanted));
    SYM_REQUIRE(sym_eq(sym_mod_positive(count, rest), sym_const(0)),
                "to reshape %s to %s, the number of elements, %s, must be a multiple of %s",
                shape_text(sizes), shape_text(wanted), sym_text(count), sym_text(rest));
    wanted->sizes[inferred] = sym_div_positive(count, rest);
}

static void check_reshape(op_call *call)
{
    fit_sizes(op_sizes(call, 0), &call->args[1].list);
}

/* An empty tensor can be viewed with any strides, so the condition matters only if it has
 * elements. */
static bool holds_or_is_empty(const dg_tensor *x, sym condition, condition_decider decide)
{
    return decide(sym_or(condition, sym_eq(shape_numel(&x->shape), sym_const(0))));
}

/* Whether the axis before this one continues a run of `count` elements that lie `step` apart. */
static bool run_continues(const dg_tensor *x, int axis, sym count, sym step,
                          condition_decider decide)
{
    return axis > 0 &&
           holds_or_is_empty(x,
                             sym_or(sym_eq(x->shape.sizes[axis - 1], sym_const(1)),
                                    sym_eq(x->layout.strides[axis - 1], sym_mul(count, step))),
                             decide);
}

/* Splits the tensor into runs of evenly strided elements, and divides each among the new axes.
 * False if a new axis would have to span two runs. */
static bool compute_view_strides(const dg_tensor *x, const dg_shape *sizes,
                                 condition_decider decide, sym *strides)
{
    int next = sizes->rank - 1;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        sym step = x->layout.strides[axis];
        sym count = x->shape.sizes[axis];
        while (run_continues(x, axis, count, step, decide))
            count = sym_mul(count, x->shape.sizes[--axis]);
        sym assigned = sym_const(1);
        for (; next >= 0; next--) {
            if (axis > 0 && !sym_is(sizes->sizes[next], 1) &&
                holds_or_is_empty(x, sym_eq(assigned, count), decide))
                break;
            strides[next] = sym_mul(assigned, step);
            assigned = sym_mul(assigned, sizes->sizes[next]);
        }
        if (axis > 0 && !holds_or_is_empty(x, sym_eq(assigned, count), decide))
            return false;
    }
    return true;
}

static op_placement place_reshaped(const op_call *call, const dg_shape *sizes,
                                   condition_decider decide)
{
    const dg_tensor *x = call->args[0].tensor;
    if (shape_same(&x->shape, sizes))
        return (op_placement){.is_view = true, .layout = x->layout};
    op_placement copy = {.layout = tensor_contiguous_layout(sizes)};
    op_placement view = {.is_view = true, .layout = copy.layout};
    view.layout.offset = x->layout.offset;
    if (is_known_contiguous(x))
        return view;
    return compute_view_strides(x, sizes, decide, view.layout.strides) ? view : copy;
}

static op_placement layout_reshape(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    return view_where_possible(call, sizes, place_reshaped);
}

/* Each check leaves the result's sizes as the second argument. */
#define RESHAPING_OP(name_, more_, check_, layout_, samples_)                                      \
    {.name = (name_),                                                                              \
     .signature = "(Tensor(a) self, " more_ ") -> Tensor(a)",                                      \
     .check = (check_),                                                                            \
     .meta = meta_sizes_from_arg,                                                                  \
     .layout = (layout_),                                                                          \
     .decompose = decompose_reshape,                                                               \
     .reads_strides = true,                                                                        \
     .gradient = reshape_gradient,                                                                 \
     .samples = (samples_)}

static const op_def reshape_op =
    RESHAPING_OP("aten::reshape", "SymInt[] shape", check_reshape, layout_reshape,
                 "float32[2,6] [-1,4]; int32[3,4]T [2,6]; float32[0,3] [3,0]; float32[] [1,1]");

dg_tensor *dg_reshape_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &reshape_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

static op_placement layout_view(const op_call *call, int result, const dg_shape *sizes)
{
    op_call branching = *call;
    branching.branches_on_view = true;
    return layout_reshape(&branching, result, sizes);
}

static void check_view(op_call *call)
{
    check_reshape(call);
    const dg_shape *sizes = &call->args[1].list;
    if (!layout_view(call, 0, sizes).is_view)
        raise_error(DG_ERROR_SHAPE, "the strides of this %s allow no view as %s: use reshape",
                    shape_text(op_sizes(call, 0)), shape_text(sizes));
}

static const op_def view_op = RESHAPING_OP("aten::view", "SymInt[] size", check_view, layout_view,
                                           "float32[2,6] [3,-1]; float32[4,3]T [2,2,3]");

dg_tensor *dg_view_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &view_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

static void compose_view_as(const op_call *call, dg_tensor **results)
{
    results[0] = dg_view(call->args[0].tensor, sizes_of(call->args[1].tensor));
}

static const op_def view_as_op = {
    .name = "aten::view_as",
    .signature = "(Tensor(a) self, Tensor other) -> Tensor(a)",
    .compose = compose_view_as,
    .reads_sizes_only = 1U << 1,
    .samples = "float32[2,3] int8[3,2]",
};

dg_tensor *dg_view_as_at(const char *where, dg_tensor *x, dg_tensor *other)
{
    return op_apply(where, &view_as_op, OP_ARGS(arg_tensor(x), arg_tensor(other)));
}

static void replace_axes(op_call *call, int first, int count, const dg_shape *others)
{
    dg_shape sizes = at_least_1d(op_sizes(call, 0));
    sizes = with_axes_replaced(&sizes, first, count, others);
    replace_args(call, OP_ARGS(call->args[0], {.kind = ARG_INTS, .list = sizes}));
}

static void check_flatten(op_call *call)
{
    dg_shape sizes = at_least_1d(op_sizes(call, 0));
    int first = wrap_axis_arg(call, 1, sizes.rank);
    int last = wrap_axis_arg(call, 2, sizes.rank);
    if (first > last)
        raise_error(DG_ERROR_SHAPE, "the first axis to flatten, %d, comes after the last, %d",
                    first, last);
    dg_shape joined = shape_part(&sizes, first, last + 1);
    replace_axes(call, first, joined.rank, &(dg_shape){1, {shape_numel(&joined)}});
}

static const op_def flatten_op =
    RESHAPING_OP("aten::flatten.using_ints", "int start_dim=0, int end_dim=-1", check_flatten,
                 layout_reshape, "float32[2,3,4] 1 -1; float32[2,3,2]T 0 1; int8[] 0 -1");

dg_tensor *dg_flatten_at(const char *where, dg_tensor *x, int first_axis, int last_axis)
{
    return op_apply(where, &flatten_op,
                    OP_ARGS(arg_tensor(x), arg_int(first_axis), arg_int(last_axis)));
}

static void check_unflatten(op_call *call)
{
    const dg_shape *sizes = op_sizes(call, 0);
    int axis = wrap_axis_arg(call, 1, sizes->rank);
    dg_shape *parts = &call->args[2].list;
    if (parts->rank == 0)
        raise_error(DG_ERROR_SHAPE, "unflatten needs at least one size for axis %d", axis);
    dg_shape whole = shape_part(sizes, axis, axis + 1);
    fit_sizes(&whole, parts);
}

static void meta_unflatten(const op_call *call, op_meta *results)
{
    results[0].dtype = op_dtype(call, 0);
    results[0].shape =
        with_axes_replaced(op_sizes(call, 0), op_int(call, 1), 1, &call->args[2].list);
}

static op_placement layout_unflatten(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    (void)sizes;
    const dg_tensor *x = call->args[0].tensor;
    int axis = op_int(call, 1);
    dg_shape parts = call->args[2].list;
    tensor_layout within = tensor_contiguous_layout(&parts);
    for (int i = 0; i < parts.rank; i++)
        parts.sizes[i] = sym_mul(within.strides[i], x->layout.strides[axis]);
    dg_shape strides = shape_of(x->shape.rank, x->layout.strides);
    strides = with_axes_replaced(&strides, axis, 1, &parts);
    op_placement placement = {.is_view = true, .layout.offset = x->layout.offset};
    memcpy(placement.layout.strides, strides.sizes, sizeof strides.sizes);
    return placement;
}

static void decompose_unflatten(const op_call *call, ir_node **results)
{
    ir_node *x = op_value(call, 0);
    dg_shape sizes = with_axes_replaced(&x->shape, op_int(call, 1), 1, &call->args[2].list);
    results[0] = ir_reshape(x, &sizes);
}

static const op_def unflatten_op = {
    .name = "aten::unflatten.int",
    .signature = "(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)",
    .check = check_unflatten,
    .meta = meta_unflatten,
    .layout = layout_unflatten,
    .decompose = decompose_unflatten,
    .gradient = reshape_gradient,
    .samples = "float32[2,6]T 1 [-1,3]; int8[4,2] 0 [2,1,2]",
};

dg_tensor *dg_unflatten_at(const char *where, dg_tensor *x, int axis, dg_shape sizes)
{
    return op_apply(where, &unflatten_op, OP_ARGS(arg_tensor(x), arg_int(axis), arg_ints(&sizes)));
}

op_family reshaping_ops = {&reshape_op, &view_op, &view_as_op, &flatten_op, &unflatten_op, NULL};
