/* Recognises quantised operands of a product, however the model writes their zero points and
 * scales, so that the product can multiply in 8 or 16 bits. */
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "codegen/rewrite/rewrite.h"
#include "ir/axes.h"
#include "ir/elements.h"
#include "ir/interpret.h"

/* How far back values are followed. */
#define MAX_STEPS 8

/* pmaddubsw saturates the sum of two products at 32767, which 2 * 255 * 64 stays below. */
#define LARGEST_BYTE_FILTER 64

#define SIGN_BIT 0x80

/* Weights with a zero point take one more vector of products, which needs this many to be small. */
#define MIN_OFFSET_VECTORS 4

static bool only_moves(const ir_node *node)
{
    return node->op == IR_VIEW || node->op == IR_RESHAPE;
}

static bool casts_integers(const ir_node *node)
{
    return node->op == IR_CAST && dtype_is_integer(node->operands[0]->dtype);
}

static bool is_all_zeros(const ir_node *node)
{
    while (only_moves(node) || node->op == IR_CAST)
        node = node->operands[0];
    if (node->op != IR_CONSTANT)
        return false;
    for (int64_t i = 0, count = shape_numel(&node->shape).value; i < count; i++)
        if (element_load_float(node->dtype, element_at(node->dtype, node->constant.data, i)) != 0)
            return false;
    return true;
}

static bool moves_or_pads(const ir_node *node)
{
    return only_moves(node) || (node->op == IR_PAD && is_all_zeros(node->operands[1]));
}

static bool fits(sym_range range, dg_dtype dtype)
{
    return range.min >= dtype_min(dtype) && range.max <= dtype_max(dtype);
}

/* Folding has widened small constants already, so only their values show their range. */
static sym_range range_of_constant(const ir_node *node)
{
    sym_range range = {0, 0};
    for (int64_t i = 0, count = shape_numel(&node->shape).value; i < count; i++) {
        int64_t value =
            element_load_int(node->dtype, element_at(node->dtype, node->constant.data, i));
        range = (sym_range){int_min(range.min, value), int_max(range.max, value)};
    }
    return range;
}

/* A range that contains an integer node's values, and 0. */
static sym_range range_of(const ir_node *node, int steps)
{
    sym_range any = {dtype_min(node->dtype), dtype_max(node->dtype)};
    sym_range range = any;
    if (steps == 0 || dg_dtype_size(node->dtype) == 1)
        return any;
    if (node->op == IR_CONSTANT) {
        range = range_of_constant(node);
    } else if (moves_or_pads(node) || casts_integers(node)) {
        range = range_of(node->operands[0], steps - 1);
    } else if (node->op == IR_SUB) {
        sym_range a = range_of(node->operands[0], steps - 1);
        sym_range b = range_of(node->operands[1], steps - 1);
        if (is_all_zeros(node->operands[1]))
            range = a;
        else if (fits(a, DG_INT16) && fits(b, DG_INT16))
            range = (sym_range){a.min - b.max, a.max - b.min};
    }
    return fits(range, node->dtype) ? range : any;
}

/* Applies the node's view, reshape or pad to an operand of another dtype. A NULL fill means 0. */
static ir_node *moved_like(const ir_node *node, ir_node *operand, ir_node *fill)
{
    if (node->op == IR_VIEW)
        return ir_view(operand, &node->shape, node->view);
    if (node->op == IR_RESHAPE)
        return ir_reshape(operand, &node->shape);
    ir_node draft = *node;
    draft.dtype = operand->dtype;
    return ir_copy(node->graph, &draft,
                   (ir_node *[]){operand, fill ? fill : ir_int(node->graph, draft.dtype, 0)});
}

/* Casts to a narrower dtype that holds the values, as early in the graph as possible. Views and
 * pads stay after the cast, where the kernel looks for them. */
static ir_node *narrowed(ir_node *node, dg_dtype dtype, int steps)
{
    if (steps == 0 || dg_dtype_size(node->dtype) < dg_dtype_size(dtype))
        return ir_cast(node, dtype);
    if (moves_or_pads(node))
        return moved_like(node, narrowed(node->operands[0], dtype, steps - 1), NULL);
    if (dg_dtype_size(node->dtype) == dg_dtype_size(dtype))
        return ir_cast(node, dtype);
    if (casts_integers(node) || (node->op == IR_SUB && is_all_zeros(node->operands[1])))
        return narrowed(node->operands[0], dtype, steps - 1);
    if (node->op == IR_SUB)
        return ir_binary(IR_SUB, narrowed(node->operands[0], dtype, steps - 1),
                         narrowed(node->operands[1], dtype, steps - 1));
    return ir_cast(node, dtype);
}

typedef struct quantised {
    ir_node *values; /* NULL if there are none. */
    ir_node *scale;  /* NULL for integers. Of rank 0 if it is one number. */
} quantised;

static ir_node *as_one_number(ir_node *scale)
{
    ir_node *source = scale->op == IR_VIEW ? scale->operands[0] : scale;
    return sym_is(shape_numel(&source->shape), 1) ? ir_reshape(source, &(shape){0}) : scale;
}

static const ir_node *beneath_moves(const ir_node *node)
{
    while (moves_or_pads(node))
        node = node->operands[0];
    return node;
}

bool is_quantised(const ir_node *node)
{
    if (node->dtype == DG_FLOAT32) {
        node = beneath_moves(node);
        if (node->op != IR_MUL || !casts_integers(node->operands[0]))
            return false;
        node = node->operands[0]->operands[0];
    }
    return node->dtype == DG_INT32 && fits(range_of(node, MAX_STEPS), DG_INT16);
}

/* Moves values as `node` does, and with them their scale or zero point. False if that has several
 * elements and the node is no view. */
static bool move_with_parameter(ir_node *node, ir_node **values, ir_node **parameter)
{
    if (!*values || ((*parameter)->shape.rank > 0 && node->op != IR_VIEW))
        return false;
    *values = moved_like(node, *values, NULL);
    if ((*parameter)->shape.rank > 0)
        *parameter = moved_like(node, *parameter, NULL);
    return true;
}

/* Splits a node for which is_quantised holds. */
static quantised take_apart(ir_node *node)
{
    if (node->dtype == DG_INT32)
        return (quantised){node, NULL};
    if (node->op == IR_MUL)
        return (quantised){node->operands[0]->operands[0], as_one_number(node->operands[1])};
    quantised inner = take_apart(node->operands[0]);
    return move_with_parameter(node, &inner.values, &inner.scale) ? inner : (quantised){0};
}

/* Filters are [groups, taps..., inputs, outputs]. A matrix has only the last two. */
static int64_t group_count(const ir_node *weights)
{
    return weights->shape.rank > 2 ? weights->shape.sizes[0].value : 1;
}

static ir_node *sums_of_products(ir_node *left, ir_node *weights)
{
    if (weights->shape.rank > 2)
        return convolution_direct(left, weights, DG_INT32);
    shape sizes = shape_of(left->shape.rank - 2, left->shape.sizes);
    shape_append(&sizes, weights->shape.sizes[0]);
    shape_append(&sizes, weights->shape.sizes[1]);
    return ir_widening_matmul(left, ir_broadcast(weights, &sizes), DG_INT32);
}

/* The filters' scale as one number or one for each output, or NULL if it varies within a sum. */
static ir_node *scale_of_outputs(ir_node *scale)
{
    int last = scale->shape.rank - 1;
    if (last < 0)
        return scale;
    ENSURE(last < DG_MAX_RANK);
    return group_count(scale) == 1 && node_repeats_along(scale, 0, last)
               ? ir_squeeze(scale, (1U << last) - 1)
               : NULL;
}

static int64_t magnitude(const ir_node *node)
{
    sym_range range = range_of(node, MAX_STEPS);
    return int_max(int_max(-range.min, range.max), 1);
}

/* A float sum does not wrap, so the integer sum that replaces it must not either. */
static bool sums_fit(const ir_node *windows, const ir_node *filters)
{
    int64_t depth =
        shape_span(&filters->shape, 0, filters->shape.rank - 1).value / group_count(filters);
    return depth <= INT32_MAX / magnitude(windows) / magnitude(filters);
}

/* Values that are bytes minus a zero point: one in all, or one for each row of a
 * matrix. */
typedef struct offset_bytes {
    ir_node *bytes; /* NULL if they are not. */
    ir_node *offset;
} offset_bytes;

/* The bytes that the target multiplies: those that are stored, if it can. */
static dg_dtype byte_dtype(const codegen_target *target, dg_dtype stored)
{
    bool stays_unsigned = stored == DG_UINT8 && target->has_byte_dots;
    return target->has_signed_byte_dots && !stays_unsigned ? DG_INT8 : DG_UINT8;
}

static offset_bytes as_offset_bytes(const codegen_target *target, ir_node *node, bool has_rows)
{
    if (moves_or_pads(node)) {
        offset_bytes inner = as_offset_bytes(target, node->operands[0], false);
        if (inner.bytes)
            inner.bytes = moved_like(node, inner.bytes, ir_cast(inner.offset, inner.bytes->dtype));
        return inner;
    }
    ir_node *offset = ir_int(node->graph, DG_INT32, 0);
    if (node->op == IR_SUB) {
        offset = as_one_number(node->operands[1]);
        node = node->operands[0];
    }
    dg_dtype stored = casts_integers(node) ? node->operands[0]->dtype : node->dtype;
    int rank = offset->shape.rank;
    if (dg_dtype_size(stored) > 1 || !fits(range_of(offset, MAX_STEPS), stored) ||
        (rank > 0 && !(has_rows && node_repeats_along(offset, rank - 1, rank))))
        return (offset_bytes){0};
    if (rank > 0)
        offset = ir_slice(offset, rank - 1, sym_const(0), sym_const(1), sym_const(1));
    dg_dtype wanted = byte_dtype(target, stored);
    if (stored == wanted)
        return (offset_bytes){node->operands[0], offset};
    ir_node *shift = ir_int(node->graph, DG_INT32, dtype_min(wanted) - dtype_min(stored));
    return (offset_bytes){ir_cast(ir_binary(IR_ADD, node, shift), wanted),
                          ir_binary(IR_ADD, offset, shift)};
}

static bool has_dot_products(const codegen_target *target)
{
    return target->has_byte_dots || target->has_signed_byte_dots;
}

/* The sum of each output's filter; NULL if an element is too large to multiply bytes. */
static ir_node *filter_sums(const codegen_target *target, const ir_node *filters)
{
    const rt_tensor *source =
        ir_constant_value(filters->op == IR_VIEW ? filters->operands[0] : filters);
    rt_tensor bank =
        filters->op == IR_VIEW ? ir_interpret_node(scratch(), filters, &source, NULL) : *source;
    int last = (int)bank.rank - 1;
    int64_t outputs = bank.sizes[last];
    uint32_t *sums = ARENA_ARRAY(scratch(), uint32_t, group_count(filters) * outputs);
    bool may_saturate = !has_dot_products(target);
    int flip = filters->dtype == DG_INT8 ? SIGN_BIT : 0;
    int64_t index[DG_MAX_RANK] = {0};
    do {
        const uint8_t *row = rt_tensor_element(&bank, index);
        uint32_t *own = sums + (group_count(filters) > 1 ? index[0] * outputs : 0);
        for (int64_t i = 0, step = bank.strides[last]; i < outputs; i++) {
            int value = (row[i * step] ^ flip) + INT8_MIN;
            if (may_saturate && abs(value) > LARGEST_BYTE_FILTER)
                return NULL;
            own[i] += (uint32_t)value;
        }
    } while (rt_next_index(last, bank.sizes, index));
    return ir_constant(filters->graph, DG_INT32,
                       &(shape){1, {sym_const(group_count(filters) * outputs)}}, sums, NULL);
}

/* Multiplies the raw bytes, and subtracts the zero point's contribution from the sums. Or NULL.
 * Unsigned filters stand for their values less 128. */
static ir_node *product_of_bytes(const codegen_target *target, ir_node *windows, ir_node *filters)
{
    offset_bytes a = as_offset_bytes(target, windows, filters->shape.rank == 2);
    ir_node *totals = a.bytes ? filter_sums(target, filters) : NULL;
    if (!totals)
        return NULL;
    if (filters->dtype == DG_UINT8)
        filters = ir_cast(ir_binary(IR_XOR, filters, ir_int(filters->graph, DG_UINT8, SIGN_BIT)),
                          DG_INT8);
    ir_node *sums = sums_of_products(a.bytes, filters);
    ir_node *excess = ir_binary(IR_MUL, ir_broadcast(totals, &sums->shape), a.offset);
    return ir_binary(IR_SUB, sums, excess);
}

/* A lane sums a group's inputs, or a depthwise filter's taps. Two or fewer fit a pair of int16, if
 * the target multiplies those. Pairs also load a part of a word sooner. */
static bool gains_from_bytes(const codegen_target *target, const ir_node *filters)
{
    const shape *bank = &filters->shape;
    bool is_depthwise =
        group_count(filters) > 1 && sym_is(shape_span(bank, bank->rank - 2, bank->rank), 1);
    sym terms = is_depthwise ? shape_span(bank, 1, bank->rank) : bank->sizes[bank->rank - 2];
    bool fills_words = !is_depthwise || group_count(filters) % 4 == 0;
    return (terms.value > 2 && fills_words) || target->products_per_lane < 2;
}

/* The stored bytes of filters, and the zero point that is subtracted from them. */
static offset_bytes as_offset_filters(ir_node *node)
{
    if (only_moves(node)) {
        offset_bytes inner = as_offset_filters(node->operands[0]);
        return move_with_parameter(node, &inner.bytes, &inner.offset) ? inner : (offset_bytes){0};
    }
    if (node->op != IR_SUB || !casts_integers(node->operands[0]) ||
        dg_dtype_size(node->operands[0]->operands[0]->dtype) > 1)
        return (offset_bytes){0};
    return (offset_bytes){node->operands[0]->operands[0], as_one_number(node->operands[1])};
}

/* For weights whose zero point takes them beyond a byte: multiplies their bytes, and subtracts the
 * zero point times each window's sum. Or NULL. */
static ir_node *product_of_offset_filters(const codegen_target *target, ir_node *windows,
                                          ir_node *filters)
{
    offset_bytes b = as_offset_filters(filters);
    ir_node *offset = b.bytes ? scale_of_outputs(b.offset) : NULL;
    if (!offset)
        return NULL;
    offset = ir_binary(IR_SUB, offset,
                       ir_int(offset->graph, DG_INT32, dtype_min(b.bytes->dtype) - INT8_MIN));
    if (is_all_zeros(offset))
        return product_of_bytes(target, windows, b.bytes);
    shape column = filters->shape;
    sym *outputs = &column.sizes[column.rank - 1];
    bool is_wide = outputs->value >= (int64_t)MIN_OFFSET_VECTORS * target_lanes(target);
    ir_node *sums =
        is_wide && group_count(filters) == 1 ? product_of_bytes(target, windows, b.bytes) : NULL;
    if (!sums)
        return NULL;
    *outputs = sym_const(1);
    size_t count = (size_t)shape_numel(&column).value;
    ir_node *ones = ir_constant(offset->graph, DG_INT8, &column,
                                memset(ARENA_ARRAY(scratch(), int8_t, count), 1, count), NULL);
    ir_node *totals = ir_broadcast(product_of_bytes(target, windows, ones), &sums->shape);
    return ir_binary(IR_SUB, sums, ir_binary(IR_MUL, totals, ir_broadcast(offset, &sums->shape)));
}

static ir_node *exact_sums(const codegen_target *target, ir_node *windows, ir_node *filters)
{
    bool is_int8 = fits(range_of(filters, MAX_STEPS), DG_INT8);
    bool suits_bytes = target_multiplies_bytes(target) && gains_from_bytes(target, filters);
    ir_node *sums = NULL;
    if (suits_bytes && is_int8)
        sums = product_of_bytes(target, windows, narrowed(filters, DG_INT8, MAX_STEPS));
    else if (suits_bytes && has_dot_products(target))
        sums = product_of_offset_filters(target, windows, filters);
    return sums ? sums
                : sums_of_products(narrowed(windows, DG_INT16, MAX_STEPS),
                                   narrowed(filters, is_int8 ? DG_INT8 : DG_INT16, MAX_STEPS));
}

ir_node *product_of_integers(const codegen_target *target, ir_node *left, ir_node *weights)
{
    if (weights->origin != IR_FROM_CONSTANTS || !is_quantised(left) || !is_quantised(weights))
        return NULL;
    quantised a = take_apart(left);
    quantised b = take_apart(weights);
    if (!a.values || !b.values || !is_quantised(a.values) || !is_quantised(b.values))
        return NULL;
    ir_node *by_output = b.scale ? scale_of_outputs(b.scale) : NULL;
    if (a.scale && (a.scale->shape.rank > 0 || !by_output || !sums_fit(a.values, b.values)))
        return NULL;
    ir_node *sums = exact_sums(target, a.values, b.values);
    if (!a.scale)
        return sums;
    ir_node *scaled = ir_binary(IR_MUL, ir_cast(sums, DG_FLOAT32), a.scale);
    return ir_binary(IR_MUL, scaled, ir_broadcast(by_output, &sums->shape));
}
