/* Classification losses. */
#include "frontend/onnx/translate.h"

enum {
    LOSS_MEAN,
    LOSS_SUM,
    LOSS_NONE
};

static dg_tensor *likelihood_loss(const onnx_call *call, dg_tensor *log_probabilities)
{
    dg_tensor *labels = input(call, 1);
    dg_shape sizes = shape_join(sizes_between(log_probabilities, 0, 1),
                                sizes_between(log_probabilities, 2, rank_of(log_probabilities)));
    require_sizes(labels, sizes, "the labels");
    dg_tensor *is_counted = dg_ones(sizes, DG_BOOL);
    if (onnx_find_attribute(call, "ignore_index")) {
        is_counted = dg_ne(labels, dg_integer(int_attribute(call, "ignore_index", 0)));
        labels = dg_where(is_counted, labels, dg_integer(0));
    }
    dg_tensor *weights = converted(is_counted, log_probabilities->dtype);
    if (optional_input(call, 2))
        weights = dg_mul(weights, op_take(input_of_rank(call, 2, 1, 1), 0, labels));
    dg_tensor *chosen = dg_select(dg_gather(log_probabilities, 1, dg_unsqueeze(labels, 1)), 1, 0);
    dg_tensor *losses = dg_where(is_counted, dg_mul(dg_neg(chosen), weights), dg_float(0));

    int reduction = choice_attribute(call, "reduction", "mean sum none");
    if (reduction == LOSS_NONE)
        return losses;
    dg_tensor *total = dg_sum(losses, DG_ALL_AXES, false);
    return reduction == LOSS_SUM ? total : dg_div(total, dg_sum(weights, DG_ALL_AXES, false));
}

static void negative_log_likelihood(onnx_call *call)
{
    call->outputs[0] = likelihood_loss(call, input_of_rank(call, 0, 2, DG_MAX_RANK));
}

static void softmax_cross_entropy(onnx_call *call)
{
    call->outputs[1] = dg_log_softmax(input_of_rank(call, 0, 2, DG_MAX_RANK), 1);
    call->outputs[0] = likelihood_loss(call, call->outputs[1]);
}

const onnx_op onnx_losses[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, 3, "ignore_index reduction",
     .widens = true},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, 3, "ignore_index reduction", .widens = true},
    {0},
};
