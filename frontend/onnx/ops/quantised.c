/* Linear quantisation, and matmuls and convolutions of quantised tensors. */
#include "frontend/onnx/ops/quantised.h"

#include "frontend/onnx/ops/convolutions.h"

/* Shapes a scale or zero point to broadcast against `x`. It is a single value, or a vector with one
 * for each index along `axis`. One of higher rank must broadcast as it is. */
static dg_tensor *aligned_parameter(dg_tensor *parameter, const dg_tensor *x, int64_t axis)
{
    bool has_axis = axis >= -rank_of(x) && axis < rank_of(x);
    if (!has_axis || sym_is(shape_numel(&parameter->shape), 1))
        return as_scalar(parameter);
    if (rank_of(parameter) == 1)
        parameter = aligned_to_axis(parameter, tensor_wrap_axis(axis, rank_of(x)), rank_of(x));
    return require_broadcastable(parameter, x);
}

dg_tensor *repeated_in_blocks(dg_tensor *parameter, int axis, sym block, sym size)
{
    if (!sym_is_const(size) || rank_of(parameter) == DG_MAX_RANK)
        return dg_index_select(parameter, axis,
                               dg_floor_divide(dg_arange(0, size, 1), dg_integer(block)));

    /* Use views, so that the code generator can recognise the blocks. */
    parameter = dg_unsqueeze(parameter, axis + 1);
    dg_shape sizes = sizes_of(parameter);
    sizes.sizes[axis + 1] = sym_min(block, size);
    return dg_narrow(dg_flatten(dg_expand(parameter, sizes), axis, axis + 1), axis, 0, size);
}

/* Like aligned_parameter, but with a block_size the parameter has one value per block. */
static dg_tensor *parameter_of(const onnx_call *call, int index)
{
    dg_tensor *x = input(call, 0);
    dg_tensor *parameter = input(call, index);
    if (int_attribute(call, "block_size", 0) == 0)
        return aligned_parameter(parameter, x, int_attribute(call, "axis", 1));
    sym block = sym_const(positive_attribute(call, "block_size"));
    int axis = axis_attribute(call, "axis", 1, rank_of(x));
    dg_shape sizes = sizes_of(x);
    sizes.sizes[axis] = sym_ceil_div(size_of(x, axis), block);
    require_sizes(parameter, sizes, "a value for each block");
    return repeated_in_blocks(parameter, axis, block, size_of(x, axis));
}

dg_tensor *round_and_saturate(dg_tensor *scaled, dg_tensor *zero_point, dg_dtype dtype)
{
    dg_tensor *whole = dg_round(widened(scaled));
    return converted(zero_point ? dg_add(whole, converted(zero_point, whole->dtype)) : whole,
                     dtype);
}

static void quantize(onnx_call *call)
{
    dg_tensor *scale = parameter_of(call, 1);
    dg_tensor *zero_point = optional_input(call, 2) ? parameter_of(call, 2) : NULL;
    dg_dtype dtype =
        dtype_attribute(call, "output_dtype", zero_point ? zero_point->dtype : DG_UINT8);
    if (!dtype_is_integer(dtype))
        refuse(call, "a result of %s", dg_dtype_name(dtype));
    dg_dtype precision = dtype_attribute(call, "precision", compute_dtype(scale->dtype));
    dg_tensor *scaled = dg_div(converted(input(call, 0), precision), converted(scale, precision));
    call->outputs[0] = round_and_saturate(scaled, zero_point, dtype);
}

/* Subtracts the zero point, which may be NULL, in int32. */
static dg_tensor *minus_zero_point(dg_tensor *x, dg_tensor *zero_point, int axis)
{
    if (!dtype_is_integer(x->dtype))
        raise_error(DG_ERROR_DTYPE, "a quantised tensor must hold integers, not %s",
                    dg_dtype_name(x->dtype));
    x = converted(x, DG_INT32);
    return zero_point ? dg_sub(x, converted(aligned_parameter(zero_point, x, axis), DG_INT32)) : x;
}

dg_tensor *decoded(const onnx_call *call, dg_tensor *codes)
{
    float values[UINT8_MAX + 1];
    int count = onnx_narrow_float_values(call->node->narrow_type, values);
    return count ? op_take(frozen_list(DG_FLOAT32, count, values), 0, converted(codes, DG_INT32))
                 : converted(codes, DG_FLOAT32);
}

static void dequantize(onnx_call *call)
{
    dg_tensor *scale = parameter_of(call, 1);
    if (!dtype_is_float(scale->dtype))
        refuse(call, "a scale that is no float of 16 bits or more");
    dg_tensor *zero_point = optional_input(call, 2) ? parameter_of(call, 2) : NULL;
    dg_tensor *x = input(call, 0);
    if (onnx_is_narrow_float(call->node->narrow_type))
        x = zero_point ? dg_sub(decoded(call, x), decoded(call, zero_point)) : decoded(call, x);
    else /* parameter_of has aligned the zero point, so the axis has no effect. */
        x = converted(minus_zero_point(x, zero_point, 0), DG_FLOAT32);
    call->outputs[0] =
        converted(dg_mul(x, widened(scale)), dtype_attribute(call, "output_dtype", scale->dtype));
}

/* The extreme of each vector along the last axis if `by_row`, and else of the whole tensor. That
 * too reduces the last axis first, since its vectors run in parallel and a single reduction would
 * not. */
static dg_tensor *extreme_of(dg_tensor *(*reduce)(dg_tensor *, dg_shape, bool), dg_tensor *x,
                             bool by_row)
{
    if (by_row && rank_of(x) > 1)
        return reduce(x, DG_AXES(-1), true);
    return reduce(rank_of(x) > 1 ? reduce(x, DG_AXES(-1), false) : x, DG_ALL_AXES, false);
}

quantised dynamically_quantised(dg_tensor *x, bool by_row)
{
    dg_tensor *lowest = dg_minimum(extreme_of(op_amin_or_identity, x, by_row), dg_float(0));
    dg_tensor *highest = dg_maximum(extreme_of(op_amax_or_identity, x, by_row), dg_float(0));
    dg_tensor *scale = dg_where(dg_eq(highest, lowest), dg_float(1),
                                dg_div(dg_sub(highest, lowest), dg_float(UINT8_MAX)));
    dg_tensor *zero_point = round_and_saturate(dg_neg(dg_div(lowest, scale)), NULL, DG_UINT8);
    return (quantised){round_and_saturate(dg_div(x, scale), zero_point, DG_UINT8), scale,
                       zero_point};
}

static void dynamic_quantize(onnx_call *call)
{
    quantised x = dynamically_quantised(input(call, 0), call->node->scales_rows);
    call->outputs[0] = x.values;
    call->outputs[1] = x.scale;
    call->outputs[2] = x.zero_point;
}

/* The input indices of the two quantised operands and their zero points. */
typedef struct operand_indices {
    int a;
    int a_zero_point;
    int b;
    int b_zero_point;
} operand_indices;

static const operand_indices integer_op_inputs = {0, 2, 1, 3};
static const operand_indices qlinear_op_inputs = {0, 2, 3, 5};

static dg_tensor *integer_product(const onnx_call *call, const operand_indices *at)
{
    dg_tensor *a = minus_zero_point(input(call, at->a), optional_input(call, at->a_zero_point), -2);
    return dg_matmul(
        a, minus_zero_point(input(call, at->b), optional_input(call, at->b_zero_point), -1));
}

static dg_tensor *integer_convolution(const onnx_call *call, const operand_indices *at)
{
    dg_tensor *x = minus_zero_point(input(call, at->a), optional_input(call, at->a_zero_point), 1);
    dg_tensor *weight =
        minus_zero_point(input(call, at->b), optional_input(call, at->b_zero_point), 0);
    /* Input 8 is QLinearConv's bias. ConvInteger has none. */
    return convolve(call, x, weight, optional_input(call, 8));
}

static void mat_mul_integer(onnx_call *call)
{
    call->outputs[0] = integer_product(call, &integer_op_inputs);
}

static void conv_integer(onnx_call *call)
{
    call->outputs[0] = integer_convolution(call, &integer_op_inputs);
}

/* Rescales the integer sums to the output's quantisation. The operands' scales may vary along
 * `a_axis` and `b_axis` of the sums. */
static dg_tensor *requantised(const onnx_call *call, dg_tensor *sums, int a_axis, int b_axis)
{
    dg_tensor *scale = dg_mul(aligned_parameter(widened(input(call, 1)), sums, a_axis),
                              aligned_parameter(widened(input(call, 4)), sums, b_axis));
    scale = dg_div(scale, aligned_parameter(widened(input(call, 6)), sums, a_axis));
    dg_tensor *zero_point = aligned_parameter(input(call, 7), sums, a_axis);
    return round_and_saturate(dg_mul(converted(sums, DG_FLOAT32), scale), zero_point,
                              zero_point->dtype);
}

static void qlinear_mat_mul(onnx_call *call)
{
    call->outputs[0] = requantised(call, integer_product(call, &qlinear_op_inputs), -2, -1);
}

static void qlinear_conv(onnx_call *call)
{
    call->outputs[0] = requantised(call, integer_convolution(call, &qlinear_op_inputs), 1, 1);
}

dg_tensor *dequantised_matmul(quantised a, quantised b, dg_tensor *bias)
{
    dg_tensor *sums = dg_matmul(minus_zero_point(a.values, a.zero_point, -2),
                                minus_zero_point(b.values, b.zero_point, -1));
    dg_tensor *scale =
        dg_mul(aligned_parameter(a.scale, sums, -2), aligned_parameter(b.scale, sums, -1));
    dg_tensor *y = dg_mul(converted(sums, DG_FLOAT32), widened(scale));
    return converted(bias ? dg_add(y, require_broadcastable(bias, y)) : y, b.scale->dtype);
}

static void dynamic_quantize_mat_mul(onnx_call *call)
{
    quantised b = {input(call, 1), input(call, 2), optional_input(call, 3)};
    call->outputs[0] = dequantised_matmul(
        dynamically_quantised(input(call, 0), call->node->scales_rows), b, optional_input(call, 4));
}

static void mat_mul_integer_to_float(onnx_call *call)
{
    quantised a = {input(call, 0), input(call, 2), optional_input(call, 4)};
    quantised b = {input(call, 1), input(call, 3), optional_input(call, 5)};
    call->outputs[0] = dequantised_matmul(a, b, optional_input(call, 6));
}

const onnx_op onnx_quantised[] = {
    {"QuantizeLinear", quantize, 3,
     .attributes = "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear", dequantize, 3, "axis block_size output_dtype",
     .takes_narrow_weights = true},
    {"com.microsoft::QuantizeLinear", quantize, 3, .attributes = "axis"},
    {"com.microsoft::DequantizeLinear", dequantize, 3, "axis", .takes_narrow_weights = true},
    {"DynamicQuantizeLinear", dynamic_quantize, .max_inputs = 1},
    {"MatMulInteger", mat_mul_integer, .max_inputs = 4},
    {"ConvInteger", conv_integer, 4, .attributes = CONVOLUTION_ATTRIBUTES},
    {"QLinearMatMul", qlinear_mat_mul, .max_inputs = 8},
    {"QLinearConv", qlinear_conv, 9, .attributes = CONVOLUTION_ATTRIBUTES},
    {"com.microsoft::DynamicQuantizeMatMul", dynamic_quantize_mat_mul, .max_inputs = 5},
    {"com.microsoft::MatMulIntegerToFloat", mat_mul_integer_to_float, .max_inputs = 7},
    {0},
};
