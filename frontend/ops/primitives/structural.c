/* The primitives that have no equivalent among the other ops: views, reshapes and convolutions. */
#include "frontend/ops/family.h"

enum {
    SOURCE,
    SIZES,
    AXES,
    STEPS,
    STARTS
};

static ir_view_map map_of(const op_call *call)
{
    ir_view_map mapping = {0};
    for (int axis = 0; axis < DG_MAX_RANK; axis++) {
        mapping.axes[axis] = (int)call->args[AXES].list.sizes[axis].value;
        mapping.steps[axis] = call->args[STEPS].list.sizes[axis];
        mapping.starts[axis] = call->args[STARTS].list.sizes[axis];
    }
    return mapping;
}

static void check_view(op_call *call)
{
    const dg_shape *source = op_sizes(call, SOURCE);
    const dg_shape *sizes = &call->args[SIZES].list;
    dg_shape *axes = &call->args[AXES].list;
    const dg_shape *steps = &call->args[STEPS].list;
    const dg_shape *starts = &call->args[STARTS].list;
    if (axes->rank != sizes->rank || steps->rank != sizes->rank || starts->rank != source->rank)
        raise_error(DG_ERROR_SHAPE,
                    "a view of %s as %s needs an axis and a step for each of its own axes, and a "
                    "start for each of the source's",
                    shape_text(source), shape_text(sizes));
    dg_shape last = *starts;
    for (int axis = 0; axis < sizes->rank; axis++) {
        require_nonnegative_size(sizes->sizes[axis]);
        SYM_REQUIRE(sym_ge(steps->sizes[axis], sym_const(0)),
                    "the steps %s must not be negative; reverse with prims::rev",
                    shape_text(steps));
        int64_t source_axis = sym_specialize(axes->sizes[axis], "it is an axis");
        if (source_axis < -1 || source_axis >= source->rank)
            raise_error(DG_ERROR_SHAPE, "each of %s must be -1 or an axis of %s", shape_text(axes),
                        shape_text(source));
        axes->sizes[axis] = sym_const(source_axis);
        if (source_axis >= 0)
            last.sizes[source_axis] =
                sym_add(last.sizes[source_axis],
                        sym_mul(sym_offset(sizes->sizes[axis], -1), steps->sizes[axis]));
    }
    for (int axis = 0; axis < source->rank; axis++) {
        sym fits = sym_or(sym_lt(last.sizes[axis], source->sizes[axis]),
                          sym_eq(shape_numel(sizes), sym_const(0)));
        SYM_REQUIRE(sym_and(sym_ge(starts->sizes[axis], sym_const(0)), fits),
                    "a view from %s to %s must lie within %s", shape_text(starts),
                    shape_text(&last), shape_text(source));
    }
}

static op_placement layout_view(const op_call *call, int result, const dg_shape *sizes)
{
    (void)result;
    const dg_tensor *x = call->args[SOURCE].tensor;
    ir_view_map mapping = map_of(call);
    op_placement placement = {.is_view = true, .layout.offset = x->layout.offset};
    for (int axis = 0; axis < rank_of(x); axis++)
        placement.layout.offset = sym_add(placement.layout.offset,
                                          sym_mul(mapping.starts[axis], x->layout.strides[axis]));
    for (int axis = 0; axis < sizes->rank; axis++) {
        if (mapping.axes[axis] >= 0)
            placement.layout.strides[axis] =
                sym_mul(mapping.steps[axis], x->layout.strides[mapping.axes[axis]]);
    }
    return placement;
}

static void decompose_view(const op_call *call, ir_node **results)
{
    ir_view_map mapping = map_of(call);
    results[0] = ir_view(op_value(call, SOURCE), &call->args[SIZES].list, &mapping);
}

/* Applying the same view to the elements' flat indices tells where each gradient goes. */
static dg_tensor *view_gradient(const op_backward *back)
{
    const op_call *call = back->call;
    dg_shape sizes = sizes_of(shape_only_arg(back, SOURCE));
    op_arg *args = ARENA_COPY(scratch(), op_arg, call->args, call->arg_count);
    args[SOURCE] = arg_tensor(dg_reshape(dg_arange(0, shape_numel(&sizes), 1), sizes));
    dg_tensor *positions = op_apply(op_internal_caller, call->op, args, call->arg_count);
    return dg_reshape(op_put(dg_flatten(zeros_like_arg(back), 0, -1), DG_AXES(0),
                             DG_TENSORS(positions), result_grad(back), true),
                      sizes);
}

static const op_def view_op = {
    .name = "prims::view",
    .signature =
        "(Tensor(a) a, SymInt[] size, int[] dims, SymInt[] steps, SymInt[] starts) -> Tensor(a)",
    .check = check_view,
    .meta = meta_sizes_from_arg,
    .layout = layout_view,
    .decompose = decompose_view,
    .gradient = view_gradient,
    .samples = "float32[3,7]T [3,2,2,2] [1,-1,0,1] [2,0,1,1] [1,0]",
};

static void check_reshape(op_call *call)
{
    const dg_shape *sizes = &call->args[1].list;
    for (int axis = 0; axis < sizes->rank; axis++)
        require_nonnegative_size(sizes->sizes[axis]);
    op_find("aten::reshape")->check(call);
}

static const op_def reshape_op = {
    .name = "prims::reshape",
    .signature = "(Tensor a, SymInt[] shape) -> Tensor",
    .check = check_reshape,
    .meta = meta_sizes_from_arg,
    .decompose = decompose_reshape,
    .gradient = reshape_gradient,
    .samples = "float32[3,4]T [2,6]",
};

/* The windows are [rows..., taps..., groups * inputs], and the filters [groups, taps..., inputs,
 * outputs]. */
enum {
    WINDOWS,
    FILTERS
};

static dg_shape rows_of(const op_call *call)
{
    const dg_tensor *windows = call->args[WINDOWS].tensor;
    return sizes_between(windows, 0, rank_of(windows) - op_sizes(call, FILTERS)->rank + 2);
}

static void check_convolution(op_call *call)
{
    const dg_tensor *filters = call->args[FILTERS].tensor;
    expect_dtype(call, "operands", op_dtype(call, WINDOWS), NUMBERS);
    expect_same_dtype(call, FILTERS);
    expect_min_rank(call, FILTERS, 3);
    expect_min_rank(call, WINDOWS, rank_of(filters) - 1);
    dg_shape sizes = shape_join(rows_of(call), sizes_between(filters, 1, rank_of(filters) - 2));
    shape_append(&sizes, sym_mul(size_of(filters, 0), size_of(filters, -2)));
    require_sizes(call->args[WINDOWS].tensor, sizes, "the windows");
}

static void meta_convolution(const op_call *call, op_meta *results)
{
    const dg_tensor *filters = call->args[FILTERS].tensor;
    dg_shape rows = rows_of(call);
    results[0] = (op_meta){op_dtype(call, WINDOWS), rows};
    shape_append(&results[0].shape, sym_mul(size_of(filters, 0), size_of(filters, -1)));
}

static void decompose_convolution(const op_call *call, ir_node **results)
{
    ir_node *windows = node_widened(op_value(call, WINDOWS));
    ir_node *sums = ir_convolution(windows, node_widened(op_value(call, FILTERS)), windows->dtype);
    results[0] = ir_cast(sums, op_dtype(call, WINDOWS));
}

/* Each group is one matmul. */
static dg_tensor *window_product_gradient(const op_backward *back)
{
    const dg_tensor *filters = shape_only_arg(back, FILTERS);
    dg_shape row_sizes = rows_of(back->call);
    sym rows = shape_numel(&row_sizes);
    sym groups = size_of(filters, 0);
    sym taps = numel_between(filters, 1, rank_of(filters) - 2);
    sym inputs = size_of(filters, -2);
    sym outputs = size_of(filters, -1);
    dg_tensor *g =
        dg_transpose(dg_reshape(result_grad(back), DG_SHAPE(rows, groups, outputs)), 0, 1);
    dg_tensor *product = NULL;
    if (back->arg == FILTERS) {
        dg_tensor *x = dg_reshape(operand(back, WINDOWS), DG_SHAPE(rows, taps, groups, inputs));
        product = dg_matmul(dg_flatten(dg_permute(x, DG_AXES(2, 1, 3, 0)), 1, 2), g);
    } else {
        dg_tensor *flat_filters = dg_flatten(operand(back, FILTERS), 1, -2);
        product =
            dg_unflatten(dg_matmul(g, dg_transpose(flat_filters, 1, 2)), 2, DG_SHAPE(taps, inputs));
        product = move_axis(product, 0, 2);
    }
    return dg_reshape(product, sizes_of(shape_only_arg(back, back->arg)));
}

static const op_def convolution_op = {
    .name = "prims::convolution",
    .signature = "(Tensor windows, Tensor filters) -> Tensor",
    .check = check_convolution,
    .meta = meta_convolution,
    .decompose = decompose_convolution,
    .gradient = window_product_gradient,
    .samples = "float32[2,3,4] float32[1,3,4,5]; float64[5,6] float64[2,3,4]",
};

op_family structural_ops = {&view_op, &reshape_op, &convolution_op, NULL};
