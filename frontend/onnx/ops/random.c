/* Ops that draw random numbers. */
#include "frontend/onnx/translate.h"
#include "frontend/ops/arranging/distributions.h"

/* The node's `seed` is an integer for Dropout, and otherwise a float. */
static dg_tensor *draw_random(const onnx_call *call, random_distribution distribution,
                              dg_shape sizes, dg_dtype dtype)
{
    if (!dtype_is_float(dtype))
        malformed(call, "needs a dtype of floats, not %s", dg_dtype_name(dtype));
    if (!onnx_find_attribute(call, "seed"))
        return op_random(distribution, sizes, dtype, NULL);
    int64_t seed = 0;
    if (is_op(call, "Dropout"))
        seed = int_attribute(call, "seed", 0);
    else
        element_store_float(DG_FLOAT64, &seed, float_attribute(call, "seed", 0));
    return op_random(distribution, sizes, dtype, &seed);
}

static dg_dtype result_dtype(const onnx_call *call)
{
    return dtype_attribute(call, "dtype",
                           call->node->op->max_inputs ? input(call, 0)->dtype : DG_FLOAT32);
}

static dg_shape result_sizes(const onnx_call *call)
{
    if (call->node->op->max_inputs)
        return sizes_of(input(call, 0));
    sym_vec sizes = required_ints(call, "shape", -1);
    return shape_of(sizes.count, sizes.items);
}

static void random_normal(onnx_call *call)
{
    dg_tensor *y = draw_random(call, RANDOM_NORMAL, result_sizes(call), result_dtype(call));
    y = plus(times(y, float_attribute(call, "scale", 1)), float_attribute(call, "mean", 0));
    call->outputs[0] = converted(y, result_dtype(call));
}

static void random_uniform(onnx_call *call)
{
    double low = float_attribute(call, "low", 0);
    double high = float_attribute(call, "high", 1);
    dg_tensor *uniform = draw_random(call, RANDOM_UNIFORM, result_sizes(call), result_dtype(call));
    call->outputs[0] = scale_uniform(uniform, low, high, result_dtype(call));
}

static void bernoulli(onnx_call *call)
{
    dg_tensor *probabilities = input(call, 0);
    dg_tensor *uniform =
        draw_random(call, RANDOM_UNIFORM, sizes_of(probabilities), probabilities->dtype);
    call->outputs[0] = converted(dg_lt(uniform, widened(probabilities)), result_dtype(call));
}

/* Inverse transform sampling: the first class whose cumulative weight exceeds a random fraction of
 * the total. */
static void multinomial(onnx_call *call)
{
    dg_tensor *logits = converted(input_of_rank(call, 0, 2, 2), DG_FLOAT64);
    sym classes = size_of(logits, 1);
    SYM_REQUIRE(sym_gt(classes, sym_const(0)), "%s must have a class to draw",
                shape_text(&logits->shape));
    dg_dtype dtype = dtype_attribute(call, "dtype", DG_INT32);
    if (dtype != DG_INT32 && dtype != DG_INT64)
        malformed(call, "needs the dtype int32 or int64, not %s", dg_dtype_name(dtype));
    dg_tensor *weights = dg_exp(dg_sub(logits, op_amax_or_identity(logits, DG_AXES(1), true)));
    dg_tensor *totals = dg_unsqueeze(dg_cumsum(weights, 1), 1);
    sym last = sym_offset(classes, -1);
    dg_shape sizes = DG_SHAPE(size_of(logits, 0), positive_attribute_or(call, "sample_size", 1), 1);
    dg_tensor *thresholds =
        dg_mul(draw_random(call, RANDOM_UNIFORM, sizes, DG_FLOAT64), dg_narrow(totals, 2, last, 1));
    dg_tensor *passed = dg_le(dg_narrow(totals, 2, 0, last), thresholds);
    call->outputs[0] = converted(dg_sum(passed, DG_AXES(2), false), dtype);
}

static bool is_known_zero(dg_tensor *x)
{
    int count = 0;
    const double *values = x ? trace_constant_floats(x, &count) : NULL;
    return values && count == 1 && values[0] == 0;
}

/* The ratio, or 0 if the node is not in training mode. */
static dg_tensor *dropout_ratio(const onnx_call *call, dg_dtype dtype)
{
    dg_tensor *ratio = optional_input(call, 1) ? as_scalar(input(call, 1)) : dg_float(0.5);
    ratio = converted(ratio, dtype);
    dg_tensor *is_valid = dg_logical_and(dg_ge(ratio, dg_float(0)), dg_lt(ratio, dg_float(1)));
    SYM_REQUIRE(sym_ne(scalar_int(is_valid), sym_const(0)),
                "the ratio must be at least 0 and below 1");
    return dg_where(as_scalar(input(call, 2)), ratio, dg_float(0));
}

static void dropout(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *training = optional_input(call, 2);
    if (!training || is_known_zero(training) || is_known_zero(optional_input(call, 1))) {
        call->outputs[0] = x;
        if (wants_output(call, 1))
            call->outputs[1] = dg_ones(sizes_of(x), call->node->opset < 10 ? x->dtype : DG_BOOL);
        return;
    }
    dg_tensor *uniform = draw_random(call, RANDOM_UNIFORM, sizes_of(x), x->dtype);
    dg_tensor *ratio = dropout_ratio(call, uniform->dtype);
    dg_tensor *is_kept = dg_ge(uniform, ratio);
    dg_tensor *y = dg_div(dg_mul(widened(x), is_kept), dg_sub(dg_float(1), ratio));
    call->outputs[0] = converted(y, x->dtype);
    call->outputs[1] = is_kept;
}

const onnx_op onnx_random[] = {
    {"RandomNormal", random_normal, 0, .attributes = "dtype mean scale seed shape"},
    {"RandomNormalLike", random_normal, 1, .attributes = "dtype mean scale seed"},
    {"RandomUniform", random_uniform, 0, .attributes = "dtype high low seed shape"},
    {"RandomUniformLike", random_uniform, 1, .attributes = "dtype high low seed"},
    {"Bernoulli", bernoulli, 1, .attributes = "dtype seed"},
    {"Multinomial", multinomial, 1, .attributes = "dtype sample_size seed"},
    {"Dropout", dropout, 3, "ratio seed", .since = 7},
    {0},
};
