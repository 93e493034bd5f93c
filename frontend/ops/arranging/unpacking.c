/* Unpacks sub-byte integers, in a pattern that lets the code generator keep them packed. */
#include "frontend/ops/family.h"
#include "ir/bit_fields.h"

enum {
    BYTES,
    FIELD_BITS,
    IS_SIGNED
};

static void check_unpack(op_call *call)
{
    expect_rank(call, BYTES, 2);
    if (op_dtype(call, BYTES) != DG_UINT8)
        raise_error(DG_ERROR_DTYPE, "packed integers must lie in uint8, not %s",
                    dg_dtype_name(op_dtype(call, BYTES)));
}

static void meta_unpack(const op_call *call, op_meta *results)
{
    const dg_shape *sizes = op_sizes(call, BYTES);
    results[0] =
        (op_meta){op_int(call, IS_SIGNED) ? DG_INT8 : DG_UINT8,
                  with_size(sizes, 1, sym_scale(sizes->sizes[1], 8 / op_int(call, FIELD_BITS)))};
}

static void decompose_unpack(const op_call *call, ir_node **results)
{
    ir_node *fields =
        ir_unpack_bits(op_value(call, BYTES), op_int(call, FIELD_BITS), op_int(call, IS_SIGNED));
    const sym *sizes = fields->shape.sizes;
    results[0] = ir_reshape(fields, &(dg_shape){2, {sizes[0], sym_mul(sizes[1], sizes[2])}});
}

static const op_def unpack_op = {
    .name = "dimguard::unpack_bits",
    .signature = "(Tensor bytes, int bits, bool is_signed) -> Tensor",
    .check = check_unpack,
    .meta = meta_unpack,
    .decompose = decompose_unpack,
    .is_constant = true,
};

dg_tensor *op_unpack_bits(dg_tensor *bytes, int bits, bool is_signed)
{
    ENSURE(bits == 2 || bits == 4);
    return op_apply(op_internal_caller, &unpack_op,
                    OP_ARGS(arg_tensor(bytes), arg_int(bits), arg_int(is_signed)));
}
