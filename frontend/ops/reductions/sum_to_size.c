/* Ops that sum the elements that a view repeats. They are the gradients of such views. */
#include "frontend/ops/common/gradients.h"
#include "frontend/ops/common/nodes.h"

static void check_sum_to_size(op_call *call)
{
    expect_dtype(call, "a tensor", op_dtype(call, 0), FLOATS);
    require_broadcast_to(&call->args[1].list, op_sizes(call, 0));
}

/* The axis summed if `size` is 1, and otherwise as it is. Each of `size` places sums a run of
 * elements whose length is chosen at run time, so this needs no branch. */
static ir_node *summed_if_single(ir_node *x, int axis, sym size)
{
    sym run = sym_select(sym_eq(size, sym_const(1)), x->shape.sizes[axis], sym_const(1));
    shape sizes = with_axes_replaced(&x->shape, axis, 1, &(shape){2, {run, size}});
    ir_view_map view = ir_identity_map(sizes.rank);
    for (int later = axis + 1; later < sizes.rank; later++)
        view.axes[later] = later - 1;
    return ir_squeeze(ir_reduce(IR_ADD, ir_view(x, &sizes, &view), 1U << axis), 1U << axis);
}

static void decompose_sum_to_size(const op_call *call, ir_node **results)
{
    const shape *wanted = &call->args[1].list;
    ir_node *x = node_widened(op_value(call, 0));
    int added = x->shape.rank - wanted->rank;
    uint32_t leading = (1U << added) - 1;
    uint32_t summed = leading;
    for (int axis = 0; axis < wanted->rank; axis++)
        summed |= (uint32_t)sym_is(wanted->sizes[axis], 1) << (added + axis);
    x = ir_squeeze(summed ? ir_reduce(IR_ADD, x, summed) : x, leading);
    for (int axis = 0; axis < wanted->rank; axis++) {
        if (!sym_prove(sym_eq(wanted->sizes[axis], x->shape.sizes[axis])))
            x = summed_if_single(x, axis, wanted->sizes[axis]);
    }
    results[0] = ir_cast(ir_broadcast(x, wanted), op_dtype(call, 0));
}

static const op_def sum_to_size_op = {
    .name = "aten::sum_to_size",
    .signature = "(Tensor self, SymInt[] size) -> Tensor",
    .check = check_sum_to_size,
    .meta = meta_listed,
    .decompose = decompose_sum_to_size,
    .gradient = sum_to_size_gradient,
    .samples = "float32[2,3,4] [3,1]; float16[2,0] [1,1]; float32[2] []",
};

dg_tensor *op_sum_to_size(dg_tensor *x, dg_shape sizes)
{
    return op_apply(op_inside, &sum_to_size_op, OP_ARGS(arg_tensor(x), arg_ints(&sizes)));
}

enum {
    WINDOWS,
    AXIS,
    SIZE,
    STRIDE,
    DILATION,
    BEFORE
};

static void check_fold(op_call *call)
{
    expect_dtype(call, "a tensor", op_dtype(call, WINDOWS), FLOATS);
    expect_rank_from(call, WINDOWS, 2);
    wrap_axis_arg(call, AXIS, op_sizes(call, WINDOWS)->rank - 1);
    require_size(call->args[SIZE].integer);
    require_step(call->args[STRIDE].integer);
    require_step(call->args[DILATION].integer);
}

static void meta_fold(const op_call *call, op_meta *results)
{
    const shape *windows = op_sizes(call, WINDOWS);
    shape sizes = without_axis(windows, windows->rank - 1);
    results[0] = (op_meta){op_dtype(call, WINDOWS),
                           with_size(&sizes, op_int(call, AXIS), call->args[SIZE].integer)};
}

/* For each place of the result and of the kernel, the window in which they meet, or else `count`.
 */
static ir_node *meeting_windows(const op_call *call, const shape *sizes, sym count)
{
    ir_graph *graph = call->graph;
    ir_node *stride = ir_sym(graph, call->args[STRIDE].integer);
    ir_node *none = ir_sym(graph, count);
    ir_node *place = node_add(node_places(graph, sizes, op_int(call, AXIS)),
                              ir_sym(graph, call->args[BEFORE].integer));
    ir_node *start = node_sub(place, node_mul(node_places(graph, sizes, sizes->rank - 1),
                                              ir_sym(graph, call->args[DILATION].integer)));
    ir_node *window =
        ir_select(node_below(start, 0), none, ir_binary(IR_MIN, node_div(start, stride), none));
    return ir_select(ir_binary(IR_EQ, node_mul(window, stride), start), window, none);
}

/* Each place gathers what falls on it, so that no two threads write to one. */
static void decompose_fold(const op_call *call, ir_node **results)
{
    int axis = op_int(call, AXIS);
    ir_node *x = node_widened(op_value(call, WINDOWS));
    shape sizes = with_size(&x->shape, axis, call->args[SIZE].integer);
    shape none = {.rank = sizes.rank - axis};
    shape spare = with_size(&none, 0, sym_const(1));
    ir_node *met = ir_gather(node_pad(x, &none, &spare, node_like(x, 0)),
                             meeting_windows(call, &sizes, x->shape.sizes[axis]), axis);
    uint32_t kernel = 1U << (sizes.rank - 1);
    results[0] =
        ir_cast(ir_squeeze(ir_reduce(IR_ADD, met, kernel), kernel), op_dtype(call, WINDOWS));
}

static const op_def fold_op = {
    .name = "dimguard::fold",
    .signature = "(Tensor windows, int dim, SymInt size, SymInt stride, SymInt dilation, SymInt "
                 "before) -> Tensor",
    .check = check_fold,
    .meta = meta_fold,
    .decompose = decompose_fold,
    .gradient = fold_gradient,
    .samples = "float32[3,2,3] 0 7 2 1 0; float32[2,4,2] 1 5 1 3 2",
};

dg_tensor *op_fold(dg_tensor *windows, int axis, sym size, sym stride, sym dilation, sym before)
{
    return op_apply(op_inside, &fold_op,
                    OP_ARGS(arg_tensor(windows), arg_int(axis), arg_size(size), arg_size(stride),
                            arg_size(dilation), arg_size(before)));
}

op_family folding_ops = {&sum_to_size_op, &fold_op, NULL};
