/* Norms of [batch, channels, ...], with a weight and a bias for each channel. */
#include "frontend/ops/family.h"

enum {
    INPUT,
    WEIGHT,
    BIAS,
    EPSILON,
    MEAN,
    VARIANCE
};

enum {
    /* Where batch_norm has its mean, group_norm has the number of groups. */
    GROUPS = MEAN
};

static void check_channel_norm(op_call *call)
{
    expect_dtype(call, "a tensor", op_dtype(call, INPUT), FLOATS);
    expect_min_rank(call, INPUT, 2);
}

/* A parameter along the channels of `x` and in its dtype, or NULL. */
static dg_tensor *by_channel(const op_call *call, int arg, const dg_tensor *x)
{
    dg_tensor *values = call->args[arg].tensor;
    if (!values)
        return NULL;
    values = dg_reshape(converted(values, x->dtype), DG_SHAPE(size_of(x, 1)));
    return aligned_to_axis(values, 1, rank_of(x));
}

static dg_tensor *affine(dg_tensor *x, dg_tensor *weight, dg_tensor *bias)
{
    x = weight ? dg_mul(x, weight) : x;
    return bias ? dg_add(x, bias) : x;
}

static void compose_batch_norm(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = widened(call->args[INPUT].tensor);
    dg_tensor *scale = dg_rsqrt(plus(by_channel(call, VARIANCE, x), call->args[EPSILON].real));
    scale = affine(scale, by_channel(call, WEIGHT, x), NULL);
    dg_tensor *shift = affine(dg_neg(by_channel(call, MEAN, x)), scale, by_channel(call, BIAS, x));
    results[0] = converted(affine(x, scale, shift), op_dtype(call, INPUT));
}

/* For inference: the statistics are given. */
static const op_def batch_norm_op = {
    .name = "dimguard::batch_norm",
    .signature = "(Tensor input, Tensor? weight, Tensor? bias, float eps, Tensor mean, Tensor var) "
                 "-> Tensor",
    .check = check_channel_norm,
    .compose = compose_batch_norm,
    .samples = "float32[2,3] float32[3] None 0.1 float32[3] float32[3]+",
};

static void compose_group_norm(const op_call *call, dg_tensor **results)
{
    dg_tensor *x = widened(call->args[INPUT].tensor);
    sym groups = call->args[GROUPS].integer;
    SYM_REQUIRE(sym_gt(groups, sym_const(0)), "the number of groups must be positive");
    SYM_REQUIRE(sym_eq(sym_mod(size_of(x, 1), groups), sym_const(0)),
                "the channels of %s must divide into %s groups", shape_text(&x->shape),
                sym_text(groups));
    sym count = sym_mul(sym_div(size_of(x, 1), groups), numel_between(x, 2, rank_of(x)));
    dg_tensor *y = dg_reshape(x, DG_SHAPE(size_of(x, 0), groups, count));
    y = dg_reshape(dg_layer_norm(y, NULL, NULL, call->args[EPSILON].real), sizes_of(x));
    y = affine(y, by_channel(call, WEIGHT, x), by_channel(call, BIAS, x));
    results[0] = converted(y, op_dtype(call, INPUT));
}

static const op_def group_norm_op = {
    .name = "dimguard::group_norm",
    .signature = "(Tensor input, Tensor? weight, Tensor? bias, float eps, SymInt groups) -> Tensor",
    .check = check_channel_norm,
    .compose = compose_group_norm,
    .samples = "float32[2,4,3] None float32[4] 0.1 2",
};

op_family channel_norm_ops = {&batch_norm_op, &group_norm_op, NULL};
