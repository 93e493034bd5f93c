/* Activation functions that are short formulas. */
#include "frontend/onnx/translate.h"

static dg_tensor *unless_negative(dg_tensor *x, dg_tensor *otherwise)
{
    return dg_where(dg_lt(x, dg_integer(0)), otherwise, x);
}

static void leaky_relu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    call->outputs[0] = unless_negative(x, times(x, float_attribute(call, "alpha", 0.01F)));
}

static void parametric_relu(onnx_call *call)
{
    expect_one_dtype(call, 0);
    dg_tensor *x = input(call, 0);
    call->outputs[0] = unless_negative(x, dg_mul(x, input(call, 1)));
}

static void thresholded_relu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *passes = dg_gt(x, dg_float(float_attribute(call, "alpha", 1)));
    call->outputs[0] = dg_where(passes, x, dg_integer(0));
}

static void elu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    call->outputs[0] = unless_negative(x, times(dg_expm1(x), float_attribute(call, "alpha", 1)));
}

static void selu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *below = times(dg_expm1(x), float_attribute(call, "alpha", 1.67326319F));
    call->outputs[0] =
        times(unless_negative(x, below), float_attribute(call, "gamma", 1.05070102F));
}

static void celu(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    double alpha = float_attribute(call, "alpha", 1);
    call->outputs[0] = unless_negative(x, times(dg_expm1(dg_div(x, dg_float(alpha))), alpha));
}

static dg_tensor *ramp(dg_tensor *x, double slope, double offset)
{
    return dg_clamp(plus(times(x, slope), offset), dg_float(0), dg_float(1));
}

static void hard_sigmoid(onnx_call *call)
{
    call->outputs[0] = ramp(input(call, 0), float_attribute(call, "alpha", 0.2F),
                            float_attribute(call, "beta", 0.5));
}

static void hard_swish(onnx_call *call)
{
    call->outputs[0] = dg_mul(input(call, 0), ramp(input(call, 0), 1.0 / 6, 0.5));
}

static void swish(onnx_call *call)
{
    dg_tensor *x = input(call, 0);
    double alpha = float_attribute(call, "alpha", is_op(call, "QuickGelu") ? 1.702F : 1);
    call->outputs[0] = dg_mul(x, dg_sigmoid(times(x, alpha)));
}

static void mish(onnx_call *call)
{
    call->outputs[0] = dg_mul(input(call, 0), dg_tanh(dg_softplus(input(call, 0))));
}

static void softsign(onnx_call *call)
{
    call->outputs[0] = dg_div(input(call, 0), plus(dg_abs(input(call, 0)), 1));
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
        x = dg_add(x, fitted_to(input(call, 1), x));
    bool by_tanh = is_op(call, "FastGelu") || choice_attribute(call, "approximate", "none tanh");
    call->outputs[0] = by_tanh ? dg_gelu_tanh(x) : dg_gelu(x);
}

const onnx_op onnx_activations[] = {
    {"LeakyRelu", leaky_relu, 1, "alpha", .widens = true},
    {"PRelu", parametric_relu, 2, .since = 7},
    {"ThresholdedRelu", thresholded_relu, 1, "alpha", .widens = true},
    {"Elu", elu, 1, "alpha", .widens = true},
    {"Selu", selu, 1, "alpha gamma", .since = 6, .widens = true},
    {"Celu", celu, 1, "alpha", .widens = true},
    {"HardSigmoid", hard_sigmoid, 1, "alpha beta", .widens = true},
    {"HardSwish", hard_swish, 1, .widens = true},
    {"Swish", swish, 1, "alpha", .widens = true},
    {"Mish", mish, 1, .widens = true},
    {"Softsign", softsign, 1, .widens = true},
    {"Shrink", shrink, 1, "bias lambd", .widens = true},
    {"Gelu", gelu, 1, .attributes = "approximate"},
    {"com.microsoft::Gelu", gelu, .most_inputs = 1},
    {"com.microsoft::BiasGelu", gelu, 2, .widens = true},
    {"com.microsoft::FastGelu", gelu, 2, .widens = true},
    {"com.microsoft::QuickGelu", swish, 1, "alpha", .widens = true},
    {0},
};
