/* PyTorch's pools with all their options. The length of the size list gives the number of pooled
 * axes, which come last. */
#include "frontend/ops/family.h"

enum {
    INPUT,
    KERNEL,
    STRIDES,
    PADDING,
    CEIL_MODE,
    DILATIONS,
    GIVES_INDICES
};

/* Where the other pools' arguments differ from those of max_pool. */
enum {
    SIZES = KERNEL,
    COUNTS_PADDING = DILATIONS,
    DIVISOR = GIVES_INDICES
};

static dg_shape list_at(const op_call *call, int arg)
{
    return call->args[arg].list;
}

static op_window window_of(const op_call *call)
{
    dg_shape kernel = list_at(call, KERNEL);
    dg_shape padding = list_at(call, PADDING);
    return (op_window){kernel,  list_at(call, STRIDES), repeated(kernel.rank, 1), padding,
                       padding, op_int(call, CEIL_MODE)};
}

/* Each element's flat index within the last `rank` axes. */
static dg_tensor *flat_positions(const dg_tensor *x, int rank)
{
    dg_shape sizes = sizes_between(x, rank_of(x) - rank, rank_of(x));
    return dg_reshape(dg_arange(0, shape_numel(&sizes), 1), sizes);
}

static void check_max_pool(op_call *call)
{
    expect_dtype(call, "a tensor", op_dtype(call, INPUT), NUMBERS);
    call->result_count = op_int(call, GIVES_INDICES) ? 2 : 1;
}

/* A tie goes to the first element, and never to the padding. */
static void compose_max_pool(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[INPUT].tensor;
    op_window window = window_of(call);
    window.dilations = list_at(call, DILATIONS);
    dg_shape axes = axes_between(-window.kernel.rank, 0);
    dg_tensor *lowest = op_amax_or_identity(dg_zeros(DG_SHAPE(0), x->dtype), DG_ALL_AXES, false);
    dg_tensor *windows = op_windows(x, &window, lowest);
    results[0] = dg_amax(windows, axes, false);
    if (!op_int(call, GIVES_INDICES))
        return;
    dg_tensor *is_largest = dg_eq(windows, aligned_to_axis(results[0], 0, rank_of(windows)));
    dg_tensor *no_index = dg_integer(INT64_MAX);
    dg_tensor *positions = op_windows(flat_positions(x, axes.rank), &window, no_index);
    positions = dg_where(dg_logical_or(is_largest, dg_isnan(windows)), positions, no_index);
    results[1] = dg_amin(positions, axes, false);
}

static const op_def max_pool_op = {
    .name = "dimguard::max_pool",
    .signature =
        "(Tensor self, SymInt[] kernel, SymInt[] stride, SymInt[] padding, bool ceil_mode, "
        "SymInt[] dilation, bool return_indices) -> Tensor[]",
    .check = check_max_pool,
    .compose = compose_max_pool,
    .samples = "int64[1,4,5] [2,3] [1,2] [1,1] True [2,1] True",
};

/* The divisor of each window's average. */
static dg_tensor *window_divisors(const op_call *call, const dg_tensor *sums)
{
    const dg_tensor *x = call->args[INPUT].tensor;
    op_window window = window_of(call);
    int rank = window.kernel.rank;
    bool is_kernel_size = !window.ceil_mode;
    for (int i = 0; i < rank && !op_int(call, COUNTS_PADDING); i++)
        is_kernel_size = is_kernel_size && sym_is(window.before.sizes[i], 0);
    if (is_kernel_size)
        return dg_integer(shape_numel(&window.kernel));
    dg_tensor *ones = dg_ones(sizes_between(x, rank_of(x) - rank, rank_of(x)), DG_INT64);
    ones = op_pad(ones, window.before, window.after, dg_integer(op_int(call, COUNTS_PADDING)));
    window.before = window.after = repeated(rank, 0);
    dg_tensor *counts = op_windows(ones, &window, dg_integer(0));
    counts = dg_sum(counts, axes_between(-rank, 0), false);
    for (int axis = -rank; axis < 0; axis++) /* A window that starts in the padding is dropped. */
        counts = dg_narrow(counts, axis, 0, size_of(sums, axis));
    return counts;
}

static void compose_average_pool(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[INPUT].tensor;
    op_window window = window_of(call);
    dg_tensor *windows = op_windows(widened(x), &window, dg_integer(0));
    dg_tensor *sums = dg_sum(windows, axes_between(-window.kernel.rank, 0), false);
    dg_tensor *divisor = call->args[DIVISOR].tensor;
    divisor = divisor ? divisor : window_divisors(call, sums);
    sums = dtype_is_float(x->dtype) ? dg_div(sums, divisor) : dg_trunc_divide(sums, divisor);
    results[0] = converted(sums, x->dtype);
}

static const op_def average_pool_op = {
    .name = "dimguard::average_pool",
    .signature =
        "(Tensor self, SymInt[] kernel, SymInt[] stride, SymInt[] padding, bool ceil_mode, "
        "bool count_include_pad, Tensor? divisor_override=None) -> Tensor",
    .compose = compose_average_pool,
    .samples = "float32[1,4,5] [2,3] [1,2] [1,1] True False None",
};

adaptive_windows adaptive_windows_of(sym size, sym count)
{
    sym nonzero_count = sym_max(count, sym_const(1));
    dg_tensor *starts = dg_mul(iota_along(count, 0, 2), dg_integer(size));
    dg_tensor *ends = dg_add(starts, dg_integer(sym_offset(sym_add(size, nonzero_count), -1)));
    starts = dg_floor_divide(starts, dg_integer(nonzero_count));
    ends = dg_floor_divide(ends, dg_integer(nonzero_count));
    dg_tensor *offsets = dg_arange(0, sym_offset(sym_ceil_div(size, nonzero_count), 1), 1);
    return (adaptive_windows){dg_add(starts, offsets), ends, dg_sub(ends, starts)};
}

static void check_adaptive_max_pool(op_call *call)
{
    expect_min_rank(call, INPUT, call->args[SIZES].list.rank);
    call->result_count = 2;
}

/* Pools the last axis first, so that a tie goes to the first element in row-major order. */
static void compose_adaptive_max_pool(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = call->args[INPUT].tensor;
    dg_shape counts = list_at(call, SIZES);
    dg_tensor *positions = dg_expand(flat_positions(x, counts.rank), sizes_of(x));
    for (int i = counts.rank - 1, axis = rank_of(x) - 1; i >= 0; i--, axis--) {
        sym size = size_of(x, axis);
        SYM_REQUIRE(sym_gt(size, sym_const(0)), "the pooled axes of %s must not be empty",
                    shape_text(op_sizes(call, INPUT)));
        adaptive_windows windows = adaptive_windows_of(size, counts.sizes[i]);
        dg_tensor *indices = dg_minimum(windows.positions, dg_sub(windows.ends, dg_integer(1)));
        indices = dg_clamp(indices, dg_integer(0), dg_integer(sym_offset(size, -1)));
        dg_tensor *values = op_take(x, axis, indices);
        dg_tensor *chosen = dg_argmax(values, axis + 1, true);
        x = dg_select(op_take_along(values, axis + 1, chosen), axis + 1, 0);
        positions = op_take_along(op_take(positions, axis, indices), axis + 1, chosen);
        positions = dg_select(positions, axis + 1, 0);
    }
    results[0] = dg_clone(x);
    results[1] = dg_clone(positions);
}

static const op_def adaptive_max_pool_op = {
    .name = "dimguard::adaptive_max_pool",
    .signature = "(Tensor self, SymInt[] size) -> (Tensor, Tensor)",
    .check = check_adaptive_max_pool,
    .compose = compose_adaptive_max_pool,
    .samples = "float32[1,4,5] [3,2]",
};

op_family general_pool_ops = {&max_pool_op, &average_pool_op, &adaptive_max_pool_op, NULL};
