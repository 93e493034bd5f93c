/* Activation functions that are short formulas. */
#include "frontend/onnx/ops/activations.h"

#include <strings.h>

static dg_tensor *replace_negatives(dg_tensor *x, dg_tensor *replacement)
{
    return dg_where(dg_lt(x, dg_integer(0)), replacement, x);
}

static dg_tensor *leaky_relu(dg_tensor *x, const double *parameters)
{
    return replace_negatives(x, times(x, parameters[0]));
}

static dg_tensor *thresholded_relu(dg_tensor *x, const double *parameters)
{
    return dg_where(dg_gt(x, dg_float(parameters[0])), x, dg_integer(0));
}

static dg_tensor *elu(dg_tensor *x, const double *parameters)
{
    return replace_negatives(x, times(dg_expm1(x), parameters[0]));
}

static dg_tensor *affine(dg_tensor *x, const double *parameters)
{
    return plus(times(x, parameters[0]), parameters[1]);
}

static dg_tensor *hard_sigmoid(dg_tensor *x, const double *parameters)
{
    return dg_clamp(affine(x, parameters), dg_float(0), dg_float(1));
}

static dg_tensor *scaled_tanh(dg_tensor *x, const double *parameters)
{
    return times(dg_tanh(times(x, parameters[1])), parameters[0]);
}

static dg_tensor *softsign(dg_tensor *x, const double *parameters)
{
    (void)parameters;
    return dg_div(x, plus(dg_abs(x), 1));
}

activation activation_named(const onnx_call *call, const char *name)
{
    static const activation known[] = {
        {"Relu", .unary = dg_relu_at},
        {"Tanh", .unary = dg_tanh_at},
        {"Sigmoid", .unary = dg_sigmoid_at},
        {"Softplus", .unary = dg_softplus_at},
        {"Softsign", .formula = softsign},
        {"LeakyRelu", leaky_relu, 1, .parameters = {0.01F}},
        {"ThresholdedRelu", thresholded_relu, 1, .parameters = {1}},
        {"Elu", elu, 1, .parameters = {1}},
        {"Affine", affine, 2, .parameters = {1, 0}},
        {"HardSigmoid", hard_sigmoid, 2, .parameters = {0.2F, 0.5}},
        {"ScaledTanh", scaled_tanh, 2, .parameters = {1, 1}},
    };
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (strcasecmp(name, known[i].name) == 0)
            return known[i];
    }
    refuse(call, "the activation %s", name);
}

dg_tensor *activated(const activation *function, dg_tensor *x)
{
    return function->unary ? function->unary(op_internal_caller, x)
                           : function->formula(x, function->parameters);
}

dg_tensor *fused_activation(const onnx_call *call, dg_tensor *x, const float *arguments, int count)
{
    const char *name = string_attribute(call, "activation", "");
    if (strcmp(name, "Clip") == 0 && count == 2)
        return dg_clamp(x, dg_float(arguments[0]), dg_float(arguments[1]));
    if (!*name)
        return x;
    activation chosen = activation_named(call, name);
    if (count < chosen.parameter_count)
        malformed(call, "lacks the parameters of its activation");
    for (int i = 0; i < chosen.parameter_count; i++)
        chosen.parameters[i] = arguments[i];
    return activated(&chosen, x);
}

static void named_activation_op(onnx_call *call)
{
    activation chosen = activation_named(call, call->node->op_type);
    chosen.parameters[0] = float_attribute(call, "alpha", chosen.parameters[0]);
    chosen.parameters[1] = float_attribute(call, "beta", chosen.parameters[1]);
    call->outputs[0] = activated(&chosen, input(call, 0));
}

static void parametric_relu(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *x = input(call, 0);
    call->outputs[0] = replace_negatives(x, dg_mul(x, input(call, 1)));
}

static void selu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *below = times(dg_expm1(x), float_attribute(call, "alpha", 1.67326319F));
    call->outputs[0] =
        times(replace_negatives(x, below), float_attribute(call, "gamma", 1.05070102F));
}

static void celu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    double alpha = float_attribute(call, "alpha", 1);
    call->outputs[0] = replace_negatives(x, times(dg_expm1(dg_div(x, dg_float(alpha))), alpha));
}

static void hard_swish(onnx_call *call)
{
    call->outputs[0] =
        dg_mul(input(call, 0), hard_sigmoid(input(call, 0), (double[]){1.0 / 6, 0.5}));
}

static void swish(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    double alpha = float_attribute(call, "alpha", is_op(call, "QuickGelu") ? 1.702F : 1);
    call->outputs[0] = dg_mul(x, dg_sigmoid(times(x, alpha)));
}

static void shrink(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    double bias = float_attribute(call, "bias", 0);
    double limit = float_attribute(call, "lambd", 0.5);
    dg_tensor *above = dg_where(dg_gt(x, dg_float(limit)), plus(x, -bias), dg_float(0));
    call->outputs[0] =
        converted(dg_where(dg_lt(x, dg_float(-limit)), plus(x, bias), above), x->dtype);
}

static void gelu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    if (optional_input(call, 1))
        x = dg_add(x, require_broadcastable(input(call, 1), x));
    bool by_tanh = is_op(call, "FastGelu") || choice_attribute(call, "approximate", "none tanh");
    call->outputs[0] = by_tanh ? dg_gelu_tanh(x) : dg_gelu(x);
}

/* A gated linear unit: activation(first input) * second input. */
static void gated_unit(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *gated = input(call, 1);
    require_sizes(gated, sizes_of(input(call, 0)), "the gated input");
    call->input_count = 1;
    (is_op(call, "SwiGLU") ? swish : gelu)(call);
    call->outputs[0] = dg_mul(call->outputs[0], gated);
}

const onnx_op onnx_activations[] = {
    {"LeakyRelu", named_activation_op, 1, "alpha", .widens = true},
    {"PRelu", parametric_relu, 2, .since = 7},
    {"ThresholdedRelu", named_activation_op, 1, "alpha", .widens = true},
    {"Elu", named_activation_op, 1, "alpha", .widens = true},
    {"Selu", selu, 1, "alpha gamma", .since = 6, .widens = true},
    {"Celu", celu, 1, "alpha", .widens = true},
    {"HardSigmoid", named_activation_op, 1, "alpha beta", .widens = true},
    {"HardSwish", hard_swish, 1, .widens = true},
    {"Swish", swish, 1, "alpha", .widens = true},
    {"Softsign", named_activation_op, 1, .widens = true},
    {"Shrink", shrink, 1, "bias lambd", .widens = true},
    {"Gelu", gelu, 1, .attributes = "approximate"},
    {"SwiGLU", gated_unit, 2, "alpha", .widens = true},
    {"GeGLU", gated_unit, 2, "approximate", .widens = true},
    {"com.microsoft::Gelu", gelu, .max_inputs = 1},
    {"com.microsoft::BiasGelu", gelu, 2, .widens = true},
    {"com.microsoft::FastGelu", gelu, 2, .widens = true},
    {"com.microsoft::QuickGelu", swish, 1, "alpha", .widens = true},
    {0},
};
