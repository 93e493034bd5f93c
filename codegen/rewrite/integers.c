/* Makes a product of quantised operands multiply in 8 or 16 bits. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "codegen/rewrite/quantised.h"
#include "codegen/rewrite/rewrite.h"
#include "codegen/rewrite/windows.h"
#include "ir/axes.h"
#include "ir/elements.h"
#include "ir/interpret.h"

/* pmaddubsw saturates the sum of two products at 32767, which 2 * 255 * 64 stays below. */
#define LARGEST_BYTE_FILTER 64

#define SIGN_BIT 0x80

/* Weights with a zero point cost one more vector of products. That is a small share only if the
 * outputs fill this many vectors. */
#define MIN_OFFSET_VECTORS 4

/* "Filters" are either kind of right operand: [groups, taps..., inputs, outputs] for a convolution,
 * and [batches..., depth, columns] for a matmul. */
typedef struct product_form {
    const codegen_target *target;
    bool is_convolution;
    bool is_depthwise;
    int64_t groups;
    int first_summed; /* The filters are summed from this axis up to their last. */
    /* The axes along which the left operand must have one scale and zero point. */
    uint32_t left_axes;
} product_form;

static bool has_dot_products(const codegen_target *target)
{
    return target->has_byte_dots || target->has_signed_byte_dots;
}

static bool multiplies_pairs(const codegen_target *target)
{
    return target->products_per_lane >= 2;
}

/* Whether the filters are packed when compiling, and not in each call. */
static bool is_prepacked(const product_form *form, const ir_node *filters)
{
    return filters->origin == IR_FROM_CONSTANTS &&
           (form->is_convolution || filters->shape.rank == 2);
}

static uint32_t summed_axes(const product_form *form, const ir_node *filters)
{
    ENSURE(filters->shape.rank >= 2 && filters->shape.rank <= DG_MAX_RANK);
    return (1U << (filters->shape.rank - 1)) - (1U << form->first_summed);
}

static ir_node *broadcast_to_batches(const ir_node *left, ir_node *right)
{
    dg_shape sizes = left->shape;
    for (int from_end = 1; from_end <= 2; from_end++)
        sizes.sizes[sizes.rank - from_end] = right->shape.sizes[right->shape.rank - from_end];
    return ir_broadcast(right, &sizes);
}

static ir_node *sums_of_products(const product_form *form, ir_node *left, ir_node *filters)
{
    if (form->is_convolution)
        return convolution_direct(left, filters, DG_INT32);
    return ir_widening_matmul(left, broadcast_to_batches(left, filters), DG_INT32);
}

/* The left operand's scale or zero point, to broadcast against the sums; or NULL. */
static ir_node *per_row_parameter(const product_form *form, ir_node *parameter)
{
    parameter = quantised_parameter(parameter, form->left_axes);
    return parameter && form->is_convolution ? ir_reshape(parameter, &(dg_shape){0}) : parameter;
}

/* The same for a value that belongs to the filters, such as their scale. */
static ir_node *per_output_parameter(const product_form *form, ir_node *parameter)
{
    if (parameter->shape.rank == 0)
        return parameter;
    ir_node *values = quantised_parameter(parameter, summed_axes(form, parameter));
    if (values && form->is_convolution)
        values = ir_reshape(values, &(dg_shape){1, {shape_numel(&values->shape)}});
    return values;
}

/* Evaluates a value that depends only on constants, so that the kernel reads it directly. */
static ir_node *fold_constant(ir_node *node)
{
    if (node->origin != IR_FROM_CONSTANTS || node->op == IR_CONSTANT)
        return node;
    return ir_constant(node->graph, node->dtype, &node->shape, ir_constant_value(node)->data, NULL);
}

/* A transposed matrix is summed along its source's rows, which are contiguous. */
static ir_node *sum_of_bytes(ir_node *bytes, uint32_t axes)
{
    int last = bytes->shape.rank - 1;
    bool is_transposed = bytes->op == IR_VIEW && axes == 1U << (last - 1) &&
                         bytes->view->axes[last - 1] > bytes->view->axes[last];
    if (is_transposed)
        return ir_move_axis(sum_of_bytes(ir_move_axis(bytes, last - 1, last), 1U << last), last,
                            last - 1);
    return expand_node(ir_reduce(IR_ADD, ir_cast(bytes, DG_INT32), axes));
}

/* sums - a * b */
static ir_node *subtract_product(ir_node *sums, ir_node *a, ir_node *b)
{
    return ir_binary(
        IR_SUB, sums,
        ir_binary(IR_MUL, ir_broadcast(a, &sums->shape), ir_broadcast(b, &sums->shape)));
}

/* The left operand as bytes and a zero point, or NULLs. The bytes keep their stored signedness if
 * the target can multiply that. */
static offset_bytes left_bytes(const product_form *form, ir_node *left)
{
    bool has_signed = form->target->has_signed_byte_dots;
    offset_bytes a =
        quantised_bytes(left, has_signed ? DG_INT8 : DG_UINT8,
                        has_signed && !form->target->has_byte_dots ? DG_INT8 : DG_UINT8);
    a.offset = a.bytes ? per_row_parameter(form, a.offset) : NULL;
    return a.offset ? a : (offset_bytes){0};
}

/* The sum of each output's constant filter; NULL if an element is too large to multiply bytes. */
static ir_node *filter_sums(const product_form *form, const ir_node *filters)
{
    const rt_tensor *source =
        ir_constant_value(filters->op == IR_VIEW ? filters->operands[0] : filters);
    rt_tensor bank =
        filters->op == IR_VIEW ? ir_interpret_node(scratch(), filters, &source, NULL) : *source;
    int last = (int)bank.rank - 1;
    int64_t outputs = bank.sizes[last];
    int64_t count = form->groups * outputs;
    uint32_t *sums = ARENA_ARRAY(scratch(), uint32_t, count);
    bool may_saturate = !has_dot_products(form->target);
    int flip = filters->dtype == DG_INT8 ? SIGN_BIT : 0;
    int64_t index[DG_MAX_RANK] = {0};
    do {
        const uint8_t *row = rt_tensor_element(&bank, index);
        uint32_t *group_sums = sums + (form->groups > 1 ? index[0] * outputs : 0);
        for (int64_t i = 0, step = bank.strides[last]; i < outputs; i++) {
            int value = (row[i * step] ^ flip) + INT8_MIN;
            if (may_saturate && abs(value) > LARGEST_BYTE_FILTER)
                return NULL;
            group_sums[i] += (uint32_t)value;
        }
    } while (rt_next_index(last, bank.sizes, index));
    return ir_constant(filters->graph, DG_INT32, &(dg_shape){1, {sym_const(count)}}, sums, NULL);
}

/* Multiplies the raw bytes, and subtracts the left zero point's contribution from the sums. Or
 * NULL. Unsigned filters stand for their values less 128. */
static ir_node *product_of_bytes(const product_form *form, offset_bytes a, ir_node *filters)
{
    ir_node *totals = is_prepacked(form, filters) ? filter_sums(form, filters) : NULL;
    if (!totals && !has_dot_products(form->target))
        return NULL;
    if (filters->dtype == DG_UINT8)
        filters = ir_cast(ir_binary(IR_XOR, filters, ir_int(filters->graph, DG_UINT8, SIGN_BIT)),
                          DG_INT8);
    ir_node *sums = sums_of_products(form, a.bytes, filters);
    if (is_all_zeros(a.offset))
        return sums;
    if (!totals)
        totals = per_output_parameter(form, sum_of_bytes(filters, summed_axes(form, filters)));
    return subtract_product(sums, totals, a.offset);
}

/* The sum of each window or row, with the zero point subtracted from every element; NULL if that
 * would cost too much. */
static ir_node *window_sums(const product_form *form, offset_bytes a, const ir_node *filters)
{
    int last = filters->shape.rank - 1;
    if (!form->is_convolution && !is_prepacked(form, filters)) {
        ir_node *depth = ir_sym(filters->graph, filters->shape.sizes[last - 1]);
        return subtract_product(sum_of_bytes(a.bytes, form->left_axes), ir_cast(depth, DG_INT32),
                                a.offset);
    }
    dg_shape column = filters->shape;
    if (form->groups > 1 ||
        column.sizes[last].value < (int64_t)MIN_OFFSET_VECTORS * target_lanes(form->target))
        return NULL;
    column.sizes[last] = sym_const(1);
    size_t count = (size_t)shape_numel(&column).value;
    void *ones = memset(ARENA_ARRAY(scratch(), int8_t, count), 1, count);
    return product_of_bytes(form, a, ir_constant(filters->graph, DG_INT8, &column, ones, NULL));
}

/* For filters whose zero point takes them beyond a byte: multiplies their bytes, and subtracts the
 * zero point times each window's sum. Or NULL. */
static ir_node *product_of_offset_filters(const product_form *form, offset_bytes a,
                                          ir_node *filters)
{
    /* Unsigned constants stay as they are, so that filter_sums reads them in place. */
    offset_bytes b =
        quantised_bytes(filters, DG_INT8, is_prepacked(form, filters) ? DG_UINT8 : DG_INT8);
    ir_node *offset = b.bytes ? per_output_parameter(form, b.offset) : NULL;
    if (!offset)
        return NULL;
    ir_node *shift = ir_int(offset->graph, DG_INT32, dtype_min(b.bytes->dtype) - INT8_MIN);
    offset = fold_constant(ir_binary(IR_SUB, offset, shift));
    if (is_all_zeros(offset))
        return product_of_bytes(form, a, b.bytes);
    ir_node *totals = window_sums(form, a, b.bytes);
    return totals ? subtract_product(product_of_bytes(form, a, b.bytes), totals, offset) : NULL;
}

/* The product's int32 sums, from multiplying bytes; NULL if the operands do not suit. If the target
 * has no dot product of int16, an operand that exceeds a byte is split into two that fit, which
 * takes half the multiplications of widening it. */
static ir_node *sums_in_bytes(const product_form *form, ir_node *left, ir_node *filters)
{
    offset_bytes a = left_bytes(form, left);
    ir_node *sums = NULL;
    if (a.bytes && quantised_fits(filters, DG_INT8))
        sums = product_of_bytes(form, a, quantised_narrowed(filters, DG_INT8));
    else if (a.bytes && has_dot_products(form->target))
        sums = product_of_offset_filters(form, a, filters);
    if (sums || multiplies_pairs(form->target) || quantised_magnitude(left) > UINT8_MAX ||
        quantised_magnitude(filters) > UINT8_MAX)
        return sums;
    ir_node *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = a.bytes ? sums_in_bytes(form, left, quantised_part(filters, i))
                           : sums_in_bytes(form, quantised_part(left, i), filters);
    return parts[0] && parts[1] ? ir_binary(IR_SUB, parts[0], parts[1]) : NULL;
}

/* A lane sums a group's inputs, or a depthwise filter's taps. If the target multiplies pairs of
 * int16, those are as good for two terms or fewer, and quicker for depthwise channels that do not
 * fill whole 32-bit words. */
static bool gains_from_bytes(const product_form *form, const ir_node *filters)
{
    const dg_shape *bank = &filters->shape;
    sym terms =
        form->is_depthwise ? shape_product(bank, 1, bank->rank) : bank->sizes[bank->rank - 2];
    bool fills_words = !form->is_depthwise || form->groups % 4 == 0;
    return (sym_range_of(terms).max > 2 && fills_words) || !multiplies_pairs(form->target);
}

/* The operand as int16. Bytes with one zero point widen after their views, so that packing can do
 * it. */
static ir_node *widened_bytes(ir_node *right)
{
    offset_bytes b = quantised_bytes(right, DG_INT8, DG_UINT8);
    if (!b.bytes || b.offset->shape.rank > 0)
        return quantised_narrowed(right, DG_INT16);
    return ir_binary(IR_SUB, ir_cast(b.bytes, DG_INT16), ir_cast(b.offset, DG_INT16));
}

/* The product's int32 sums; NULL if the target gains nothing from integers. Only constant filters
 * can rule out that pmaddubsw saturates. */
static ir_node *exact_sums(const product_form *form, ir_node *left, ir_node *filters)
{
    bool is_known = is_prepacked(form, filters);
    bool has_bytes = (is_known ? target_multiplies_bytes : has_dot_products)(form->target);
    ir_node *sums =
        has_bytes && gains_from_bytes(form, filters) ? sums_in_bytes(form, left, filters) : NULL;
    if (sums || !(is_known || multiplies_pairs(form->target)))
        return sums;
    dg_dtype stored = is_known && quantised_fits(filters, DG_INT8) ? DG_INT8 : DG_INT16;
    ir_node *right = is_known || form->is_convolution
                         ? quantised_narrowed(filters, stored)
                         : widened_bytes(broadcast_to_batches(left, filters));
    return sums_of_products(form, quantised_narrowed(left, DG_INT16), right);
}

/* A float sum does not wrap, so the integer sum that replaces it must not either. */
static bool sums_fit(const product_form *form, const ir_node *left, const ir_node *filters)
{
    sym depth = shape_product(&filters->shape, form->first_summed, filters->shape.rank - 1);
    return sym_range_of(depth).max <=
           INT32_MAX / quantised_magnitude(left) / quantised_magnitude(filters);
}

/* Whether no int32 times the scale can overflow float32. */
static bool is_moderate(const ir_node *scale)
{
    return scale->origin == IR_FROM_CONSTANTS && sym_is(shape_numel(&scale->shape), 1) &&
           fabs(element_load_float(scale->dtype, ir_constant_value(scale)->data)) < 0x1p96;
}

/* The smaller scale goes first, so that nothing overflows unless the result does. */
static ir_node *scaled_sums(ir_node *sums, ir_node *by_row, ir_node *by_output)
{
    ir_node *first = ir_broadcast(by_row, &sums->shape);
    ir_node *second = ir_broadcast(by_output, &sums->shape);
    if (!is_moderate(by_row)) {
        ir_node *swaps = ir_binary(IR_LT, ir_unary(IR_ABS, second), ir_unary(IR_ABS, first));
        ir_node *smaller = ir_select(swaps, second, first);
        second = ir_select(swaps, first, second);
        first = smaller;
    }
    return ir_binary(IR_MUL, ir_binary(IR_MUL, ir_cast(sums, DG_FLOAT32), first), second);
}

static ir_node *product_of_integers(const product_form *form, ir_node *left, ir_node *filters)
{
    if (!is_quantised(left) || !is_quantised(filters))
        return NULL;
    quantised a = quantised_take_apart(left);
    quantised b = quantised_take_apart(filters);
    if (!a.values || !b.values || !is_quantised(a.values) || !is_quantised(b.values))
        return NULL;
    if (!a.scale)
        return exact_sums(form, a.values, b.values);
    /* Without dot products, a depthwise layer with per-channel scales is quicker in floats, which
     * have the sliding microkernel. */
    if (form->is_depthwise && b.scale->shape.rank > 0 && !has_dot_products(form->target))
        return NULL;
    ir_node *by_row = per_row_parameter(form, a.scale);
    ir_node *by_output = per_output_parameter(form, b.scale);
    ir_node *sums = by_row && by_output && sums_fit(form, a.values, b.values)
                        ? exact_sums(form, a.values, b.values)
                        : NULL;
    if (!sums)
        return NULL;
    return scaled_sums(sums, by_row, form->groups > 1 ? fold_constant(by_output) : by_output);
}

ir_node *convolution_of_integers(const codegen_target *target, ir_node *windows, ir_node *filters)
{
    const dg_shape *bank = &filters->shape;
    int64_t groups = bank->sizes[0].value;
    bool is_depthwise = groups > 1 && sym_is(shape_product(bank, bank->rank - 2, bank->rank), 1);
    product_form form = {
        target, true, is_depthwise, groups, .first_summed = 1, .left_axes = UINT32_MAX};
    return product_of_integers(&form, windows, filters);
}

ir_node *matmul_of_integers(const codegen_target *target, ir_node *left, ir_node *right)
{
    if (target->products_per_lane == 0 || shape_is_empty(&left->shape) ||
        shape_is_empty(&right->shape) || shape_is_empty(&windows_take_apart(left).source->shape))
        return NULL;
    int batch_axes = right->shape.rank - 2;
    bool is_thin = needs_expanding(ir_matmul(left, right));
    if (node_is_broadcast_along(right, 0, batch_axes))
        right = ir_squeeze(right, (1U << batch_axes) - 1);
    product_form form = {target, .groups = 1, .first_summed = right->shape.rank - 2,
                         .left_axes = 1U << (batch_axes + 1)};
    /* A product with a vector is a reduction, which reads the matrix once and packs nothing. */
    return is_thin && !is_prepacked(&form, right) ? NULL : product_of_integers(&form, left, right);
}
