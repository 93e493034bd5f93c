/* Gradients of the ops that slide a window: unfold, pooling and convolution. */
#include "frontend/ops/common/gradients.h"

#include <math.h>

dg_tensor *unfold_gradient(const op_backward *back)
{
    const dg_tensor *x = sized(back, 0);
    if (rank_of(x) == 0)
        return dg_sum(incoming(back), DG_ALL_AXES, false);
    int axis = op_int(back->call, 1);
    return op_fold(incoming(back), axis, size_of(x, axis), size_arg(back, 3), sym_const(1),
                   sym_const(0));
}

dg_tensor *fold_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    sym places = size_of(sized(back, 0), axis);
    sym stride = size_arg(back, 3);
    sym dilation = size_arg(back, 4);
    sym before = size_arg(back, 5);
    /* Padded for one window more than needed, so that there is one. */
    sym reach = sym_mul(size_of(sized(back, 0), -1), dilation);
    sym after =
        sym_sub(sym_add(sym_mul(places, stride), reach), sym_add(before, size_arg(back, 2)));
    dg_tensor *g = move_axis(incoming(back), axis, -1);
    g = move_axis(dg_pad(g, DG_SHAPE(before, after), 0), -1, axis);
    g = dg_narrow(dg_unfold(g, axis, reach, stride), axis, 0, places);
    return dg_slice(g, -1, 0, DG_END, dilation);
}

/* Adds each element of op_windows' result to the place of `x` that it shows. */
static dg_tensor *folded(dg_tensor *windows, const dg_tensor *x, const op_window *window)
{
    int first = rank_of(x) - window->kernel.rank;
    for (int i = window->kernel.rank - 1; i >= 0; i--)
        windows = op_fold(windows, first + i, size_of(x, first + i), window->strides.sizes[i],
                          window->dilations.sizes[i], window->before.sizes[i]);
    return windows;
}

dg_tensor *windows_gradient(const op_backward *back)
{
    op_window window = {list_arg(back, 1), list_arg(back, 2), list_arg(back, 3),
                        list_arg(back, 4), list_arg(back, 5), op_int(back->call, 6)};
    if (back->arg == 0)
        return folded(incoming(back), sized(back, 0), &window);
    dg_tensor *inside = dg_zeros(sizes_of(sized(back, 0)), DG_BOOL);
    return unbroadcast(back,
                       only_where(op_windows(inside, &window, dg_bool(true)), incoming(back)));
}

/* A pool's trait is its number of axes. */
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
dg_tensor *max_pool_gradient(const op_backward *back)
{
    op_window window = pool_window(back);
    dg_tensor *x = operand(back, 0);
    dg_tensor *values = dg_flatten(op_windows(x, &window, dg_float(-INFINITY)), rank_of(x), -1);
    dg_tensor *is_first = dg_eq(dg_argmax(values, -1, true), dg_arange(0, size_of(values, -1), 1));
    dg_tensor *g = only_where(is_first, dg_unsqueeze(incoming(back), -1));
    return folded(dg_unflatten(g, -1, window.kernel), x, &window);
}

dg_tensor *avg_pool_gradient(const op_backward *back)
{
    op_window window = pool_window(back);
    dg_tensor *g = dg_div(incoming(back), dg_integer(list_product(window.kernel)));
    dg_shape sizes = list_join(sizes_of(g), window.kernel);
    return folded(dg_expand(placed_at(g, 0, sizes.rank), sizes), sized(back, 0), &window);
}

enum {
    INPUT,
    WEIGHT,
    BIAS,
    STRIDES,
    DILATIONS,
    BEFORE,
    AFTER,
    GROUPS
};

static op_window convolution_window(const op_backward *back)
{
    const dg_tensor *weight = sized(back, WEIGHT);
    return (op_window){.kernel = sizes_between(weight, 2, rank_of(weight)),
                       .strides = list_arg(back, STRIDES),
                       .dilations = list_arg(back, DILATIONS),
                       .before = list_arg(back, BEFORE),
                       .after = list_arg(back, AFTER)};
}

static dg_tensor *bias_gradient(dg_tensor *g)
{
    return dg_sum(g, list_join(DG_AXES(0), axes_between(2, rank_of(g))), false);
}

/* The weight's gradient, from a plain convolution's input `x` and its result's gradient `g`. */
static dg_tensor *weight_gradient(const op_backward *back, dg_tensor *x, dg_tensor *g,
                                  const op_window *window)
{
    int rank = rank_of(x);
    dg_shape weight = sizes_of(sized(back, WEIGHT));
    sym groups = size_arg(back, GROUPS);
    sym uses = list_product(list_join(DG_SHAPE(size_of(g, 0)), sizes_between(g, 2, rank)));
    /* [groups, batch, places..., channels of a group, kernel...] */
    dg_tensor *windows =
        dg_unflatten(op_windows(x, window, dg_float(0)), 1, DG_SHAPE(groups, weight.sizes[1]));
    windows = dg_movedim(windows, DG_AXES(1, 2), DG_AXES(0, rank));
    sym depth = list_product(sizes_between(sized(back, WEIGHT), 1, rank));
    dg_tensor *rows = dg_reshape(dg_transpose(g, 0, 1),
                                 DG_SHAPE(groups, sym_div_positive(weight.sizes[0], groups), uses));
    return dg_reshape(dg_matmul(rows, dg_reshape(windows, DG_SHAPE(groups, uses, depth))), weight);
}

dg_tensor *convolution_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    if (back->arg == BIAS)
        return bias_gradient(g);
    op_window window = convolution_window(back);
    if (back->arg == WEIGHT)
        return weight_gradient(back, operand(back, INPUT), g, &window);
    /* The transposed convolution gives all that the windows cover, which is then fitted to the
     * input. */
    dg_shape before = window.before;
    dg_shape after = window.after;
    window.before = window.after = repeated(before.rank, 0);
    g = op_transposed_convolution(g, operand(back, WEIGHT), NULL, &window,
                                  op_int(back->call, GROUPS));
    for (int i = 0; i < after.rank; i++)
        after.sizes[i] = sym_sub(sym_add(size_of(sized(back, INPUT), 2 + i), before.sizes[i]),
                                 size_of(g, 2 + i));
    return op_pad(g, list_negated(before), after, dg_float(0));
}

dg_tensor *transposed_convolution_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    if (back->arg == BIAS)
        return bias_gradient(g);
    /* The padding may be negative, which a plain convolution does not take. */
    op_window window = convolution_window(back);
    g = op_pad(g, window.before, window.after, dg_float(0));
    window.before = window.after = repeated(window.kernel.rank, 0);
    if (back->arg == WEIGHT)
        return weight_gradient(back, g, operand(back, INPUT), &window);
    return op_convolution(g, operand(back, WEIGHT), NULL, &window, op_int(back->call, GROUPS));
}
