/* Ops on weights of a few bits that are packed into bytes, with a scale for each block. */
#include "frontend/onnx/translate.h"

/* As floats, the first `count` numbers in each row of bytes, of which the low bits come first. */
static dg_tensor *unpacked(dg_tensor *bytes, sym rows, int64_t bits, sym count)
{
    dg_tensor *shifts = dg_pow(dg_integer(2), dg_arange(0, 8, bits));
    dg_tensor *wide = converted(dg_reshape(bytes, DG_SHAPE(rows, -1, 1)), DG_INT32);
    dg_tensor *parts = dg_bitwise_and(dg_trunc_divide(wide, converted(shifts, DG_INT32)),
                                      dg_integer((1 << bits) - 1));
    return converted(dg_narrow(dg_flatten(parts, 1, 2), 1, 0, count), DG_FLOAT32);
}

/* The weight is [N, K] in numbers of a few bits, with a scale for each block of a row. */
static void mat_mul_n_bits(onnx_call *call)
{
    int64_t bits = int_attribute(call, "bits", 4);
    if ((bits != 2 && bits != 4 && bits != 8) || optional_input(call, 4))
        refuse(call, "g_idx, or bits other than 2, 4 and 8");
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
    weight = dg_mul(dg_sub(weight, zero_point), dg_reshape(input(call, 2), per_block));
    call->outputs[0] = dg_linear(input(call, 0), dg_narrow(dg_flatten(weight, 1, 2), 1, 0, columns),
                                 optional_input(call, 5));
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
    sym block = sym_const(positive_attribute_or(call, "block_size", 128));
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

const onnx_op onnx_packed[] = {
    {"com.microsoft::MatMulNBits", mat_mul_n_bits, 6, "K N accuracy_level bits block_size",
     .widens = true},
    {"com.microsoft::GatherBlockQuantized", gather_blocks, 4,
     "bits block_size gather_axis quantize_axis", .takes_small_integers = true},
    {0},
};
