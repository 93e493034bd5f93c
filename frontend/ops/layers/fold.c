/* fold, or overlap-add: the op that sums sliding windows back into an axis. It is the gradient of
 * unfold. */
#include "frontend/ops/family.h"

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
    expect_min_rank(call, WINDOWS, 2);
    wrap_axis_arg(call, AXIS, op_sizes(call, WINDOWS)->rank - 1);
    require_nonnegative_size(call->args[SIZE].integer);
    require_step(call->args[STRIDE].integer);
    require_step(call->args[DILATION].integer);
}

static void meta_fold(const op_call *call, op_meta *results)
{
    const dg_shape *windows = op_sizes(call, WINDOWS);
    dg_shape sizes = without_axis(windows, windows->rank - 1);
    results[0] = (op_meta){op_dtype(call, WINDOWS),
                           with_size(&sizes, op_int(call, AXIS), call->args[SIZE].integer)};
}

/* For each position of the result and each tap, the window whose tap lands there, or `count` if
 * none does. */
static ir_node *source_windows(const op_call *call, const dg_shape *sizes, sym count)
{
    ir_graph *graph = call->graph;
    ir_node *stride = ir_sym(graph, call->args[STRIDE].integer);
    ir_node *none = ir_sym(graph, count);
    ir_node *position = node_add(node_iota(graph, sizes, op_int(call, AXIS)),
                                 ir_sym(graph, call->args[BEFORE].integer));
    ir_node *start = node_sub(position, node_mul(node_iota(graph, sizes, sizes->rank - 1),
                                                 ir_sym(graph, call->args[DILATION].integer)));
    ir_node *window =
        ir_select(node_below(start, 0), none, ir_binary(IR_MIN, node_div(start, stride), none));
    return ir_select(ir_binary(IR_EQ, node_mul(window, stride), start), window, none);
}

/* Each output element gathers its terms, so that no two threads write to the same element. */
static void decompose_fold(const op_call *call, ir_node **results)
{
    int axis = op_int(call, AXIS);
    ir_node *x = node_widened(op_value(call, WINDOWS));
    dg_shape sizes = with_size(&x->shape, axis, call->args[SIZE].integer);
    dg_shape none = {.rank = sizes.rank - axis};
    dg_shape spare = with_size(&none, 0, sym_const(1));
    ir_node *terms = ir_gather(node_pad(x, &none, &spare, node_like(x, 0)),
                               source_windows(call, &sizes, x->shape.sizes[axis]), axis);
    uint32_t kernel = 1U << (sizes.rank - 1);
    results[0] =
        ir_cast(ir_squeeze(ir_reduce(IR_ADD, terms, kernel), kernel), op_dtype(call, WINDOWS));
}

static dg_tensor *fold_gradient(const op_backward *back)
{
    int axis = op_int(back->call, AXIS);
    sym positions = size_of(shape_only_arg(back, WINDOWS), axis);
    sym stride = size_arg(back, STRIDE);
    sym dilation = size_arg(back, DILATION);
    sym before = size_arg(back, BEFORE);
    /* Pad for one extra window, so that there is always at least one. */
    sym extent = sym_mul(size_of(shape_only_arg(back, WINDOWS), -1), dilation);
    sym after =
        sym_sub(sym_add(sym_mul(positions, stride), extent), sym_add(before, size_arg(back, SIZE)));
    dg_tensor *g = move_axis(result_grad(back), axis, -1);
    g = move_axis(dg_pad(g, DG_SHAPE(before, after), 0), -1, axis);
    g = dg_narrow(dg_unfold(g, axis, extent, stride), axis, 0, positions);
    return dg_slice(g, -1, 0, DG_END, dilation);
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
    return op_apply(op_internal_caller, &fold_op,
                    OP_ARGS(arg_tensor(windows), arg_int(axis), arg_size(size), arg_size(stride),
                            arg_size(dilation), arg_size(before)));
}

dg_tensor *op_fold_windows(dg_tensor *windows, const dg_tensor *x, const op_window *window)
{
    int first = rank_of(x) - window->kernel.rank;
    for (int i = window->kernel.rank - 1; i >= 0; i--)
        windows = op_fold(windows, first + i, size_of(x, first + i), window->strides.sizes[i],
                          window->dilations.sizes[i], window->before.sizes[i]);
    return windows;
}

op_family fold_ops = {&fold_op, NULL};
