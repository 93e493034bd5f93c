/* Reads a constant's elements from the packed weights that contain it; see
 * fusion/tied_weights.c. */
#include "codegen/formats/formats.h"
#include "codegen/loop/primitive.h"
#include "codegen/lower/lower.h"

loop_value *lower_tied_weight(lowering *lower, const fused_node *constant, const position *pos)
{
    loop_function *fn = lower->fn;
    void **known = map_at_pointer(lower->arena, &lower->tied_weights, constant->tied_product);
    if (!*known)
        *known = weights_in_format(lower->target, constant->tied_product);
    const packed_weights *weights = *known;
    const block_quantization *blocks = &weights->from.blocks;
    tied_part tied = fused_tied_part(constant->tied_product, constant->ir);

    sym flat = position_flatten(pos, &constant->shape, 0, constant->shape.rank);
    sym row = sym_const(tied.is_transposed ? weights->layout.outputs : tied.column_length);
    sym column = sym_simplify((tied.is_transposed ? sym_mod : sym_div)(flat, row));
    sym depth = sym_simplify((tied.is_transposed ? sym_div : sym_mod)(flat, row));

    bool is_code = blocks->bits && tied.part == PART_CODES;
    dg_dtype stored = tied.part == PART_SCALES ? blocks->scale_dtype : weights->from.source->dtype;
    int64_t size = (int64_t)dg_dtype_size(stored);
    sym run = sym_const(is_code ? sizeof(uint32_t) : 1);
    sym width = sym_const(weights->layout.width);
    sym runs = sym_add(sym_mul(sym_div(depth, run), width), sym_mod(column, width));
    sym offset = sym_add(sym_scale(sym_div(column, width), panel_bytes(weights) / size),
                         sym_add(sym_mul(runs, run), sym_mod(depth, run)));
    if (blocks->bits)
        offset = sym_offset(offset, block_layout_of(weights).starts[tied.part] / size);
    loop_value *value =
        lower_load(lower, lower_argument(lower, ARGUMENT_WEIGHTS, weights), stored, offset);
    if (is_code && blocks->offset)
        value = loop_with_int(fn, LOOP_XOR, value,
                              blocks->offset * (UINT8_MAX / ((1 << blocks->bits) - 1)));
    return primitive_cast(fn, value, constant->dtype);
}
