/* Recognises block quantisation (codes, scales and zero points) in a matmul's constant operand,
 * however the model writes the dequantisation, so that the weights can stay quantised. */
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "base/memory.h"
#include "codegen/fusion/position.h"
#include "ir/bit_fields.h"
#include "ir/facts/facts.h"

#define LARGEST_BLOCK (1 << 20)
/* How much of the scales is tested at a time for fitting bfloat16. */
#define SCANNED_BYTES 1024

/* A node's element, at a position expressed in the matrix's indices. */
typedef struct element {
    const fused_node *node; /* NULL if it could not be followed. */
    position pos;
    int divisions;
    bool may_have_rounded; /* A cast on the way is exact for bytes, but not for every value. */
} element;

typedef struct matrix {
    sym depth_index;
    sym column_index;
    int64_t depth;
} matrix;

static element operand_of(element of, int operand)
{
    of.node = of.node->operands[operand];
    return of;
}

static element beneath_views(element at)
{
    while (at.node && fused_is_view(at.node)) {
        at.divisions += fused_divides_indices(at.node);
        if (at.divisions > MAX_DIVIDING_RESHAPES)
            return (element){0};
        at.pos = position_in_source(at.node, &at.pos);
        at = operand_of(at, 0);
    }
    return at;
}

/* Whether the dtype holds every int8 and uint8 exactly. */
static bool holds_bytes(dg_dtype dtype)
{
    return dtype_is_float(dtype) || (dtype_is_signed(dtype) && dg_dtype_size(dtype) > 1);
}

static element beneath_casts(element at)
{
    for (at = beneath_views(at);
         at.node && at.node->op == IR_CAST && holds_bytes(at.node->dtype);) {
        at.may_have_rounded |= !fused_widens(at.node);
        at = beneath_views(operand_of(at, 0));
    }
    return at;
}

static bool is_op(element at, ir_op op)
{
    return at.node && at.node->op == op;
}

static sym flat_offset(element at)
{
    return position_flatten(&at.pos, &at.node->shape, 0, at.node->shape.rank);
}

static bool take_step(sym *offset, sym index, int64_t *step)
{
    sym coefficient = sym_const(0);
    bool is_linear = position_take_step(offset, index, &coefficient);
    *step = coefficient.value;
    return is_linear && sym_is_const(coefficient);
}

/* Fills in `numbers`, if the flat `index` is linear in `depth` and `column`. */
static bool find_numbers(element at, sym index, sym depth, sym column, stored_numbers *numbers)
{
    ir_bit_fields fields = ir_as_bit_fields(at.node->ir);
    bool is_packed = fields.bytes && fields.bytes->op == IR_CONSTANT;
    *numbers = (stored_numbers){is_packed ? fields.bytes : at.node->ir,
                                .field_bits = is_packed ? fields.bits : 0,
                                .is_signed = is_packed && fields.is_signed};
    index = sym_simplify(index);
    bool is_linear = take_step(&index, depth, &numbers->depth_step) &&
                     take_step(&index, column, &numbers->column_step);
    numbers->start = index.value;
    return is_linear && sym_is_const(index);
}

/* Locates the codes, and sets how many bits they need. False if they are not integers of at most 8
 * bits. */
static bool find_codes(element at, const matrix *axes, fused_weights *weights)
{
    stored_numbers *codes = &weights->parts[PART_CODES];
    if (!at.node || !dtype_is_integer(at.node->dtype) ||
        !find_numbers(at, flat_offset(at), axes->depth_index, axes->column_index, codes))
        return false;
    sym_range range = {dtype_min(at.node->dtype), dtype_max(at.node->dtype)};
    if (codes->field_bits) {
        int64_t min = -((int64_t)codes->is_signed << (codes->field_bits - 1));
        range = (sym_range){min, min + (1 << codes->field_bits) - 1};
    } else if (codes->source->op != IR_CONSTANT) {
        sym_range known = interval_range(ir_bounds(codes->source));
        range = (sym_range){int_max(range.min, known.min), int_min(range.max, known.max)};
    }
    for (int bits = 2; bits <= 8; bits *= 2) {
        int offset = range.min < 0 ? 1 << (bits - 1) : 0;
        if (range.min >= -offset && range.max < (1 << bits) - offset) {
            weights->source = codes->source;
            weights->blocks.bits = bits;
            weights->blocks.offset = weights->blocks.zero = offset;
            return true;
        }
    }
    return false;
}

static sym at_depth(sym offset, const matrix *axes, sym depth)
{
    const sym_symbol *index = sym_as_symbol(axes->depth_index);
    return sym_simplify(index ? sym_substitute(offset, index, depth) : offset);
}

/* Guesses the block size: the first sampled depth at which the element changes. */
static int64_t guess_block(element at, const matrix *axes)
{
    sym index = flat_offset(at);
    sym first = at_depth(index, axes, sym_const(0));
    for (int64_t size = MIN_BLOCK_SIZE; size < axes->depth && !sym_same(index, first);
         size += MIN_BLOCK_SIZE)
        if (!sym_same(first, at_depth(index, axes, sym_const(size))))
            return size;
    return (axes->depth + DEFAULT_BLOCK_SIZE - 1) / DEFAULT_BLOCK_SIZE * DEFAULT_BLOCK_SIZE;
}

/* Succeeds if the element is a constant's, and the same throughout each block. */
static bool find_by_block(element at, const matrix *axes, int64_t size, stored_numbers *numbers)
{
    sym_env *env = at.node->ir->graph->env;
    sym block = position_new_index(env, "block", sym_const((axes->depth + size - 1) / size));
    sym within = position_new_index(env, "within", sym_const(int_min(size, axes->depth)));
    sym index = at_depth(flat_offset(at), axes, sym_add(sym_scale(block, size), within));
    return find_numbers(at, index, block, axes->column_index, numbers) &&
           numbers->source->op == IR_CONSTANT;
}

/* The OR of all the 32-bit words. */
static uint32_t bits_in_any(const unsigned char *words, int64_t bytes)
{
    uint32_t copy[SCANNED_BYTES / sizeof(uint32_t)] = {
        0}; /* A fixed size lets the loop vectorise. */
    memcpy(copy, words, (size_t)bytes);
    uint32_t any = 0;
    for (int i = 0; i < COUNT_OF(copy); i++)
        any |= copy[i];
    return any;
}

/* bfloat16 is the upper half of float32, so scales that came from such weights often fit it. */
static dg_dtype narrowest_for_scales(const ir_node *scales)
{
    if (scales->dtype != DG_FLOAT32)
        return scales->dtype;
    const unsigned char *data = scales->constant.data;
    size_t bytes = (size_t)shape_numel(&scales->shape).value * sizeof(float);
    uint32_t any = 0;
    for (size_t start = 0; start < bytes && (uint16_t)any == 0; start += SCANNED_BYTES)
        any = bits_in_any(data + start, int_min(SCANNED_BYTES, (int64_t)(bytes - start)));
    rt_buffer_page_out(scales->constant.buffer, data, bytes);
    return (uint16_t)any == 0 ? DG_BFLOAT16 : DG_FLOAT32;
}

/* Whether every zero point fits a byte once the offset is added. */
static bool are_bytes(const stored_numbers *zeros, int offset)
{
    if (zeros->field_bits && !zeros->is_signed)
        return true;
    int64_t count =
        shape_numel(&zeros->source->shape).value * (zeros->field_bits ? 8 / zeros->field_bits : 1);
    for (int64_t i = 0; i < count; i++) {
        double zero = stored_number_at(zeros, zeros->source->constant.data, i) + offset;
        if (!(zero >= 0 && zero <= UINT8_MAX && zero == floor(zero)))
            return false;
    }
    return true;
}

static bool find_zeros(element difference, element at, const matrix *axes, fused_weights *weights)
{
    block_quantization *quantization = &weights->blocks;
    stored_numbers *zeros = &weights->parts[PART_ZEROS];
    if (!find_by_block(at, axes, quantization->size, zeros))
        return false;
    bool is_byte = are_bytes(zeros, quantization->offset);
    if (is_byte && zeros->depth_step == 0 && zeros->column_step == 0) {
        quantization->zero +=
            (int)stored_number_at(zeros, zeros->source->constant.data, zeros->start);
        *zeros = (stored_numbers){0};
        return true;
    }
    quantization->zero = 0;
    quantization->has_zeros = true;
    quantization->zero_dtype = is_byte ? DG_UINT8 : DG_FLOAT32;
    /* Adding an offset to a fraction would round it. */
    return is_byte || (difference.node->dtype == DG_FLOAT32 && quantization->offset == 0 &&
                       !difference.may_have_rounded && !at.may_have_rounded);
}

static bool match_factors(element centred, element scale, const matrix *axes,
                          fused_weights *weights)
{
    if (!is_op(scale, IR_CONSTANT) || !dtype_is_float(scale.node->dtype) || scale.may_have_rounded)
        return false;
    bool has_zeros = is_op(centred, IR_SUB) && holds_bytes(centred.node->dtype);
    element codes = has_zeros ? beneath_casts(operand_of(centred, 0)) : centred;
    element zeros = has_zeros ? beneath_casts(operand_of(centred, 1)) : scale;
    if (!zeros.node || !find_codes(codes, axes, weights))
        return false;
    int64_t size = int_min(guess_block(scale, axes), guess_block(zeros, axes));
    weights->blocks.size = (int)size;
    if (size > LARGEST_BLOCK || !find_by_block(scale, axes, size, &weights->parts[PART_SCALES]) ||
        (has_zeros && !find_zeros(centred, zeros, axes, weights)))
        return false;
    weights->blocks.scale_dtype = narrowest_for_scales(scale.node->ir);
    return true;
}

bool fusion_match_blocks(const fused_node *node, const position *pos, sym depth, sym column,
                         const fused_node *product, fused_weights *weights)
{
    const dg_shape *right = &product->operands[1]->shape;
    matrix axes = {depth, column, right->sizes[right->rank - 2].value};
    dg_dtype precision = DG_FLOAT32;
    element at = beneath_views((element){node, .pos = *pos});
    if (at.node && fused_widens(at.node)) {
        precision = at.node->operands[0]->dtype;
        at = beneath_views(operand_of(at, 0));
        at = is_op(at, IR_CAST) ? beneath_views(operand_of(at, 0)) : (element){0};
    }
    for (int i = 0; is_op(at, IR_MUL) && at.node->dtype == DG_FLOAT32 && i < 2; i++) {
        fused_weights matched = {.blocks.precision = precision};
        if (match_factors(beneath_casts(operand_of(at, i)), beneath_casts(operand_of(at, 1 - i)),
                          &axes, &matched)) {
            *weights = matched;
            return true;
        }
    }
    return false;
}
