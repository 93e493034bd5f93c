/* Pooling, and its inverses. */
#include "frontend/onnx/ops/windows.h"

#include <math.h>

static dg_tensor *pooled_input(const onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 3, DG_MAX_RANK);
    sym is_nonempty = sym_const(1);
    for (int axis = 1; axis < rank_of(x); axis++)
        is_nonempty = sym_and(is_nonempty, sym_gt(size_of(x, axis), sym_const(0)));
    SYM_REQUIRE(sym_or(is_nonempty, sym_eq(size_of(x, 0), sym_const(0))),
                "to be pooled, %s may be empty only along its first axis", shape_text(&x->shape));
    return x;
}

static dg_shape pool_kernel(const onnx_call *call, const dg_tensor *x)
{
    required_ints(call, "kernel_shape", -1);
    return list_attribute(call, "kernel_shape", rank_of(x) - 2, 0);
}

/* The axes on which op_windows puts the kernel, for windows over `x`. */
static dg_shape kernel_axes(const dg_tensor *x)
{
    return axes_between(rank_of(x), 2 * rank_of(x) - 2);
}

/* How many of the axis's elements lie before the end of the last of `count` windows. */
static sym elements_read(const op_window *window, int axis, sym size, sym count)
{
    return simplified_min(size, positive_part(sym_sub(covered_length(window, axis, count),
                                                      window->before.sizes[axis])));
}

/* Each element's index in the flattened tensor. Column-major order reverses the pooled axes.
 * Elements past the last window are never read, and get a lower index so that the bounds on the
 * indices are tight. */
static dg_tensor *flat_positions(const dg_tensor *x, const op_window *window,
                                 const dg_tensor *pooled, bool column_major)
{
    dg_tensor *positions = dg_integer(0);
    for (int i = 0; i < rank_of(x); i++) {
        int axis = column_major && i >= 2 ? rank_of(x) + 1 - i : i;
        sym size = size_of(x, axis);
        sym read = axis < 2 ? size : elements_read(window, axis - 2, size, size_of(pooled, axis));
        dg_tensor *along = iota_along(read, axis, rank_of(x));
        if (!sym_same(read, size)) {
            dg_shape after = repeated(rank_of(x), 0);
            after.sizes[axis] = sym_sub(size, read);
            along = op_pad(along, repeated(rank_of(x), 0), after, dg_integer(0));
        }
        positions = dg_add(dg_mul(positions, dg_integer(size)), along);
    }
    return positions;
}

static dg_tensor *positions_of_highest(const onnx_call *call, dg_tensor *x, const op_window *window)
{
    dg_tensor *all =
        flat_positions(x, window, call->outputs[0], flag_attribute(call, "storage_order", false));
    dg_tensor *positions = dg_flatten(op_windows(all, window, dg_integer(-1)), rank_of(x), -1);
    dg_tensor *values =
        op_windows(converted(x, float_dtype(x->dtype)), window, dg_float(-INFINITY));
    dg_tensor *highest = dg_argmax(dg_flatten(values, rank_of(x), -1), -1, true);
    return dg_select(dg_gather(positions, -1, highest), -1, 0);
}

static void max_pool(onnx_call *call)
{
    dg_tensor *x = pooled_input(call);
    op_window window = window_over(call, x, pool_kernel(call, x));
    dg_tensor *windows = op_windows(x, &window, dg_float(-INFINITY));
    call->outputs[0] = op_amax_or_identity(windows, kernel_axes(x), false);
    if (wants_output(call, 1))
        call->outputs[1] = positions_of_highest(call, x, &window);
}

/* The divisor of each window's average: how many of its taps lie inside the input, or inside the
 * padded input with count_include_pad. */
static dg_tensor *window_divisors(const onnx_call *call, const dg_tensor *x,
                                  const op_window *window, const dg_tensor *sums)
{
    bool padding_counts = flag_attribute(call, "count_include_pad", false);
    dg_tensor *divisors = dg_integer(1);
    for (int i = 0, axis = 2; axis < rank_of(x); i++, axis++) {
        sym stride = window->strides.sizes[i];
        sym first = padding_counts ? sym_const(0) : window->before.sizes[i];
        sym end = sym_add(sym_add(window->before.sizes[i], size_of(x, axis)),
                          padding_counts ? window->after.sizes[i] : sym_const(0));
        if (sym_is(first, 0) &&
            sym_prove(sym_le(covered_length(window, i, size_of(sums, axis)), end))) {
            divisors = dg_mul(divisors, dg_integer(window->kernel.sizes[i]));
            continue;
        }
        dg_tensor *starts = dg_arange(0, sym_mul(size_of(sums, axis), stride), stride);
        dg_tensor *positions =
            dg_add(dg_unsqueeze(starts, 1),
                   dg_arange(0, window_extent(window, i), window->dilations.sizes[i]));
        dg_tensor *is_counted =
            dg_logical_and(dg_ge(positions, dg_integer(first)), dg_lt(positions, dg_integer(end)));
        divisors = dg_mul(divisors,
                          aligned_to_axis(dg_sum(is_counted, DG_AXES(1), false), axis, rank_of(x)));
    }
    return converted(dg_maximum(divisors, dg_integer(1)), x->dtype);
}

static void average_pool(onnx_call *call)
{
    dg_tensor *x = pooled_input(call);
    op_window window = window_over(call, x, pool_kernel(call, x));
    dg_tensor *sums = dg_sum(op_windows(x, &window, dg_float(0)), kernel_axes(x), false);
    call->outputs[0] = dg_div(sums, window_divisors(call, x, &window, sums));
}

static dg_tensor *p_norm(const onnx_call *call, dg_tensor *x, dg_shape axes, bool keepdim)
{
    double order = (double)int_attribute(call, "p", 2);
    dg_tensor *total = dg_sum(dg_pow(dg_abs(x), dg_float(order)), axes, keepdim);
    return dg_pow(total, dg_float(1 / order));
}

static void lp_pool(onnx_call *call)
{
    dg_tensor *x = pooled_input(call);
    op_window window = window_over(call, x, pool_kernel(call, x));
    call->outputs[0] = p_norm(call, op_windows(x, &window, dg_float(0)), kernel_axes(x), false);
}

static void global_pool(onnx_call *call)
{
    dg_tensor *x = pooled_input(call);
    dg_shape axes = axes_between(2, rank_of(x));
    if (is_op(call, "GlobalLpPool"))
        call->outputs[0] = p_norm(call, x, axes, true);
    else
        call->outputs[0] = is_op(call, "GlobalMaxPool") ? op_amax_or_identity(x, axes, true)
                                                        : dg_mean(x, axes, true);
}

static dg_shape unpooled_sizes(const onnx_call *call, const dg_tensor *x)
{
    if (optional_input(call, 2))
        return shape_of(rank_of(x), counted_ints(call, NULL, 2, rank_of(x)).items);
    op_window window = explicit_window(call, pool_kernel(call, x));
    dg_shape sizes = sizes_between(x, 0, 2);
    for (int axis = 0; axis < window.kernel.rank; axis++) {
        sym padding = sym_add(window.before.sizes[axis], window.after.sizes[axis]);
        shape_append(&sizes, sym_sub(covered_length(&window, axis, size_of(x, axis + 2)), padding));
    }
    return sizes;
}

static void max_unpool(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 3, DG_MAX_RANK);
    require_sizes(input(call, 1), sizes_of(x), "the indices");
    dg_shape sizes = unpooled_sizes(call, x);
    dg_tensor *flat = dg_scatter(dg_flatten(dg_zeros(sizes, x->dtype), 0, -1), 0,
                                 dg_flatten(input(call, 1), 0, -1), dg_flatten(x, 0, -1));
    call->outputs[0] = dg_reshape(flat, sizes);
}

/* How many windows fit along each axis of the image. */
static dg_shape window_counts(const op_window *window, dg_shape image)
{
    dg_shape counts = {0};
    for (int axis = 0; axis < image.rank; axis++) {
        sym size = image.sizes[axis];
        sym padding = sym_add(window->before.sizes[axis], window->after.sizes[axis]);
        sym slack = sym_sub(sym_add(size, padding), window_extent(window, axis));
        SYM_REQUIRE(sym_ge(size, sym_const(0)), "the image's size %s must not be negative",
                    sym_text(size));
        SYM_REQUIRE(sym_gt(window->kernel.sizes[axis], sym_const(0)),
                    "the block's size %s must be positive", sym_text(window->kernel.sizes[axis]));
        SYM_REQUIRE(sym_gt(window->dilations.sizes[axis], sym_const(0)),
                    "the dilations must be positive");
        SYM_REQUIRE(sym_ge(slack, sym_const(0)), "the block must fit the image along axis %d",
                    axis);
        shape_append(&counts, sym_offset(sym_div(slack, window->strides.sizes[axis]), 1));
    }
    return counts;
}

/* Takes the last coordinate off each row-major position, and scales it by the step. */
static dg_tensor *pop_coordinate(dg_tensor **positions, sym size, sym step)
{
    dg_tensor *last = dg_remainder(*positions, dg_integer(size));
    *positions = dg_floor_divide(*positions, dg_integer(size));
    return dg_mul(last, dg_integer(step));
}

/* For each element of the block and each window, its index in the flattened image, or one past the
 * end if it lies in the padding. Views would work too, but their sizes are too hard for the solver
 * when the image's and the block's sizes are inputs. */
static dg_tensor *image_positions(const op_window *window, dg_shape image, dg_shape counts,
                                  sym windows)
{
    dg_tensor *in_block = dg_unsqueeze(dg_arange(0, shape_numel(&window->kernel), 1), 1);
    dg_tensor *of_window = dg_arange(0, windows, 1);
    dg_tensor *zero = dg_integer(0);
    dg_tensor *padding_slot = dg_integer(shape_numel(&image));
    dg_tensor *positions = zero;
    dg_tensor *is_inside = dg_eq(zero, zero);
    sym stride = sym_const(1);
    for (int axis = image.rank - 1; axis >= 0; axis--) {
        dg_tensor *along = dg_add(
            pop_coordinate(&in_block, window->kernel.sizes[axis], window->dilations.sizes[axis]),
            pop_coordinate(&of_window, counts.sizes[axis], window->strides.sizes[axis]));
        along = dg_sub(along, dg_integer(window->before.sizes[axis]));
        is_inside = dg_logical_and(is_inside, dg_ge(along, zero));
        is_inside = dg_logical_and(is_inside, dg_lt(along, dg_integer(image.sizes[axis])));
        positions = dg_add(positions, dg_mul(along, dg_integer(stride)));
        stride = sym_mul(stride, image.sizes[axis]);
    }
    /* The clamp changes no value, but lets the range of the indices be proven. */
    return dg_flatten(dg_clamp(dg_where(is_inside, positions, padding_slot), zero, padding_slot), 0,
                      1);
}

/* Adds each column's elements into the image, at the places that its window covers. */
static void col2im(onnx_call *call)
{
    dg_tensor *columns = input_of_rank(call, 0, 3, 3);
    require_count(call, 1, 1, DG_MAX_RANK);
    sym_vec listed = required_ints(call, NULL, 1);
    dg_shape image = shape_of(listed.count, listed.items);
    listed = counted_ints(call, NULL, 2, image.rank);
    op_window window = explicit_window(call, shape_of(listed.count, listed.items));
    dg_shape counts = window_counts(&window, image);
    sym block = shape_numel(&window.kernel);
    sym channels = sym_div_positive(size_of(columns, 1), block);
    SYM_REQUIRE(sym_eq(sym_mul(channels, block), size_of(columns, 1)),
                "axis 1 of %s must hold whole blocks", shape_text(&columns->shape));
    dg_tensor *positions = image_positions(&window, image, counts, size_of(columns, 2));
    dg_shape planes = DG_SHAPE(size_of(columns, 0), channels);
    dg_tensor *updates = dg_flatten(dg_unflatten(columns, 1, DG_SHAPE(channels, block)), 2, 3);

    sym image_numel = shape_numel(&image);
    dg_tensor *empty =
        dg_zeros(shape_join(planes, DG_SHAPE(sym_offset(image_numel, 1))), columns->dtype);
    dg_tensor *sums = dg_scatter_add(empty, 2, dg_expand(positions, sizes_of(updates)), updates);
    call->outputs[0] = dg_unflatten(dg_narrow(sums, 2, 0, image_numel), 2, image);
    /* Required last, so that earlier solver queries do not include this product. */
    SYM_REQUIRE(sym_eq(shape_numel(&counts), size_of(columns, 2)),
                "axis 2 of %s must have a column for each window", shape_text(&columns->shape));
}

const onnx_op onnx_pools[] = {
    {"MaxPool", max_pool, 1, POOL_ATTRIBUTES " storage_order", .widens = true},
    {"AveragePool", average_pool, 1, POOL_ATTRIBUTES " count_include_pad", .widens = true},
    {"LpPool", lp_pool, 1, POOL_ATTRIBUTES " p", .since = 2, .widens = true},
    {"GlobalMaxPool", global_pool, .max_inputs = 1},
    {"GlobalAveragePool", global_pool, .max_inputs = 1},
    {"GlobalLpPool", global_pool, 1, "p", .since = 2, .widens = true},
    {"MaxUnpool", max_unpool, 3, .attributes = "kernel_shape pads strides"},
    {"Col2Im", col2im, 3, .attributes = "dilations pads strides"},
    {0},
};
