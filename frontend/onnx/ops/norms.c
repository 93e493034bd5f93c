/* Normalisations. */
#include "frontend/onnx/translate.h"
#include "symbolic/broadcast.h"

#include <math.h>

/* The default is 1e-12 for ONNX Runtime's ops, and 1e-5 for the standard ones. */
static double epsilon_of(const onnx_call *call)
{
    return float_attribute(call, "epsilon", *call->node->domain ? 1e-12F : 1e-5F);
}

typedef struct standardised {
    dg_tensor *values;
    dg_tensor *mean; /* NULL unless the mean was subtracted. */
    dg_tensor *variance;
    dg_tensor *inverse_deviation;
} standardised;

static standardised standardise(const onnx_call *call, dg_tensor *x, dg_shape axes,
                                bool subtracts_mean)
{
    standardised result = {0};
    if (subtracts_mean) {
        result.mean = dg_mean(x, axes, true);
        x = dg_sub(x, result.mean);
    }
    result.variance = dg_mean(dg_mul(x, x), axes, true);
    result.inverse_deviation = dg_rsqrt(plus(result.variance, epsilon_of(call)));
    result.values = dg_mul(x, result.inverse_deviation);
    return result;
}

static dg_tensor *scaled_and_shifted(dg_tensor *x, dg_tensor *scale, dg_tensor *bias)
{
    x = dg_mul(x, require_broadcastable(converted(scale, x->dtype), x));
    return bias ? dg_add(x, require_broadcastable(converted(bias, x->dtype), x)) : x;
}

static void layer_norm(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    int axis = axis_attribute(call, "axis", -1, rank_of(x));
    SYM_REQUIRE(sym_gt(numel_between(x, axis, rank_of(x)), sym_const(0)),
                "the normalised axes of %s must not be empty", shape_text(&x->shape));
    dg_dtype stash = dtype_attribute(call, "stash_type", DG_FLOAT32);
    dg_tensor *wide = converted(x, stash == DG_FLOAT64 ? stash : compute_dtype(x->dtype));
    bool subtracts_mean = is_op(call, "LayerNormalization");
    standardised result = standardise(call, wide, axes_between(axis, rank_of(x)), subtracts_mean);
    dg_tensor *y = scaled_and_shifted(result.values, input(call, 1), optional_input(call, 2));
    call->outputs[0] = converted(y, input(call, subtracts_mean ? 0 : 1)->dtype);
    if (subtracts_mean && wants_output(call, 1))
        call->outputs[1] = converted(result.mean, stash);
    if (wants_output(call, 1 + subtracts_mean))
        call->outputs[1 + subtracts_mean] = converted(result.inverse_deviation, stash);
}

/* The inputs are x, skip, scale, a shift only if the norm subtracts the mean, and a bias for x. */
static void skip_layer_norm(onnx_call *call)
{
    bool subtracts_mean = is_op(call, "SkipLayerNormalization");
    dg_tensor *x = input_of_rank(call, 0, 2, 3);
    x = dg_add(x, require_broadcastable(input(call, 1), x));
    if (optional_input(call, 3 + subtracts_mean))
        x = dg_add(x, require_broadcastable(input(call, 3 + subtracts_mean), x));
    call->outputs[0] =
        scaled_and_shifted(standardise(call, x, DG_AXES(-1), subtracts_mean).values, input(call, 2),
                           subtracts_mean ? optional_input(call, 3) : NULL);
    call->outputs[3] = x;
}

static void embed_layer_norm(onnx_call *call)
{
    dg_tensor *ids = input_of_rank(call, 0, 2, 2);
    dg_tensor *positions = optional_input(call, 8);
    dg_tensor *x = widened(dg_embedding(input(call, 2), ids));
    dg_tensor *position_embeddings =
        dg_embedding(input(call, 3), positions ? positions : dg_arange(0, size_of(ids, 1), 1));
    x = dg_add(x, require_broadcastable(position_embeddings, x));
    if (optional_input(call, 1))
        x = dg_add(x, require_broadcastable(dg_embedding(input(call, 4), input(call, 1)), x));
    dg_tensor *y = scaled_and_shifted(standardise(call, x, DG_AXES(-1), true).values,
                                      input(call, 5), input(call, 6));
    call->outputs[0] = converted(y, input(call, 2)->dtype);
    dg_tensor *mask = optional_input(call, 7);
    call->outputs[1] =
        mask ? converted(dg_sum(dg_eq(mask, dg_integer(1)), DG_AXES(1), false), DG_INT32)
             : dg_zeros(DG_SHAPE(size_of(ids, 0)), DG_INT32);
    call->outputs[2] = converted(x, input(call, 2)->dtype);
}

/* An input with a value for each channel of `x`, placed along that axis. With the attribute
 * `spatial` off, each element of a channel has its own. */
static dg_tensor *per_channel(const onnx_call *call, int index, const dg_tensor *x)
{
    int axis = rank_of(x) > 1;
    dg_shape sizes = DG_SHAPE(axis ? size_of(x, 1) : sym_const(1));
    if (!flag_attribute(call, "spatial", true))
        sizes = shape_join(sizes, sizes_between(x, 1 + axis, rank_of(x)));
    require_sizes(input(call, index), sizes, "a value for each channel");
    return aligned_to_axis(converted(input(call, index), x->dtype), axis, rank_of(x));
}

static dg_tensor *running_average(const onnx_call *call, int index, dg_tensor *current)
{
    double momentum = float_attribute(call, "momentum", 0.9F);
    dg_tensor *running = input(call, index);
    dg_tensor *latest = times(dg_reshape(current, sizes_of(running)), 1 - momentum);
    return converted(dg_add(times(widened(running), momentum), latest), running->dtype);
}

static void batch_norm(onnx_call *call)
{
    dg_tensor *x = widened(input_of_rank(call, 0, 1, DG_MAX_RANK));
    dg_tensor *mean = per_channel(call, 3, x);
    dg_tensor *variance = per_channel(call, 4, x);
    if (flag_attribute(call, "training_mode", false)) {
        dg_shape axes = shape_join(DG_AXES(0), axes_between(2, rank_of(x)));
        standardised batch = standardise(call, x, axes, true);
        mean = batch.mean;
        variance = batch.variance;
        call->outputs[1] = running_average(call, 3, mean);
        call->outputs[2] = running_average(call, 4, variance);
    }
    dg_tensor *scale = dg_mul(per_channel(call, 1, x), dg_rsqrt(plus(variance, epsilon_of(call))));
    dg_tensor *y = scaled_and_shifted(dg_sub(x, mean), scale, per_channel(call, 2, x));
    call->outputs[0] = converted(y, input(call, 0)->dtype);
}

static void instance_norm(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 3, DG_MAX_RANK);
    x = standardise(call, x, axes_between(2, rank_of(x)), true).values;
    dg_tensor *scale = per_channel(call, 1, x);
    call->outputs[0] = scaled_and_shifted(x, scale, per_channel(call, 2, x));
}

/* As per_channel, but as in ONNX Runtime, one value may serve all channels. */
static dg_tensor *per_channel_or_shared(const onnx_call *call, int index, const dg_tensor *x)
{
    dg_tensor *values = dg_flatten(converted(input(call, index), x->dtype), 0, -1);
    SYM_REQUIRE(sym_broadcasts_to(size_of(values, 0), size_of(x, 1)),
                "input %d must have 1 or %s values, not %s", index, sym_text(size_of(x, 1)),
                sym_text(size_of(values, 0)));
    return aligned_to_axis(dg_expand(values, DG_SHAPE(size_of(x, 1))), 1, rank_of(x));
}

static dg_tensor *with_channel_parameters(const onnx_call *call, dg_tensor *x)
{
    dg_tensor *scale = per_channel_or_shared(call, 1, x);
    return scaled_and_shifted(x, scale, per_channel_or_shared(call, 2, x));
}

/* Before opset 21 the scale and bias belong to the groups, and since then to the channels. */
static void group_norm(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, DG_MAX_RANK);
    sym groups = sym_const(positive_attribute(call, "num_groups"));
    dg_shape sizes = DG_SHAPE(size_of(x, 0), groups, divided_size(x, 1, groups));
    dg_tensor *y = dg_reshape(x, shape_join(sizes, sizes_between(x, 2, rank_of(x))));
    y = standardise(call, y, axes_between(2, rank_of(y)), true).values;
    call->outputs[0] = call->node->opset < 21
                           ? dg_reshape(with_channel_parameters(call, y), sizes_of(x))
                           : with_channel_parameters(call, dg_reshape(y, sizes_of(x)));
}

static void lp_norm(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_shape axes = DG_AXES(axis_attribute(call, "axis", -1, rank_of(x)));
    int64_t order = int_attribute(call, "p", 2);
    if (order != 1 && order != 2)
        refuse(call, "a p other than 1 or 2");
    dg_tensor *norm =
        order == 1 ? dg_sum(dg_abs(x), axes, true) : dg_sqrt(dg_sum(dg_mul(x, x), axes, true));
    call->outputs[0] = dg_div(x, dg_where(dg_eq(norm, dg_float(0)), dg_float(INFINITY), norm));
}

static void mean_variance_norm(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_shape axes;
    if (!optional_axes(call, "axes", -1, rank_of(x), &axes))
        axes = DG_AXES(0, 2, 3);
    dg_tensor *deviation =
        plus(dg_sqrt(dg_var(x, axes, 0, true)), float_attribute(call, "epsilon", 1e-9));
    call->outputs[0] = dg_div(dg_sub(x, dg_mean(x, axes, true)), deviation);
}

static void local_response_norm(onnx_call *call)
{
    dg_tensor *x = input_of_rank(call, 0, 2, DG_MAX_RANK);
    int64_t size = positive_attribute(call, "size");
    /* Pad for one extra window, so that the kernel fits even if there are no channels. */
    dg_tensor *squares =
        dg_pad(move_axis(dg_mul(x, x), 1, -1), DG_SHAPE((size - 1) / 2, size / 2 + 1), 0);
    dg_tensor *windows = dg_narrow(dg_unfold(squares, -1, size, 1), -2, 0, size_of(x, 1));
    dg_tensor *nearby = move_axis(dg_sum(windows, DG_AXES(-1), false), -1, 1);
    dg_tensor *base = plus(times(nearby, float_attribute(call, "alpha", 1e-4F) / (double)size),
                           float_attribute(call, "bias", 1));
    call->outputs[0] = dg_div(x, dg_pow(base, dg_float(float_attribute(call, "beta", 0.75))));
}

const onnx_op onnx_norms[] = {
    {"LayerNormalization", layer_norm, 3, .attributes = "axis epsilon stash_type"},
    {"RMSNormalization", layer_norm, 2, .attributes = "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", layer_norm, 2, .attributes = "axis epsilon stash_type"},
    {"BatchNormalization", batch_norm, 5, "epsilon momentum spatial training_mode", .since = 7},
    {"InstanceNormalization", instance_norm, 3, "epsilon", .widens = true},
    {"GroupNormalization", group_norm, 3, "epsilon num_groups stash_type", .widens = true},
    {"LpNormalization", lp_norm, 1, "axis p", .widens = true},
    {"MeanVarianceNormalization", mean_variance_norm, 1, "axes epsilon", .since = 9,
     .widens = true},
    {"LRN", local_response_norm, 1, "alpha beta bias size", .widens = true},
    {"com.microsoft::SkipLayerNormalization", skip_layer_norm, 5, "epsilon", .widens = true},
    {"com.microsoft::SkipSimplifiedLayerNormalization", skip_layer_norm, 4, "epsilon",
     .widens = true},
    {"com.microsoft::EmbedLayerNormalization", embed_layer_norm, 9,
     .attributes = "epsilon mask_index_type"},
    {0},
};
