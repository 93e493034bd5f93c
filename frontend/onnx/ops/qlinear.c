/* The ops that ONNX Runtime's quantisers write. Most are a float op between two conversions. */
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

/* By the scale at that input, and the zero point after it. */
static dg_tensor *quantised_by(const onnx_call *call, int scale, dg_tensor *y, dg_dtype dtype)
{
    dg_tensor *zero_point = optional_input(call, scale + 1);
    return rounded_to(dg_div(y, as_scalar(input(call, scale))),
                      zero_point ? as_scalar(zero_point) : NULL,
                      zero_point ? zero_point->dtype : dtype);
}

/* The float op has the node's name without its prefix, and the node's attributes. */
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

/* The addend is an int32 on the scale of the product. Without a scale for it, the result is float.
 */
static void gemm(onnx_call *call)
{
    quantised a = quantised_input(call, 0);
    quantised b = quantised_input(call, 3);
    a.values = dg_transpose(input_of_rank(call, 0, 2, 2), 0, flag_attribute(call, "transA", false));
    b.values = dg_transpose(input_of_rank(call, 3, 2, 2), 0, flag_attribute(call, "transB", false));
    dg_tensor *addend = optional_input(call, 6);
    if (addend)
        addend = dg_mul(converted(addend, DG_FLOAT32), dg_mul(a.scale, b.scale));
    dg_tensor *y = times(float_product(a, b, addend), float_attribute(call, "alpha", 1));
    call->outputs[0] = optional_input(call, 7) ? quantised_by(call, 7, y, a.values->dtype) : y;
}

/* Along the last axis, the first `count` numbers of that many bits. */
static dg_tensor *unpacked_rows(dg_tensor *bytes, int64_t bits, sym count)
{
    dg_shape front = sizes_between(bytes, 0, rank_of(bytes) - 1);
    return dg_reshape(unpacked(bytes, list_product(front), bits, count),
                      list_join(front, DG_SHAPE(count)));
}

/* Rows are picked first, so that only they are converted. */
static void gather_blocks(onnx_call *call)
{
    dg_tensor *table = input_of_rank(call, 0, 2, DG_MAX_RANK);
    int last = rank_of(table) - 1;
    int axis = axis_attribute(call, "gather_axis", 0, last + 1);
    int64_t bits = int_attribute(call, "bits", 4);
    if (axis == last || axis_attribute(call, "quantize_axis", 1, last + 1) != last ||
        (bits != 4 && bits != 8))
        refuse(call, "blocks along the gathered axis or another but the last, or other bits");
    sym block = sym_const(
        onnx_find_attribute(call, "block_size") ? positive_attribute(call, "block_size") : 128);
    bool holds_bytes = !call->node->reads_small_integers;
    sym width = sym_scale(size_of(table, last), holds_bytes ? 8 / bits : 1);
    sym blocks = sym_ceil_div(width, block);
    require_sizes(input(call, 2), list_join(sizes_between(table, 0, last), DG_SHAPE(blocks)),
                  "the scales");

    dg_tensor *index = input(call, 1);
    dg_tensor *values = op_take(table, axis, index);
    values = holds_bytes ? unpacked_rows(values, bits, width) : converted(values, DG_FLOAT32);
    dg_tensor *block_of = dg_floor_divide(dg_arange(0, width, 1), dg_integer(block));
    dg_tensor *zero_point = dg_float(holds_bytes ? 1 << (bits - 1) : 0);
    if (optional_input(call, 3)) {
        /* The op's shapes pad each row of them, and ONNX Runtime reads them as if none did. */
        if (holds_bytes && bits == 4 &&
            !sym_prove(sym_eq(sym_mod(blocks, sym_const(2)), sym_const(0))))
            refuse(call, "packed zero points for an odd number of blocks");
        zero_point = op_take(input_of_rank(call, 3, last + 1, last + 1), axis, index);
        zero_point = dg_index_select(
            holds_bytes ? unpacked_rows(zero_point, bits, blocks) : zero_point, -1, block_of);
    }
    dg_tensor *scale = dg_index_select(op_take(input(call, 2), axis, index), -1, block_of);
    call->outputs[0] = converted(dg_mul(dg_sub(values, zero_point), scale), scale->dtype);
}

const onnx_op onnx_qlinear[] = {
    {"com.microsoft::QLinearAdd", binary, .most_inputs = 8},
    {"com.microsoft::QLinearMul", binary, .most_inputs = 8},
    {"com.microsoft::QLinearSigmoid", unary, .most_inputs = 5},
    {"com.microsoft::QLinearLeakyRelu", unary, 5, .attributes = "alpha"},
    {"com.microsoft::QLinearSoftmax", unary, 5, .attributes = "axis opset"},
    {"com.microsoft::QLinearGlobalAveragePool", unary, 5, .attributes = "channels_last"},
    {"com.microsoft::QLinearAveragePool", unary, 5,
     .attributes = POOL_ATTRIBUTES " channels_last count_include_pad"},
    {"com.microsoft::QLinearWhere", choose, .most_inputs = 9},
    {"com.microsoft::QLinearConcat", concat, ANY_NUMBER, .attributes = "axis"},
    {"com.microsoft::QGemm", gemm, 9, .attributes = "alpha transA transB"},
    {"com.microsoft::GatherBlockQuantized", gather_blocks, 4,
     "bits block_size gather_axis quantize_axis", .takes_small_integers = true},
    {0},
};
