/* The ops that ONNX Runtime's quantisers write. Most are a float op between two conversions. */
#include "frontend/onnx/families.h"
#include "frontend/onnx/ops/quantised.h"
#include "frontend/onnx/ops/windows.h"

/* The values, their scale and their zero point are inputs in that order. */
static quantised quantised_input(const onnx_call *call, int first)
{
    return (quantised){input(call, first), input(call, first + 1), optional_input(call, first + 2)};
}

static dg_tensor *dequantised_input(const onnx_call *call, int first)
{
    quantised x = quantised_input(call, first);
    dg_tensor *values = converted(x.values, DG_FLOAT32);
    if (x.zero_point)
        values = dg_sub(values, as_scalar(x.zero_point));
    return dg_mul(values, as_scalar(x.scale));
}

/* Quantises `y` with the scale at the input index `scale`, and the zero point in the next input. */
static dg_tensor *quantised_by(const onnx_call *call, int scale, dg_tensor *y, dg_dtype dtype)
{
    dg_tensor *zero_point = optional_input(call, scale + 1);
    return round_and_saturate(dg_div(y, as_scalar(input(call, scale))),
                              zero_point ? as_scalar(zero_point) : NULL,
                              zero_point ? zero_point->dtype : dtype);
}

/* Applies the float op that has the node's name without "QLinear", with the node's attributes. */
static dg_tensor *in_floats(const onnx_call *call, dg_tensors inputs)
{
    /* QLinearSoftmax's default is the last axis, whichever opset it names. */
    int64_t opset = onnx_find_attribute(call, "axis")
                        ? int_attribute(call, "opset", ONNX_NEWEST_OPSET)
                        : ONNX_NEWEST_OPSET;
    return translated_as(call, call->node->op_type + strlen("QLinear"), opset, inputs);
}

static void unary(onnx_call *call)
{
    bool channels_last = flag_attribute(call, "channels_last", false);
    dg_tensor *x = dequantised_input(call, 0);
    dg_tensor *y = in_floats(call, DG_TENSORS(channels_last ? move_axis(x, -1, 1) : x));
    call->outputs[0] =
        quantised_by(call, 3, channels_last ? move_axis(y, 1, -1) : y, input(call, 0)->dtype);
}

static void binary(onnx_call *call)
{
    dg_tensor *a = dequantised_input(call, 0);
    dg_tensor *y = in_floats(call, DG_TENSORS(a, dequantised_input(call, 3)));
    call->outputs[0] = quantised_by(call, 6, y, input(call, 0)->dtype);
}

static void choose(onnx_call *call)
{
    dg_tensor *yes = dequantised_input(call, 1);
    dg_tensor *y = dg_where(input(call, 0), yes, dequantised_input(call, 4));
    call->outputs[0] = quantised_by(call, 7, y, input(call, 1)->dtype);
}

static void concat(onnx_call *call)
{
    dg_dtype dtype = input(call, 2)->dtype;
    int count = call->input_count / 3;
    dg_tensor **parts = ARENA_ARRAY(scratch(), dg_tensor *, count);
    for (int i = 0; i < count; i++)
        parts[i] = dequantised_input(call, 2 + 3 * i);
    call->outputs[0] = quantised_by(call, 0, in_floats(call, (dg_tensors){count, parts}), dtype);
}

/* The addend is an int32 with the product's scale. If the node has no output scale, the result is
 * float. */
static void gemm(onnx_call *call)
{
    quantised a = quantised_input(call, 0);
    quantised b = quantised_input(call, 3);
    a.values = dg_transpose(input_of_rank(call, 0, 2, 2), 0, flag_attribute(call, "transA", false));
    b.values = dg_transpose(input_of_rank(call, 3, 2, 2), 0, flag_attribute(call, "transB", false));
    dg_tensor *addend = optional_input(call, 6);
    if (addend)
        addend = dg_mul(converted(addend, DG_FLOAT32), dg_mul(a.scale, b.scale));
    dg_tensor *y = times(dequantised_matmul(a, b, addend), float_attribute(call, "alpha", 1));
    call->outputs[0] = optional_input(call, 7) ? quantised_by(call, 7, y, a.values->dtype) : y;
}

const onnx_op onnx_qlinear[] = {
    {"com.microsoft::QLinearAdd", binary, .max_inputs = 8},
    {"com.microsoft::QLinearMul", binary, .max_inputs = 8},
    {"com.microsoft::QLinearSigmoid", unary, .max_inputs = 5},
    {"com.microsoft::QLinearLeakyRelu", unary, 5, .attributes = "alpha"},
    {"com.microsoft::QLinearSoftmax", unary, 5, .attributes = "axis opset"},
    {"com.microsoft::QLinearGlobalAveragePool", unary, 5, .attributes = "channels_last"},
    {"com.microsoft::QLinearAveragePool", unary, 5,
     .attributes = POOL_ATTRIBUTES " channels_last count_include_pad"},
    {"com.microsoft::QLinearWhere", choose, .max_inputs = 9},
    {"com.microsoft::QLinearConcat", concat, ANY_NUMBER, .attributes = "axis"},
    {"com.microsoft::QGemm", gemm, 9, .attributes = "alpha transA transB"},
    {0},
};
