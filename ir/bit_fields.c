#include "ir/bit_fields.h"

#include <string.h>

#include "base/dtype.h"
#include "ir/axes.h"
#include "ir/build.h"

/* Multiplying a byte by factor i moves field i to the high bits, and drops the fields above it. */
static const uint8_t *factors_for(int bits)
{
    static const uint8_t factors[][4] = {{64, 16, 4, 1}, {16, 1}};
    return factors[bits == 4];
}

static ir_node *apply_byte_op(ir_op op, ir_node *x, int byte)
{
    return ir_binary(op, x, ir_int(x->graph, DG_UINT8, byte));
}

ir_node *ir_unpack_bits(ir_node *bytes, int bits, bool is_signed)
{
    dg_shape fields = {1, {sym_const(8 / bits)}};
    dg_shape sizes = bytes->shape;
    shape_append(&sizes, fields.sizes[0]);
    ir_node *factors = ir_constant(bytes->graph, DG_UINT8, &fields, factors_for(bits), NULL);
    ir_node *shifted = ir_binary(
        IR_MUL,
        ir_view(bytes, &sizes, &(ir_view_map){{0, 1, -1}, .steps = {sym_const(1), sym_const(1)}}),
        ir_broadcast(factors, &sizes));
    ir_node *field = apply_byte_op(IR_DIV, shifted, 1 << (8 - bits));
    int sign = 1 << (bits - 1);
    return is_signed
               ? ir_cast(apply_byte_op(IR_SUB, apply_byte_op(IR_XOR, field, sign), sign), DG_INT8)
               : field;
}

/* If the node is `x op byte`, with `byte` a broadcast constant, returns x. Otherwise NULL. */
static const ir_node *match_byte_op(const ir_node *node, ir_op op, int byte)
{
    if (!node || node->op != op || node->dtype != DG_UINT8)
        return NULL;
    const ir_node *number = node->operands[1];
    number = number->op == IR_VIEW ? number->operands[0] : number;
    bool is_byte = number->op == IR_CONSTANT && sym_is(shape_numel(&number->shape), 1) &&
                   *(const uint8_t *)number->constant.data == byte;
    return is_byte ? node->operands[0] : NULL;
}

/* Whether a view of rank 3 reads its source at these strides, from offset 0. */
static bool has_strides(const ir_node *view, const int64_t strides[3])
{
    if (view->op != IR_VIEW || view->shape.rank != 3)
        return false;
    const dg_shape *source = &view->operands[0]->shape;
    bool has_them = shape_is_fixed(source);
    for (int axis = 0; axis < source->rank; axis++)
        has_them = has_them && sym_is(view->view->starts[axis], 0);
    for (int axis = 0; has_them && axis < 3; axis++) {
        int from = view->view->axes[axis];
        sym stride = from < 0 ? sym_const(0)
                              : sym_mul(view->view->steps[axis],
                                        shape_product(source, from + 1, source->rank));
        has_them = sym_is(view->shape.sizes[axis], 1) || sym_is(stride, strides[axis]);
    }
    return has_them;
}

static ir_bit_fields match_unpacking(const ir_node *node, int bits)
{
    int sign = 1 << (bits - 1);
    bool is_signed = node->op == IR_CAST && node->dtype == DG_INT8;
    if (is_signed)
        node = match_byte_op(match_byte_op(node->operands[0], IR_SUB, sign), IR_XOR, sign);
    const ir_node *shifted = match_byte_op(node, IR_DIV, 1 << (8 - bits));
    if (!shifted || shifted->op != IR_MUL || shifted->shape.rank != 3 ||
        !shape_is_fixed(&shifted->shape) || !sym_is(shifted->shape.sizes[2], 8 / bits))
        return (ir_bit_fields){0};
    const ir_node *bytes = shifted->operands[0];
    const ir_node *factors = shifted->operands[1];
    if (!has_strides(bytes, (int64_t[]){shifted->shape.sizes[1].value, 1, 0}) ||
        !has_strides(factors, (int64_t[]){0, 0, 1}) || factors->operands[0]->op != IR_CONSTANT ||
        memcmp(factors->operands[0]->constant.data, factors_for(bits), (size_t)(8 / bits)) != 0)
        return (ir_bit_fields){0};
    return (ir_bit_fields){bytes->operands[0], bits, is_signed};
}

ir_bit_fields ir_as_bit_fields(const ir_node *node)
{
    ir_bit_fields nibbles = match_unpacking(node, 4);
    return nibbles.bytes ? nibbles : match_unpacking(node, 2);
}
