/* Ops on weights of a few bits that are packed into bytes, with a scale for each block. */
#include "frontend/onnx/ops/quantised.h"

/* The `accuracy_level` that lets activations be rounded to int8. */
#define INT8_ACCURACY 4

/* Unpacks the first `count` numbers of each row of bytes to floats, low bits first. */
static dg_tensor *unpacked(dg_tensor *bytes, sym rows, int64_t bits, sym count)
{
    sym width = sym_ceil_div(count, sym_const(8 / bits));
    dg_tensor *numbers = dg_reshape(bytes, DG_SHAPE(rows, width));
    if (bits < 8)
        numbers = op_unpack_bits(numbers, (int)bits, false);
    return converted(dg_narrow(numbers, 1, 0, count), DG_FLOAT32);
}

static int64_t bits_of(const onnx_call *call)
{
    int64_t bits = int_attribute(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        refuse(call, "bits other than 2, 4 and 8");
    return bits;
}

/* Expands a parameter of sizes [N, blocks, 1] to one value per column, taken from the block that
 * g_idx names. */
static dg_tensor *regrouped(const onnx_call *call, dg_tensor *parameter, sym columns)
{
    integer_input(call, 4);
    dg_tensor *groups = dg_narrow(input_of_rank(call, 4, 1, 1), 0, 0, columns);
    return rank_of(parameter) ? dg_index_select(dg_select(parameter, 2, 0), 1, groups) : parameter;
}

/* The weight is [N, K] in numbers of a few bits, with a scale for each block of a row. */
static void mat_mul_n_bits(onnx_call *call)
{
    int64_t bits = bits_of(call);
    sym rows = sym_const(positive_attribute(call, "N"));
    sym columns = sym_const(positive_attribute(call, "K"));
    sym block = sym_const(positive_attribute(call, "block_size"));
    sym blocks = sym_ceil_div(columns, block);
    dg_shape per_block = DG_SHAPE(rows, blocks, 1);
    dg_tensor *zero_point = optional_input(call, 3);
    if (zero_point && zero_point->dtype == DG_UINT8)
        zero_point = unpacked(zero_point, rows, bits, blocks);
    zero_point = zero_point ? dg_reshape(zero_point, per_block) : dg_float(1 << (bits - 1));
    dg_tensor *weight = dg_reshape(unpacked(input(call, 1), rows, bits, sym_mul(blocks, block)),
                                   DG_SHAPE(rows, blocks, block));
    dg_tensor *scale = dg_reshape(input(call, 2), per_block);
    if (optional_input(call, 4)) {
        weight = dg_narrow(dg_flatten(weight, 1, 2), 1, 0, columns);
        zero_point = regrouped(call, zero_point, columns);
        scale = regrouped(call, scale, columns);
    }
    weight = dg_narrow(dg_flatten(dg_mul(dg_sub(weight, zero_point), scale), 1, -1), 1, 0, columns);
    call->outputs[0] = int_attribute(call, "accuracy_level", 0) == INT8_ACCURACY
                           ? op_quantizable_linear(input(call, 0), weight, optional_input(call, 5))
                           : dg_linear(input(call, 0), weight, optional_input(call, 5));
}

/* Unpacks the first `count` numbers of `bits` bits along the last axis. */
static dg_tensor *unpacked_rows(dg_tensor *bytes, int64_t bits, sym count)
{
    dg_shape front = sizes_between(bytes, 0, rank_of(bytes) - 1);
    return dg_reshape(unpacked(bytes, shape_numel(&front), bits, count),
                      shape_join(front, DG_SHAPE(count)));
}

/* The parameters of one GatherBlockQuantized. */
typedef struct block_gather {
    int axis;
    dg_tensor *index; /* Within the axis, and not negative. */
    int block_axis;
    sym block;           /* Elements per block, along `block_axis`. */
    dg_shape sizes;      /* The table's, once it is unpacked. */
    int64_t packed_bits; /* Bits per element of a uint8 table; 0 for a table of a narrow type. */
} block_gather;

/* Expands a value for each block to one for each gathered element. */
static dg_tensor *spread_over_blocks(const block_gather *gather, dg_tensor *gathered)
{
    if (gather->block_axis == gather->axis)
        return gathered;
    int later_axes = gather->block_axis > gather->axis ? rank_of(gather->index) - 1 : 0;
    return repeated_in_blocks(gathered, gather->block_axis + later_axes, gather->block,
                              gather->sizes.sizes[gather->block_axis]);
}

static dg_tensor *gather_parameter(const block_gather *gather, dg_tensor *parameter)
{
    return op_take(parameter, gather->axis,
                   gather->block_axis == gather->axis
                       ? dg_floor_divide(gather->index, dg_integer(gather->block))
                       : gather->index);
}

static dg_tensor *gather_zero_points(const onnx_call *call, const block_gather *gather,
                                     dg_shape per_block)
{
    int64_t bits = gather->packed_bits;
    if (!optional_input(call, 3))
        return dg_float(bits ? 1 << (bits - 1) : 0);
    if (onnx_is_narrow_float(call->node->narrow_type))
        malformed(call, "has zero points for a table of floats");
    sym blocks = per_block.sizes[gather->block_axis];
    if (bits) /* Each row of zero points starts a new byte. */
        per_block.sizes[gather->block_axis] = sym_ceil_div(blocks, sym_const(8 / bits));
    require_sizes(input(call, 3), per_block, "the zero points");
    dg_tensor *gathered = gather_parameter(gather, input(call, 3));
    return spread_over_blocks(gather, bits ? unpacked_rows(gathered, bits, blocks) : gathered);
}

static block_gather block_gather_of(const onnx_call *call, const dg_tensor *table)
{
    int last = rank_of(table) - 1;
    block_gather gather = {.axis = axis_attribute(call, "gather_axis", 0, last + 1),
                           .block_axis = axis_attribute(call, "quantize_axis", 1, last + 1),
                           .sizes = sizes_of(table)};
    if (!call->node->narrow_type) {
        if (table->dtype != DG_UINT8)
            refuse(call, "a table of %s", dg_dtype_name(table->dtype));
        if (gather.axis == last || gather.block_axis != last)
            malformed(call, "must have the blocks of a uint8 table along its last axis, and gather "
                            "along another");
        gather.packed_bits = bits_of(call);
        gather.sizes.sizes[last] = sym_scale(size_of(table, last), 8 / gather.packed_bits);
    }
    gather.block = int_attribute(call, "block_size", 128) == 0
                       ? sym_max(gather.sizes.sizes[gather.block_axis], sym_const(1))
                       : sym_const(positive_attribute_or(call, "block_size", 128));
    return gather;
}

/* Gathers before dequantising, so that only the gathered elements are converted. The op defines an
 * out-of-range index to give zeros. */
static void gather_block_quantized(onnx_call *call)
{
    dg_tensor *table = input_of_rank(call, 0, 1, DG_MAX_RANK);
    block_gather gather = block_gather_of(call, table);
    dg_tensor *scales = input_of_rank(call, 2, rank_of(table), rank_of(table));
    if (!dtype_is_float(scales->dtype))
        refuse(call, "scales that are no floats of 16 bits or more");
    dg_shape per_block = gather.sizes;
    per_block.sizes[gather.block_axis] =
        sym_ceil_div(per_block.sizes[gather.block_axis], gather.block);
    if (onnx_is_narrow_float(call->node->narrow_type))
        scales = dg_expand(scales, per_block);
    require_sizes(scales, per_block, "the scales");

    dg_tensor *count = dg_integer(size_of(table, gather.axis));
    dg_tensor *index = converted(integer_input(call, 1), DG_INT64);
    index = dg_where(dg_lt(index, dg_integer(0)), dg_add(index, count), index);
    gather.index = dg_clamp(index, dg_integer(0), dg_sub(count, dg_integer(1)));
    dg_tensor *values = op_take(table, gather.axis, gather.index);
    values = gather.packed_bits
                 ? unpacked_rows(values, gather.packed_bits, gather.sizes.sizes[gather.block_axis])
                 : decoded(call, values);
    values = dg_mul(dg_sub(values, gather_zero_points(call, &gather, per_block)),
                    spread_over_blocks(&gather, gather_parameter(&gather, scales)));
    dg_tensor *is_inside =
        aligned_to_axis(dg_eq(index, gather.index), gather.axis, rank_of(values));
    call->outputs[0] = converted(dg_where(is_inside, values, dg_float(0)), scales->dtype);
}

const onnx_op onnx_packed[] = {
    {"com.microsoft::MatMulNBits", mat_mul_n_bits, 6, "K N accuracy_level bits block_size",
     .widens = true},
    {"com.microsoft::GatherBlockQuantized", gather_block_quantized, 4,
     "bits block_size gather_axis quantize_axis", .takes_narrow_weights = true},
    {0},
};
