/* Losses, composed of other ops, whose gradients they inherit. */
#include "frontend/ops/family.h"

static void expect_reduction(const op_call *call, int arg)
{
    int reduction = op_int(call, arg);
    if (reduction < DG_REDUCTION_NONE || reduction > DG_REDUCTION_SUM)
        raise_error(DG_ERROR_ARGUMENT, "%d is not a reduction", reduction);
}

static dg_tensor *total_of(dg_tensor *x)
{
    return dg_sum(x, DG_ALL_AXES, false);
}

/* A mean divides by the sum of the weights, or by the number of losses if there are no weights. */
static dg_tensor *reduced(dg_tensor *losses, int reduction, dg_tensor *weights)
{
    if (reduction == DG_REDUCTION_NONE)
        return losses;
    if (reduction == DG_REDUCTION_SUM)
        return total_of(losses);
    return weights ? dg_div(total_of(losses), total_of(weights))
                   : dg_mean(losses, DG_ALL_AXES, false);
}

static void check_mse_loss(op_call *call)
{
    expect_dtype(call, "a prediction", op_dtype(call, 0), FLOATS);
    expect_reduction(call, 2);
}

static void compose_mse_loss(const op_call *call, dg_tensor **results)
{
    dg_tensor *operands[] = {call->args[0].tensor, call->args[1].tensor};
    dg_dtype dtype = promoted_dtype(operands, 2);
    dg_tensor *error = dg_sub(converted(operands[0], compute_dtype(dtype)), operands[1]);
    results[0] = converted(reduced(dg_mul(error, error), op_int(call, 2), NULL), dtype);
}

static const op_def mse_loss_op = {
    .name = "aten::mse_loss",
    .signature = "(Tensor self, Tensor target, int reduction=1) -> Tensor",
    .check = check_mse_loss,
    .compose = compose_mse_loss,
    .samples = "float32[2,3] float32[2,3] 1; float16[4] float16[4] 2; float64[3,2] float64[3,2] 0",
};

dg_tensor *dg_mse_loss_at(const char *where, dg_tensor *x, dg_tensor *target,
                          dg_reduction reduction)
{
    return op_apply(where, &mse_loss_op,
                    OP_ARGS(arg_tensor(x), arg_tensor(target), arg_int(reduction)));
}

enum {
    LOGITS,
    TARGET,
    WEIGHT,
    REDUCTION,
    IGNORED,
    SMOOTHING
};

static int class_axis(const op_call *call)
{
    return op_sizes(call, LOGITS)->rank > 1;
}

static void check_cross_entropy(op_call *call)
{
    const dg_tensor *logits = call->args[LOGITS].tensor;
    expect_dtype(call, "logits", logits->dtype, FLOATS);
    expect_dtype(call, "a target", op_dtype(call, TARGET), NUMBERS);
    expect_same_dtype(call, WEIGHT);
    expect_min_rank(call, LOGITS, 1);
    expect_reduction(call, REDUCTION);
    double smoothing = call->args[SMOOTHING].real;
    if (!(smoothing >= 0 && smoothing <= 1))
        raise_error(DG_ERROR_ARGUMENT, "the label smoothing must be from 0 to 1, not %g",
                    smoothing);
    dg_shape target = dtype_is_float(op_dtype(call, TARGET))
                          ? logits->shape
                          : without_axis(&logits->shape, class_axis(call));
    require_sizes(call->args[TARGET].tensor, target, "the target");
    if (call->args[WEIGHT].tensor)
        require_sizes(call->args[WEIGHT].tensor, DG_SHAPE(size_of(logits, class_axis(call))),
                      "the classes' weights");
}

/* Label smoothing: moves a fraction of each loss from the target to all classes equally. */
static dg_tensor *smoothed(const op_call *call, dg_tensor *losses, dg_tensor *neg_log_probs)
{
    double smoothing = call->args[SMOOTHING].real;
    if (smoothing == 0)
        return losses;
    dg_tensor *uniform_loss = dg_mean(neg_log_probs, DG_AXES(class_axis(call)), false);
    return dg_add(times(losses, 1 - smoothing), times(uniform_loss, smoothing));
}

static dg_tensor *loss_for_classes(const op_call *call, dg_tensor *neg_log_probs)
{
    int axis = class_axis(call);
    dg_tensor *target = dg_to(call->args[TARGET].tensor, DG_INT64);
    dg_tensor *weight = call->args[WEIGHT].tensor;
    dg_tensor *is_counted = dg_ne(target, dg_integer(call->args[IGNORED].integer));
    dg_tensor *classes = dg_mul(target, is_counted);
    dg_tensor *losses =
        dg_select(dg_gather(neg_log_probs, axis, dg_unsqueeze(classes, axis)), axis, 0);
    return reduced(dg_where(is_counted, smoothed(call, losses, neg_log_probs), dg_float(0)),
                   op_int(call, REDUCTION),
                   weight ? dg_mul(op_take(widened(weight), 0, classes), is_counted) : is_counted);
}

static dg_tensor *loss_for_probabilities(const op_call *call, dg_tensor *neg_log_probs)
{
    dg_tensor *losses =
        dg_sum(dg_mul(neg_log_probs, call->args[TARGET].tensor), DG_AXES(class_axis(call)), false);
    return reduced(smoothed(call, losses, neg_log_probs), op_int(call, REDUCTION), NULL);
}

static void compose_cross_entropy(const op_call *call, dg_tensor **results)
{
    dg_tensor *logits = call->args[LOGITS].tensor;
    dg_tensor *weight = call->args[WEIGHT].tensor;
    dg_tensor *neg_log_probs = dg_neg(dg_log_softmax(widened(logits), class_axis(call)));
    if (weight)
        neg_log_probs =
            dg_mul(neg_log_probs, aligned_to_axis(weight, class_axis(call), rank_of(logits)));
    dg_tensor *loss = dtype_is_float(op_dtype(call, TARGET))
                          ? loss_for_probabilities(call, neg_log_probs)
                          : loss_for_classes(call, neg_log_probs);
    results[0] = converted(loss, logits->dtype);
}

static const op_def cross_entropy_op = {
    .name = "aten::cross_entropy_loss",
    .signature = "(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
                 "SymInt ignore_index=-100, float label_smoothing=0.0) -> Tensor",
    .check = check_cross_entropy,
    .compose = compose_cross_entropy,
    .samples = "float32[2,4] int64[2]<4 None 1 -100 0.0; float64[4] int64[]<4 None 2 -100 0.0;"
               "float64[2,3,4] int64[2,4]<3 float64[3]+ 1 2 0.25;"
               "float32[2,3] float32[2,3]+ None 0 -100 0.1",
};

dg_tensor *dg_cross_entropy_at(const char *where, dg_tensor *logits, dg_tensor *target,
                               dg_reduction reduction)
{
    return op_apply(where, &cross_entropy_op,
                    OP_ARGS(arg_tensor(logits), arg_tensor(target), arg_optional(NULL),
                            arg_int(reduction), arg_int(DG_IGNORED_CLASS), arg_real(0)));
}

op_family loss_ops = {&mse_loss_op, &cross_entropy_op, NULL};
