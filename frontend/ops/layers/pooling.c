/* Sliding windows, and the ops that combine the elements under each. */
#include "frontend/ops/family.h"
#include "frontend/ops/layers/sliding.h"

#include <math.h>

/* The op's trait is the number of pooled axes. The check stores a `sliding` in the call's
 * geometry. */
static void check_pool(op_call *call)
{
    int rank = *(const int *)call->op->traits;
    const dg_shape *sizes = op_sizes(call, 0);
    expect_dtype(call, "a tensor", op_dtype(call, 0), FLOATS);
    expect_min_rank(call, 0, rank + 1);
    sliding *slide = ARENA_NEW(scratch(), sliding);
    for (int axis = 0; axis < rank; axis++) {
        shape_append(&slide->kernel, call->args[1].integer);
        shape_append(&slide->strides, call->args[2].integer);
        shape_append(&slide->dilations, sym_const(1));
        shape_append(&slide->before, call->args[3].integer);
        SYM_REQUIRE(sym_gt(sizes->sizes[sizes->rank - rank + axis], sym_const(0)),
                    "the pooled axes of %s must not be empty", shape_text(sizes));
    }
    slide->after = slide->before;
    sliding_require_valid(slide);
    if (op_int(call, 3) < 0 || op_int(call, 3) > op_int(call, 1) / 2)
        raise_error(DG_ERROR_SHAPE, "the padding %d must be from 0 to half of the kernel, %d",
                    op_int(call, 3), op_int(call, 1));
    sliding_fit_windows(slide, sizes);
    call->geometry = slide;
}

static void meta_pool(const op_call *call, op_meta *results)
{
    results[0] = (op_meta){op_dtype(call, 0), sliding_result(call->geometry, op_sizes(call, 0))};
}

static op_placement layout_pool(const op_call *call, int result, const dg_shape *sizes)
{
    bool is_of_images = sizes->rank == 4 && *(const int *)call->op->traits == 2;
    return is_of_images ? layout_like_images(call, result, sizes)
                        : layout_in_format(sizes, DG_CONTIGUOUS_FORMAT);
}

static ir_node *pool(const op_call *call, bool averages)
{
    const sliding *slide = call->geometry;
    ir_node *x = node_widened(op_value(call, 0));
    ir_node *windows = node_windows(x, slide, node_like(x, averages ? 0 : -INFINITY));
    uint32_t axes = ((1U << slide->kernel.rank) - 1) << x->shape.rank;
    ir_node *pooled = averages ? node_mean(windows, axes) : ir_reduce(IR_MAX, windows, axes);
    return ir_cast(ir_squeeze(pooled, axes), op_dtype(call, 0));
}

static void decompose_max_pool(const op_call *call, ir_node **results)
{
    results[0] = pool(call, false);
}

static void decompose_avg_pool(const op_call *call, ir_node **results)
{
    results[0] = pool(call, true);
}

static op_window pool_window(const op_backward *back)
{
    const op_call *call = back->call;
    int rank = *(const int *)call->op->traits;
    return (op_window){.kernel = repeated(rank, op_int(call, 1)),
                       .strides = repeated(rank, op_int(call, 2)),
                       .dilations = repeated(rank, 1),
                       .before = repeated(rank, op_int(call, 3)),
                       .after = repeated(rank, op_int(call, 3))};
}

/* The first of the elements that tie gets the gradient. */
static dg_tensor *max_pool_gradient(const op_backward *back)
{
    op_window window = pool_window(back);
    dg_tensor *x = operand(back, 0);
    dg_tensor *values = dg_flatten(op_windows(x, &window, dg_float(-INFINITY)), rank_of(x), -1);
    dg_tensor *is_first = dg_eq(dg_argmax(values, -1, true), dg_arange(0, size_of(values, -1), 1));
    dg_tensor *g = only_where(is_first, dg_unsqueeze(result_grad(back), -1));
    return op_fold_windows(dg_unflatten(g, -1, window.kernel), x, &window);
}

static dg_tensor *avg_pool_gradient(const op_backward *back)
{
    op_window window = pool_window(back);
    dg_tensor *g = dg_div(result_grad(back), dg_integer(shape_numel(&window.kernel)));
    dg_shape sizes = shape_join(sizes_of(g), window.kernel);
    return op_fold_windows(dg_expand(aligned_to_axis(g, 0, sizes.rank), sizes),
                           shape_only_arg(back, 0), &window);
}

#define POOL_OP(kind, rank, samples_)                                                              \
    static const op_def kind##rank##d_op = {                                                       \
        .name = "aten::" #kind #rank "d",                                                          \
        .signature = "(Tensor self, int kernel_size, int stride, int padding=0) -> Tensor",        \
        .traits = &(const int){rank},                                                              \
        .check = check_pool,                                                                       \
        .meta = meta_pool,                                                                         \
        .layout = layout_pool,                                                                     \
        .decompose = decompose_##kind,                                                             \
        .gradient = kind##_gradient,                                                               \
        .samples = (samples_),                                                                     \
    };                                                                                             \
    dg_tensor *dg_##kind##rank##d_at(const char *where, dg_tensor *x, int kernel, int stride,      \
                                     int padding)                                                  \
    {                                                                                              \
        return op_apply(                                                                           \
            where, &kind##rank##d_op,                                                              \
            OP_ARGS(arg_tensor(x), arg_int(kernel), arg_int(stride), arg_int(padding)));           \
    }
#define SAMPLES_1D "float32[2,2,7] 2 2 0; float32[2,6] 3 2 1; float64[2,9]% 3 1 1"
#define SAMPLES_2D "float32[1,2,5,4] 3 2 1; float64[2,4,4] 2 1 0"
POOL_OP(max_pool, 1, SAMPLES_1D)
POOL_OP(max_pool, 2, SAMPLES_2D)
POOL_OP(avg_pool, 1, SAMPLES_1D)
POOL_OP(avg_pool, 2, SAMPLES_2D)

enum {
    INPUT,
    KERNEL,
    STRIDES,
    DILATIONS,
    BEFORE,
    AFTER,
    CEIL_MODE,
    FILL
};

static sym window_count(const op_call *call, const sliding *slide, int axis)
{
    const dg_shape *input = op_sizes(call, INPUT);
    sym stride = slide->strides.sizes[axis];
    sym slack = sliding_slack(slide, input, axis);
    if (!op_int(call, CEIL_MODE)) {
        /* For a negative slack, adjust the floor division so that it rounds towards 0. */
        sym is_short = sym_lt(slack, sym_const(0));
        if (!sym_prove(sym_not(is_short)))
            slack = sym_add(slack, sym_mul(is_short, sym_offset(stride, -1)));
        return sym_offset(sym_div_positive(slack, stride), 1);
    }
    /* In ceil mode, the last window must still start before the end of the input. */
    sym size = input->sizes[input->rank - slide->kernel.rank + axis];
    sym start_limit = sym_add(size, slide->before.sizes[axis]);
    return sym_ceil_div(simplified_min(sym_add(slack, stride), start_limit), stride);
}

static void check_windows(op_call *call)
{
    const op_arg *args = call->args;
    sliding *slide = ARENA_NEW(scratch(), sliding);
    *slide = (sliding){args[KERNEL].list, args[STRIDES].list, args[DILATIONS].list,
                       args[BEFORE].list, args[AFTER].list,   .positions = {0}};
    expect_min_rank(call, INPUT, slide->kernel.rank);
    expect_rank(call, FILL, 0);
    sliding_require_valid(slide);
    for (int axis = 0; axis < slide->kernel.rank; axis++) {
        require_nonnegative_size(slide->before.sizes[axis]);
        require_nonnegative_size(slide->after.sizes[axis]);
        sym count = window_count(call, slide, axis);
        SYM_REQUIRE(sym_ge(count, sym_const(0)), "%s must be long enough for a window of %s",
                    shape_text(op_sizes(call, INPUT)), shape_text(&slide->kernel));
        shape_append(&slide->positions, count);
    }
    call->geometry = slide;
}

static void meta_windows(const op_call *call, op_meta *results)
{
    meta_pool(call, results);
    results[0].shape = shape_join(results[0].shape, call->args[KERNEL].list);
}

static void decompose_windows(const op_call *call, ir_node **results)
{
    results[0] = node_windows(op_value(call, INPUT), call->geometry, op_value(call, FILL));
}

static dg_tensor *windows_gradient(const op_backward *back)
{
    op_window window = {list_arg(back, KERNEL),    list_arg(back, STRIDES),
                        list_arg(back, DILATIONS), list_arg(back, BEFORE),
                        list_arg(back, AFTER),     op_int(back->call, CEIL_MODE)};
    if (back->arg == 0)
        return op_fold_windows(result_grad(back), shape_only_arg(back, 0), &window);
    dg_tensor *inside = dg_zeros(sizes_of(shape_only_arg(back, 0)), DG_BOOL);
    return unbroadcast(back,
                       only_where(op_windows(inside, &window, dg_bool(true)), result_grad(back)));
}

static const op_def windows_op = {
    .name = "dimguard::windows",
    .signature = "(Tensor self, SymInt[] kernel, SymInt[] stride, SymInt[] dilation, "
                 "SymInt[] before, SymInt[] after, bool ceil_mode, Tensor fill) -> Tensor",
    .check = check_windows,
    .meta = meta_windows,
    .decompose = decompose_windows,
    .gradient = windows_gradient,
    .samples = "float32[2,6] [3] [2] [1] [0] [0] True -1; float32[4] [1] [2] [1] [0] [0] True 0;"
               "int32[4,5] [2,2] [1,2] [2,1] [1,0] [0,1] False 9; float32[1] [2] [2] [1] [0] [0] "
               "False 0; float32[4] [3] [1] [1] [1] [2] False float32[]",
};

dg_tensor *op_windows(dg_tensor *x, const op_window *window, dg_tensor *fill)
{
    return op_apply(op_internal_caller, &windows_op,
                    OP_ARGS(arg_tensor(x), arg_ints(&window->kernel), arg_ints(&window->strides),
                            arg_ints(&window->dilations), arg_ints(&window->before),
                            arg_ints(&window->after), arg_int(window->ceil_mode),
                            arg_tensor(fill)));
}

op_family pooling_ops = {&max_pool1d_op, &max_pool2d_op, &avg_pool1d_op,
                         &avg_pool2d_op, &windows_op,    NULL};
