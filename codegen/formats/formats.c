#include "codegen/formats/formats.h"

#include <limits.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/formats/winograd.h"
#include "codegen/loop/primitive.h"

/* Small integers are stored in runs if the target can sum that many products in a lane. */
static const ir_node *stored_in_runs(const codegen_target *target, const fused_node *product,
                                     dg_dtype left)
{
    int run = (int)(sizeof(int32_t) / dg_dtype_size(left));
    bool is_supported =
        run == 4 ? target_multiplies_bytes(target) : run <= target->products_per_lane;
    bool suits =
        product->dtype == DG_INT32 && product->ir->operands[0]->dtype == left && is_supported;
    if (!suits)
        return NULL;
    return product->weights ? product->weights->source : product->ir->operands[1];
}

static const ir_node *stored_for_bytes(const codegen_target *target, const fused_node *product)
{
    return stored_in_runs(target, product, DG_UINT8);
}

static loop_value *multiply_bytes(loop_function *fn, loop_value *left, loop_value *weights,
                                  loop_value *sums)
{
    if (fn->has_byte_dots)
        return loop_byte_dot(fn, left, loop_bitcast(fn, weights, DG_INT32), sums);
    return loop_binary(fn, LOOP_ADD, loop_dot(fn, left, weights), sums);
}

static const ir_node *stored_for_signed_bytes(const codegen_target *target,
                                              const fused_node *product)
{
    return stored_in_runs(target, product, DG_INT8);
}

static loop_value *multiply_signed_bytes(loop_function *fn, loop_value *left, loop_value *weights,
                                         loop_value *sums)
{
    return loop_signed_byte_dot(fn, loop_bitcast(fn, weights, DG_INT32), left, sums);
}

static const ir_node *stored_for_int16(const codegen_target *target, const fused_node *product)
{
    return stored_in_runs(target, product, DG_INT16);
}

static loop_value *multiply_int16(loop_function *fn, loop_value *left, loop_value *weights,
                                  loop_value *sums)
{
    loop_value *pairs =
        (weights->dtype == DG_INT32 ? loop_bitcast : loop_convert)(fn, weights, DG_INT16);
    return loop_binary(fn, LOOP_ADD, loop_dot(fn, left, pairs), sums);
}

/* 16-bit floats that are only widened stay 16-bit. For bfloat16 widening is a shift, which every
 * target has. */
static const ir_node *stored_as_halves(const codegen_target *target, const fused_node *product)
{
    const ir_node *source = product->weights->source;
    if (source->op != IR_CAST || source->dtype != DG_FLOAT32)
        return NULL;
    dg_dtype half = source->operands[0]->dtype;
    bool is_cheap = half == DG_BFLOAT16 || (half == DG_FLOAT16 && target->converts_float16);
    return is_cheap ? source->operands[0] : NULL;
}

static const ir_node *stored_plainly(const codegen_target *target, const fused_node *product)
{
    (void)target;
    return product->weights->source;
}

static loop_value *multiply_plainly(loop_function *fn, loop_value *left, loop_value *weights,
                                    loop_value *sums)
{
    return loop_fma(fn, loop_convert(fn, left, sums->dtype),
                    primitive_cast(fn, weights, sums->dtype), sums);
}

/* Formats are tried in order. The last accepts all weights. */
static const weight_format formats[] = {
    {"2-bit blocks", 16, .bits = 2},
    {"4-bit blocks", 8, .bits = 4},
    {"8-bit blocks", 4, .bits = 8},
    {"quads", 4, stored_for_bytes, .multiply_add = multiply_bytes},
    {"signed quads", 4, stored_for_signed_bytes, .multiply_add = multiply_signed_bytes},
    {"pairs", 2, stored_for_int16, .multiply_add = multiply_int16},
    {"widened", 1, stored_as_halves, .multiply_add = multiply_plainly},
    {"Winograd 4x4", 1, stored_plainly, .tile = 4},
    {"Winograd 2x2", 1, stored_plainly, .tile = 2},
    {"plain", 1, stored_plainly, .multiply_add = multiply_plainly},
};

const weight_format *const plain_format = &formats[COUNT_OF(formats) - 1];

const weight_format *format_of_varying(const codegen_target *target, const fused_node *product)
{
    const weight_format *format = formats;
    while (format != plain_format &&
           (format->bits || format->run == 1 || !format->stored(target, product)))
        format++;
    return format;
}

int64_t panel_elements(const panel_layout *layout)
{
    int run = layout->format->run;
    if (layout->zipped_vectors)
        return int_checked_mul((layout->taps + run - 1) / run * run, layout->width);
    return int_checked_mul(layout->taps * ((layout->inputs + run - 1) / run * run), layout->width);
}

block_layout block_layout_of(const packed_weights *weights)
{
    const block_quantization *quantization = &weights->from.blocks;
    const panel_layout *panels = &weights->layout;
    block_layout layout = {.unit = block_unit(quantization)};
    layout.units = (panels->inputs + layout.unit - 1) / layout.unit;
    layout.blocks = (panels->inputs + quantization->size - 1) / quantization->size;
    int64_t count = layout.blocks * panels->width;
    layout.starts[PART_SCALES] =
        layout.units * layout.unit * panels->width * quantization->bits / CHAR_BIT;
    layout.starts[PART_ZEROS] =
        layout.starts[PART_SCALES] + count * (int64_t)dg_dtype_size(quantization->scale_dtype);
    int64_t end = layout.starts[PART_ZEROS] + quantization->has_zeros * count *
                                                  (int64_t)dg_dtype_size(quantization->zero_dtype);
    layout.panel_bytes = (end + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    return layout;
}

int64_t panel_bytes(const packed_weights *weights)
{
    if (weights->layout.format->bits)
        return block_layout_of(weights).panel_bytes;
    return int_checked_mul(panel_elements(&weights->layout),
                           (int64_t)dg_dtype_size(weights->from.source->dtype));
}

static const ir_node *stored_in(const weight_format *format, const codegen_target *target,
                                const fused_node *product)
{
    if (format->bits != product->weights->blocks.bits ||
        (format->tile && format->tile != winograd_tile_for(product)))
        return NULL;
    return format->bits ? product->weights->source : format->stored(target, product);
}

packed_weights *weights_in_format(const codegen_target *target, const fused_node *product)
{
    const weight_format *format = formats;
    while (!stored_in(format, target, product))
        format++;
    packed_weights weights = {*product->weights, product, {format, .groups = 1, .taps = 1}};
    weights.from.source = stored_in(format, target, product);
    const windowed_product *windows = product->windows;
    const dg_shape *right = &product->operands[1]->shape;
    weights.layout.inputs = right->sizes[right->rank - 2].value;
    weights.layout.outputs = windows ? windows->outputs : right->sizes[right->rank - 1].value;
    if (windows) {
        weights.layout.groups = windows->groups;
        weights.layout.taps = shape_numel(&windows->taps).value;
    }
    if (format->tile) {
        int64_t side = format->tile + WINOGRAD_TAPS - 1;
        weights.layout.taps += side * side;
    }
    if (!windows || format->tile) {
        weights.layout.width =
            (int64_t)target_tile_lanes(target, product->dtype) * target_tile_vectors(target);
    }
    return ARENA_COPY(scratch(), packed_weights, &weights, 1);
}
