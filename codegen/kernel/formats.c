#include "codegen/kernel/formats.h"

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/loop/primitive.h"

/* Small integers go in runs if the target sums that many products in a lane. */
static const ir_node *stored_in_runs(const codegen_target *target, const fused_node *product,
                                     dg_dtype left)
{
    int run = (int)(sizeof(int32_t) / dg_dtype_size(left));
    bool suits = product->dtype == DG_INT32 && product->ir->operands[0]->dtype == left &&
                 !product->windows->is_depthwise && run <= target->products_per_lane;
    return suits ? product->weights->source : NULL;
}

static const ir_node *stored_for_bytes(const codegen_target *target, const fused_node *product)
{
    return stored_in_runs(target, product, DG_UINT8);
}

static loop_value *multiply_bytes(loop_function *fn, loop_value *left, loop_value *weights,
                                  loop_value *sums)
{
    return loop_binary(fn, LOOP_ADD, loop_dot(fn, left, weights), sums);
}

static const ir_node *stored_for_int16(const codegen_target *target, const fused_node *product)
{
    return stored_in_runs(target, product, DG_INT16);
}

static loop_value *multiply_int16(loop_function *fn, loop_value *left, loop_value *weights,
                                  loop_value *sums)
{
    return multiply_bytes(fn, left, loop_convert(fn, weights, DG_INT16), sums);
}

/* Halves that are only widened. For bfloat16 that is a shift, which every target has. */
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

/* The last suits all weights. */
static const weight_format formats[] = {
    {"quads", 4, stored_for_bytes, multiply_bytes},
    {"pairs", 2, stored_for_int16, multiply_int16},
    {"widened", 1, stored_as_halves, multiply_plainly},
    {"plain", 1, stored_plainly, multiply_plainly},
};

const weight_format *const plain_format = &formats[COUNT_OF(formats) - 1];

int64_t panel_elements(const panel_layout *layout)
{
    int run = layout->format->run;
    return int_checked_mul(layout->taps * ((layout->inputs + run - 1) / run * run), layout->width);
}

packed_weights *weights_in_format(const codegen_target *target, const fused_node *product)
{
    const weight_format *format = formats;
    while (!format->stored(target, product))
        format++;
    packed_weights weights = {*product->weights, product, {format, .groups = 1, .taps = 1}};
    weights.from.source = format->stored(target, product);
    const windowed_product *windows = product->windows;
    const shape *right = &product->operands[1]->shape;
    weights.layout.inputs = right->sizes[right->rank - 2].value;
    weights.layout.outputs = windows ? windows->outputs : right->sizes[right->rank - 1].value;
    if (windows) {
        weights.layout.groups = windows->groups;
        weights.layout.taps = shape_numel(&windows->taps).value;
    }
    return ARENA_COPY(scratch(), packed_weights, &weights, 1);
}
