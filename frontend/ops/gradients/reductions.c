/* Gradients of reductions, and of the ops along one axis. */
#include "frontend/ops/common/gradients.h"

/* The reduced axes, in order. */
static dg_shape reduced(const op_backward *back)
{
    const shape *listed = &back->call->args[1].list;
    dg_shape axes = {0};
    for (int axis = 0; axis < rank_of(sized(back, 0)); axis++) {
        if (listed->rank == 0 || axis_bits(listed) >> axis & 1)
            list_append(&axes, sym_const(axis));
    }
    return axes;
}

static sym reduced_count(const op_backward *back)
{
    dg_shape axes = reduced(back);
    shape listed = shape_of(axes.rank, axes.sizes);
    return count_along(&sized(back, 0)->shape, axis_bits(&listed));
}

/* A tensor of the result's sizes, with the reduced axes as size 1. */
static dg_tensor *with_axes(const op_backward *back, dg_tensor *y)
{
    dg_shape axes = reduced(back);
    for (int i = 0; rank_of(y) < rank_of(sized(back, 0)); i++)
        y = dg_unsqueeze(y, (int)axes.sizes[i].value);
    return y;
}

static dg_tensor *divided_by(dg_tensor *x, sym count)
{
    return dg_div(x, size_tensor(count, x->dtype));
}

dg_tensor *sum_gradient(const op_backward *back)
{
    return dg_expand(with_axes(back, incoming(back)), sizes_of(sized(back, 0)));
}

dg_tensor *mean_gradient(const op_backward *back)
{
    return divided_by(sum_gradient(back), reduced_count(back));
}

static dg_tensor *product_before(dg_tensor *x)
{
    return dg_cumprod(shifted(x, rank_of(x) - 1, 1, dg_float(1)), -1);
}

/* The product of the elements before and after each, so that no zero is divided by. */
dg_tensor *prod_gradient(const op_backward *back)
{
    dg_shape axes = reduced(back);
    if (axes.rank == 0)
        return incoming(back);
    dg_shape last = axes_between(-axes.rank, 0);
    dg_tensor *moved = dg_movedim(operand(back, 0), axes, last);
    dg_tensor *x = dg_flatten(moved, -axes.rank, -1);
    dg_tensor *after = dg_flip(product_before(dg_flip(x, DG_AXES(-1))), DG_AXES(-1));
    dg_tensor *others = dg_reshape(dg_mul(product_before(x), after), sizes_of(moved));
    return dg_mul(sum_gradient(back), dg_movedim(others, last, axes));
}

/* The elements that tie share the gradient. */
dg_tensor *extreme_gradient(const op_backward *back)
{
    dg_tensor *is_extreme = dg_eq(operand(back, 0), with_axes(back, outcome(back)));
    dg_tensor *share =
        dg_div(with_axes(back, incoming(back)), dg_sum(is_extreme, reduced(back), true));
    return dg_mul(share, is_extreme);
}

dg_tensor *logsumexp_gradient(const op_backward *back)
{
    return dg_mul(sum_gradient(back),
                  dg_exp(dg_sub(operand(back, 0), with_axes(back, outcome(back)))));
}

dg_tensor *var_gradient(const op_backward *back)
{
    dg_tensor *x = operand(back, 0);
    dg_tensor *centred = dg_sub(x, dg_mean(x, reduced(back), true));
    sym freedom = positive_part(sym_sub(reduced_count(back), size_arg(back, 2)));
    return dg_mul(divided_by(times(sum_gradient(back), 2), freedom), centred);
}

static dg_tensor *sum_from_here(dg_tensor *x, int axis)
{
    return dg_flip(dg_cumsum(dg_flip(x, DG_AXES(axis)), axis), DG_AXES(axis));
}

dg_tensor *cumsum_gradient(const op_backward *back)
{
    return sum_from_here(incoming(back), op_int(back->call, 1));
}

/* Before the first zero, an element can be divided out of each product that it is in. For that
 * zero the products are formed again without it, and later elements have no effect. */
dg_tensor *cumprod_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    dg_tensor *x = operand(back, 0);
    dg_tensor *g = incoming(back);
    dg_tensor *zeros = is_zero(x);
    dg_tensor *is_first = dg_logical_and(zeros, dg_eq(dg_cumsum(zeros, axis), dg_integer(1)));
    dg_tensor *without = dg_cumprod(dg_where(is_first, dg_float(1), x), axis);
    dg_tensor *divided =
        dg_div(sum_from_here(dg_mul(g, outcome(back)), axis), dg_where(zeros, dg_float(1), x));
    return dg_where(is_first, sum_from_here(dg_mul(g, without), axis), divided);
}

/* Adds each element's gradient to the place along the axis that it came from. */
static dg_tensor *sent_back(const op_backward *back, int axis, dg_tensor *sources)
{
    return dg_scatter_add(blank(back), axis, sources, incoming(back));
}

/* The latest of the elements that tie gets the gradient. */
dg_tensor *running_extreme_gradient(const op_backward *back)
{
    int axis = op_int(back->call, 1);
    dg_tensor *x = operand(back, 0);
    if (rank_of(x) == 0)
        return incoming(back);
    dg_tensor *y = op_apply(op_inside, back->call->op, OP_ARGS(arg_tensor(x), arg_int(axis)));
    dg_tensor *is_record = dg_logical_or(dg_eq(x, y), dg_isnan(x));
    dg_tensor *records = dg_mul(places_along(size_of(x, axis), axis, rank_of(x)), is_record);
    return sent_back(back, axis, op_running_max(records, axis));
}

dg_tensor *softmax_gradient(const op_backward *back)
{
    dg_tensor *y = outcome(back);
    dg_tensor *g = incoming(back);
    return dg_mul(y, dg_sub(g, dg_sum(dg_mul(g, y), DG_AXES(op_int(back->call, 1)), true)));
}

dg_tensor *log_softmax_gradient(const op_backward *back)
{
    dg_tensor *g = incoming(back);
    dg_tensor *total = dg_sum(g, DG_AXES(op_int(back->call, 1)), true);
    return dg_sub(g, dg_mul(dg_exp(outcome(back)), total));
}

dg_tensor *sort_gradient(const op_backward *back)
{
    if (rank_of(sized(back, 0)) == 0)
        return incoming(back);
    return sent_back(back, op_int(back->call, 1), op_saved_result(back, 1));
}

dg_tensor *topk_gradient(const op_backward *back)
{
    return sent_back(back, op_int(back->call, 2), op_saved_result(back, 1));
}
