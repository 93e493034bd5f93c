/* Reductions, and ops that run along one axis. */
#include "frontend/onnx/translate.h"
#include "frontend/ops/control/region.h"

#include <math.h>

static dg_tensor *sum(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_sum(x, axes, keepdim);
}

static dg_tensor *product(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_prod(x, axes, keepdim);
}

/* The mean of no elements is 0, and the mean of integers is truncated. */
static dg_tensor *mean(dg_tensor *x, dg_shape axes, bool keepdim)
{
    sym count = sym_const(1);
    for (int i = 0; i < axes.rank; i++)
        count = sym_mul(count, size_of(x, (int)axes.sizes[i].value));
    dg_tensor *divisor = dg_integer(sym_max(count, sym_const(1)));
    dg_tensor *total = dg_sum(x, axes, keepdim);
    return dtype_is_float(x->dtype) ? dg_div(total, divisor) : dg_trunc_divide(total, divisor);
}

/* Integers become float64, which represents more of them exactly than float32. */
static dg_tensor *as_float(dg_tensor *x)
{
    return dtype_is_float(x->dtype) ? x : converted(x, DG_FLOAT64);
}

static dg_tensor *sum_of_magnitudes(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_sum(dg_abs(x), axes, keepdim);
}

static dg_tensor *sum_of_squares(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_sum(dg_mul(x, x), axes, keepdim);
}

static dg_tensor *euclidean_norm(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_sqrt(sum_of_squares(as_float(x), axes, keepdim));
}

static dg_tensor *log_sum(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_log(dg_sum(as_float(x), axes, keepdim));
}

static dg_tensor *log_sum_exp(dg_tensor *x, dg_shape axes, bool keepdim)
{
    return dg_logsumexp(as_float(x), axes, keepdim);
}

static void reduce(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_dtype dtype = x->dtype;
    bool keeps = flag_attribute(call, "keepdims", true);
    dg_shape axes;
    optional_axes(call, "axes", 1, rank_of(x), &axes);
    if (axes.rank == 0 && flag_attribute(call, "noop_with_empty_axes", false)) {
        /* Reduce each element on its own, so that ReduceSumSquare, for example, still squares
         * it. */
        x = dg_unsqueeze(x, 0);
        axes = DG_AXES(0);
        keeps = false;
    } else if (axes.rank == 0) {
        axes = axes_between(0, rank_of(x));
    }
    call->outputs[0] = converted(call->node->op->reduce(x, axes, keeps), dtype);
}

static void cumulate(onnx_call *call)
{
    bool multiplies = is_op(call, "CumProd");
    dg_tensor *x = input(call, 0);
    int axis = specialised_axis(input_int(call, 1), rank_of(x));
    bool backwards = flag_attribute(call, "reverse", false);
    dg_tensor *y = backwards ? dg_flip(x, DG_AXES(axis)) : x;
    if (flag_attribute(call, "exclusive", false))
        y = shifted(y, axis, 1, dg_integer(multiplies ? 1 : 0));
    y = converted(multiplies ? dg_cumprod(y, axis) : dg_cumsum(y, axis), x->dtype);
    call->outputs[0] = backwards ? dg_flip(y, DG_AXES(axis)) : y;
}

/* One step along the first axis. The state is the result so far. */
static void add_in_log_space(const void *context, sym iteration, dg_tensor **inputs,
                             dg_tensor **outputs)
{
    (void)context;
    dg_tensor *next = dg_select(inputs[1], 0, iteration);
    dg_tensor *high = dg_maximum(inputs[0], next);
    dg_tensor *rest = dg_log1p(dg_exp(dg_sub(dg_minimum(inputs[0], next), high)));
    outputs[0] = outputs[1] = dg_where(dg_isinf(high), high, dg_add(high, rest));
}

/* Uses a loop, since no single shift keeps the exponentials of every prefix in range. */
static void log_cum_sum_exp(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 1, DG_MAX_RANK);
    int axis = axis_attribute(call, "axis", 0, rank_of(x));
    dg_tensor *rows = converted(move_axis(x, axis, 0), DG_FLOAT64);
    dg_tensor *nothing =
        dg_full(sizes_between(rows, 1, rank_of(x)), dg_float(-INFINITY), DG_FLOAT64);
    dg_tensor *results[] = {NULL, NULL};
    region_loop(size_of(x, axis), DG_TENSORS(nothing),
                &(region_body){add_in_log_space, NULL, DG_TENSORS(padded_if_empty(rows, 0)), 3},
                results);
    call->outputs[0] = converted(move_axis(results[0], 0, axis), x->dtype);
}

/* The largest element's term is 1, and is kept out of the sum so that it cannot round the others
 * away. A probability near 1 then has an accurate logarithm. */
static dg_tensor *log_softmax(dg_tensor *x, int axis)
{
    dg_tensor *shifted_down =
        dg_sub(widened(x), widened(op_amax_or_identity(x, DG_AXES(axis), true)));
    dg_tensor *is_highest = dg_eq(shifted_down, dg_float(0));
    dg_tensor *terms = dg_where(is_highest, dg_float(0), dg_exp(shifted_down));
    dg_tensor *ties = plus(dg_sum(converted(is_highest, terms->dtype), DG_AXES(axis), true), -1);
    dg_tensor *rest = dg_add(dg_sum(terms, DG_AXES(axis), true), ties);
    return converted(dg_sub(shifted_down, dg_log1p(rest)), x->dtype);
}

static dg_tensor *hardmax(dg_tensor *x, int axis)
{
    dg_tensor *positions = iota_along(size_of(x, axis), axis, rank_of(x));
    dg_tensor *is_highest = dg_eq(x, op_amax_or_identity(x, DG_AXES(axis), true));
    dg_tensor *candidates = dg_where(is_highest, positions, dg_integer(size_of(x, axis)));
    return converted(dg_eq(positions, op_amin_or_identity(candidates, DG_AXES(axis), true)),
                     x->dtype);
}

/* Before opset 13, these ops treat all the axes from `axis` on as one. */
static void softmax(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    bool is_old = call->node->opset < 13;
    int axis = axis_attribute(call, "axis", is_old ? 1 : -1, rank_of(x));
    bool flattens = is_old && axis < rank_of(x) - 1;
    dg_tensor *y = flattens ? dg_flatten(x, axis, -1) : x;
    if (is_op(call, "Hardmax"))
        y = hardmax(y, axis);
    else
        y = is_op(call, "Softmax") ? dg_softmax(y, axis) : log_softmax(y, axis);
    call->outputs[0] = flattens ? dg_reshape(y, sizes_of(x)) : y;
}

#define REDUCTION(name, formula)                                                                   \
    {#name, reduce, 2, "axes keepdims noop_with_empty_axes", .widens = true, .reduce = (formula)}

const onnx_op onnx_reductions[] = {
    REDUCTION(ReduceSum, sum),
    REDUCTION(ReduceProd, product),
    REDUCTION(ReduceMean, mean),
    REDUCTION(ReduceMax, op_amax_or_identity),
    REDUCTION(ReduceMin, op_amin_or_identity),
    REDUCTION(ReduceL1, sum_of_magnitudes),
    REDUCTION(ReduceL2, euclidean_norm),
    REDUCTION(ReduceSumSquare, sum_of_squares),
    REDUCTION(ReduceLogSum, log_sum),
    REDUCTION(ReduceLogSumExp, log_sum_exp),
    {"CumSum", cumulate, 2, .attributes = "exclusive reverse"},
    {"CumProd", cumulate, 2, .attributes = "exclusive reverse"},
    {"LogCumSumExp", log_cum_sum_exp, 1, .attributes = "axis"},
    {"Softmax", softmax, 1, .attributes = "axis"},
    {"LogSoftmax", softmax, 1, .attributes = "axis"},
    {"Hardmax", softmax, 1, .attributes = "axis"},
    {0},
};
