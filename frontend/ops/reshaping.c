/* Ops that keep the elements in order and change the sizes. */
#include "frontend/ops/rules.h"

static sym product_without(const shape *sizes, int left_out)
{
    shape others = with_size(sizes, left_out, sym_const(1));
    return shape_numel(&others);
}

/* The axis that is given as -1, or else -1. A symbolic size that may be -1 is a branch. */
static int open_axis(const shape *wanted)
{
    int open = -1;
    for (int axis = 0; axis < wanted->rank; axis++) {
        sym size = wanted->sizes[axis];
        if (!means_minus_one(size, "a size of -1 stands for what is left"))
            require_size(size);
        else if (open >= 0)
            raise_error(DG_ERROR_SHAPE, "only one size in %s may be -1", shape_text(wanted));
        else
            open = axis;
    }
    return open;
}

static void check_reshape(op_call *call)
{
    const shape *sizes = op_sizes(call, 0);
    shape *wanted = &call->args[1].list;
    sym count = shape_numel(sizes);
    int open = open_axis(wanted);
    if (open < 0) {
        SYM_REQUIRE(sym_eq(count, shape_numel(wanted)),
                    "to reshape %s to %s, both must have the same number of elements",
                    shape_text(sizes), shape_text(wanted));
        return;
    }
    sym rest = product_without(wanted, open);
    SYM_REQUIRE(sym_gt(rest, sym_const(0)),
                "to reshape %s to %s, the sizes beside the -1 must not be 0", shape_text(sizes),
                shape_text(wanted));
    SYM_REQUIRE(sym_eq(sym_mod_positive(count, rest), sym_const(0)),
                "to reshape %s to %s, the number of elements, %s, must be a multiple of %s",
                shape_text(sizes), shape_text(wanted), sym_text(count), sym_text(rest));
    wanted->sizes[open] = sym_div_positive(count, rest);
}

static void meta_reshape(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), call->args[1].list};
}

static void decompose_reshape(const op_call *call, ir_node **results)
{
    results[0] = ir_reshape(op_value(call, 0), &call->args[1].list);
}

/* Says whether a condition is known to hold. Answering false can only make a view a copy. */
typedef bool (*oracle)(sym condition);

static bool by_form(sym condition)
{
    return sym_is(condition, 1);
}

static bool by_branching(sym condition)
{
    return sym_branch(condition, "a view needs strides that allow it");
}

/* Whether the axis before this one continues a run of `count` elements that lie `step` apart. */
static bool run_continues(const dg_tensor *x, int axis, sym count, sym step, oracle known)
{
    return axis > 0 && known(sym_or(sym_eq(x->shape.sizes[axis - 1], sym_const(1)),
                                    sym_eq(x->layout.strides[axis - 1], sym_mul(count, step))));
}

/* Cuts the tensor into runs of evenly spaced elements, and shares each out among the new axes.
 * False if a new axis would have to span two runs. */
static bool share_runs(const dg_tensor *x, const shape *sizes, oracle known, sym *strides)
{
    int next = sizes->rank - 1;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        sym step = x->layout.strides[axis];
        sym count = x->shape.sizes[axis];
        while (run_continues(x, axis, count, step, known))
            count = sym_mul(count, x->shape.sizes[--axis]);
        sym taken = sym_const(1);
        for (; next >= 0; next--) {
            if (axis > 0 && !sym_is(sizes->sizes[next], 1) && known(sym_eq(taken, count)))
                break;
            strides[next] = sym_mul(taken, step);
            taken = sym_mul(taken, sizes->sizes[next]);
        }
        if (axis > 0 && !known(sym_eq(taken, count)))
            return false;
    }
    return true;
}

static op_placement view_or_copy(const dg_tensor *x, const shape *sizes, oracle known)
{
    if (shape_same(&x->shape, sizes))
        return (op_placement){.is_view = true, .layout = x->layout};
    op_placement copy = {.layout = tensor_contiguous_layout(sizes)};
    op_placement view = {.is_view = true, .layout = copy.layout};
    view.layout.offset = x->layout.offset;
    if (is_known_contiguous(x) || known(sym_eq(shape_numel(sizes), sym_const(0))))
        return view;
    return share_runs(x, sizes, known, view.layout.strides) ? view : copy;
}

static op_placement layout_reshape(const op_call *call, int result, const shape *sizes)
{
    (void)result;
    return view_or_copy(call->args[0].tensor, sizes, by_form);
}

static const op_def reshape_op = {
    .name = "aten::reshape",
    .signature = "(Tensor(a) self, SymInt[] shape) -> Tensor(a)",
    .check = check_reshape,
    .meta = meta_reshape,
    .layout = layout_reshape,
    .decompose = decompose_reshape,
    .samples = "float32[2,6] [-1,4]; int32[3,4]T [2,6]; float32[0,3] [3,0]; float32[] [1,1]",
};

dg_tensor *dg_reshape_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &reshape_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

static void check_view(op_call *call)
{
    check_reshape(call);
    const dg_tensor *x = call->args[0].tensor;
    const shape *sizes = &call->args[1].list;
    if (!view_or_copy(x, sizes, by_form).is_view && !view_or_copy(x, sizes, by_branching).is_view)
        raise_error(DG_ERROR_SHAPE, "the strides of this %s allow no view as %s: use reshape",
                    shape_text(&x->shape), shape_text(sizes));
}

static op_placement layout_view(const op_call *call, int result, const shape *sizes)
{
    op_placement place = layout_reshape(call, result, sizes);
    return place.is_view ? place : view_or_copy(call->args[0].tensor, sizes, sym_prove);
}

static const op_def view_op = {
    .name = "aten::view",
    .signature = "(Tensor(a) self, SymInt[] size) -> Tensor(a)",
    .check = check_view,
    .meta = meta_reshape,
    .layout = layout_view,
    .decompose = decompose_reshape,
    .samples = "float32[2,6] [3,-1]; float32[4,3]T [2,2,3]",
};

dg_tensor *dg_view_at(const char *where, dg_tensor *x, dg_shape sizes)
{
    return op_apply(where, &view_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

static void check_flatten(op_call *call)
{
    int rank = at_least_1d(op_sizes(call, 0)).rank;
    int first = wrap_axis_arg(call, 1, rank);
    int last = wrap_axis_arg(call, 2, rank);
    if (first > last)
        raise_error(DG_ERROR_SHAPE, "the first axis to flatten, %d, comes after the last, %d",
                    first, last);
}

static shape flattened(const op_call *call)
{
    shape sizes = at_least_1d(op_sizes(call, 0));
    shape front = shape_part(&sizes, 0, op_int(call, 1));
    shape joined = shape_part(&sizes, op_int(call, 1), op_int(call, 2) + 1);
    shape back = shape_part(&sizes, op_int(call, 2) + 1, sizes.rank);
    shape_append(&front, shape_numel(&joined));
    return shape_join(&front, &back);
}

static void meta_flatten(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), flattened(call)};
}

static void decompose_flatten(const op_call *call, ir_node **results)
{
    shape sizes = flattened(call);
    results[0] = ir_reshape(op_value(call, 0), &sizes);
}

static const op_def flatten_op = {
    .name = "aten::flatten.using_ints",
    .signature = "(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)",
    .check = check_flatten,
    .meta = meta_flatten,
    .layout = layout_reshape,
    .decompose = decompose_flatten,
    .samples = "float32[2,3,4] 1 -1; float32[2,3,2]T 0 1; int8[] 0 -1",
};

dg_tensor *dg_flatten_at(const char *where, dg_tensor *x, int first_axis, int last_axis)
{
    return op_apply(where, &flatten_op,
                    OP_ARGS(arg_tensor(x), arg_int(first_axis), arg_int(last_axis)));
}

op_family reshaping_ops = {&reshape_op, &view_op, &flatten_op, NULL};
