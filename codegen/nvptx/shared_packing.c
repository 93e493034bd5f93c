/* Packs a product's operands into shared memory, a panel at a time. */

#include "base/integer.h"
#include "codegen/nvptx/panel.h"

/* For computed elements, a thread issues this many loads before it stores the first. */
#define ELEMENTS_AT_ONCE 4
#define MAX_CODES 16

dg_dtype packing_source_dtype(const kernel_operand *operand)
{
    if (operand->weights)
        return operand->weights->from.blocks.precision;
    const fused_node *node = operand->node;
    while (fused_is_inline_view(node))
        node = node->operands[0];
    bool is_cast = node->is_live && node->storage == STORAGE_NONE && fused_widens(node);
    return is_cast ? node->operands[0]->dtype : node->dtype;
}

dg_dtype packing_dtype(const kernel_stage *product)
{
    dg_dtype left = packing_source_dtype(&product->operands[0]);
    return left == packing_source_dtype(&product->operands[1]) ? left : product->result.node->dtype;
}

bool packing_suits_tensor_cores(const codegen_target *target, dg_dtype dtype)
{
    return dtype_is_half(dtype) || (dtype == DG_FLOAT32 && target->allows_tf32);
}

kernel_operand packing_source(const kernel_operand *operand, dg_dtype dtype)
{
    kernel_operand source = *operand;
    source.node = position_follow(source.node, &source.pos);
    if (source.node->dtype != dtype && packing_source_dtype(operand) == dtype)
        source.node = position_follow(source.node->operands[0], &source.pos);
    return source;
}

static int chunk_length(const panel *in)
{
    return CHUNK_BYTES / (int)dg_dtype_size(in->dtype);
}

/* Gives the panel the operand's memory order, so that global loads are coalesced. */
static void adopt_memory_order(packed_operand *operand)
{
    const kernel_operand *source = &operand->source;
    const dg_shape *sizes = &source->node->shape;
    sym offset = position_flatten(&source->pos, sizes, 0, sizes->rank);
    bool is_depth_contiguous = position_take_unit_step(&offset, operand->depth_axis->index);
    if (!is_depth_contiguous && !position_take_unit_step(&offset, operand->fiber_axis->index))
        return;
    operand->panel.is_depth_contiguous = is_depth_contiguous;
    sym run = (is_depth_contiguous ? operand->depth_axis : operand->fiber_axis)->extent;
    operand->uses_async_copy = !source->node->tied_product &&
                               sym_known_divisor(run) % chunk_length(&operand->panel) == 0 &&
                               sym_known_divisor(offset) % chunk_length(&operand->panel) == 0;
}

packed_operand packing_layout(loop_nest *nest, const kernel_stage *product, bool is_right,
                              dg_dtype dtype, int fibers, int depth)
{
    bool on_tensor_cores = packing_suits_tensor_cores(nest->sched->target, dtype);
    packed_operand operand = {
        {nest->lower.fn, NULL, dtype, fibers, depth, is_right, on_tensor_cores, !is_right},
        nest,
        product->operands[is_right],
        product->axes[is_right ? ROLE_COLUMN : ROLE_ROW],
        .depth_axis = product->axes[ROLE_DEPTH]};
    if (operand.source.weights) {
        operand.panel.is_depth_contiguous = on_tensor_cores;
        return operand;
    }
    operand.source = packing_source(&operand.source, dtype);
    if (fused_is_array(operand.source.node))
        adopt_memory_order(&operand);
    return operand;
}

/* A position in the panel, and the corresponding one in the operand. */
typedef struct panel_position {
    coordinate fiber;
    coordinate depth;
    loop_value *fiber_index;
    loop_value *depth_index;
    loop_value *is_inside;
} panel_position;

static loop_value *index_at(loop_function *fn, span over, coordinate at)
{
    return loop_binary(fn, LOOP_ADD, over.begin,
                       loop_with_int(fn, LOOP_ADD, at.per_thread, at.fixed));
}

/* Computed in 32 bits, since every copy in the main loop needs it. */
static loop_value *is_within(loop_function *fn, span over, coordinate at)
{
    loop_value *remaining = loop_min(fn, span_length(fn, over), loop_index(fn, INT16_MAX));
    return loop_binary(
        fn, LOOP_LT, loop_convert(fn, at.per_thread, DG_INT32),
        loop_with_int(fn, LOOP_SUB, loop_convert(fn, remaining, DG_INT32), at.fixed));
}

/* Also binds the indices of the fiber and depth axes. */
static panel_position enter_position(const packed_operand *operand, const span spans[2],
                                     coordinate fiber, coordinate depth)
{
    lowering *lower = &operand->nest->lower;
    loop_function *fn = lower->fn;
    panel_position at = {fiber, depth, index_at(fn, spans[0], fiber),
                         .depth_index = index_at(fn, spans[1], depth)};
    at.is_inside =
        loop_binary(fn, LOOP_AND, is_within(fn, spans[0], fiber), is_within(fn, spans[1], depth));
    lower_set_index(lower, operand->fiber_axis->index, at.fiber_index);
    lower_set_index(lower, operand->depth_axis->index, at.depth_index);
    return at;
}

static loop_value *quotient(loop_function *fn, loop_value *value, int power_of_two)
{
    return loop_with_int(fn, LOOP_SHR, value, __builtin_ctz((unsigned)power_of_two));
}

/* enter_position for the element with that number in the panel's memory order, before the
 * swizzle. */
static panel_position enter_element(const packed_operand *operand, const span spans[2],
                                    loop_value *per_thread, int fixed)
{
    const panel *in = &operand->panel;
    int run = in->is_depth_contiguous ? in->depth : in->fibers;
    coordinate along = {loop_with_int(in->fn, LOOP_AND, per_thread, run - 1), fixed % run};
    coordinate across = {quotient(in->fn, per_thread, run), fixed / run};
    return in->is_depth_contiguous ? enter_position(operand, spans, across, along)
                                   : enter_position(operand, spans, along, across);
}

static void copy_chunks(const packed_operand *operand, const span spans[2])
{
    lowering *lower = &operand->nest->lower;
    loop_function *fn = lower->fn;
    const panel *in = &operand->panel;
    int count = in->fibers * in->depth;
    int step = fn->threads * chunk_length(in);
    loop_value *per_thread =
        loop_with_int(fn, LOOP_MUL, team_member(fn, fn->threads), chunk_length(in));
    loop_if(fn, count < step ? loop_with_int(fn, LOOP_LT, per_thread, count)
                             : loop_int(fn, DG_BOOL, 1));
    for (int first = 0; first < count; first += step) {
        panel_position at = enter_element(operand, spans, per_thread, first);
        memory_ref from = lower_locate(lower, operand->source.node, &operand->source.pos);
        loop_async_copy(fn, panel_address(in, at.fiber, at.depth),
                        lower_address(lower, from.base, in->dtype, from.offset), at.is_inside);
    }
    loop_end(fn);
}

static void compute_elements(const packed_operand *operand, const span spans[2])
{
    lowering *lower = &operand->nest->lower;
    loop_function *fn = lower->fn;
    const panel *in = &operand->panel;
    int count = in->fibers * in->depth;
    int at_once = (int)int_max(int_min(count / fn->threads, ELEMENTS_AT_ONCE), 1);
    loop_value *per_thread = loop_for(fn, LOOP_SERIAL, team_member(fn, fn->threads),
                                      loop_index(fn, count), at_once * fn->threads);
    panel_position positions[ELEMENTS_AT_ONCE];
    loop_value *values[ELEMENTS_AT_ONCE];
    for (int i = 0; i < at_once; i++) {
        positions[i] = enter_element(operand, spans, per_thread, i * fn->threads);
        values[i] = loop_variable(fn, loop_int(fn, in->dtype, 0));
        loop_if(fn, positions[i].is_inside);
        loop_value *value = lower_element(lower, operand->source.node, &operand->source.pos);
        loop_set(fn, values[i], primitive_cast(fn, value, in->dtype));
        loop_end(fn);
    }
    for (int i = 0; i < at_once; i++)
        loop_store(fn, panel_address(in, positions[i].fiber, positions[i].depth),
                   loop_get(fn, values[i]), NULL);
    loop_end(fn);
}

/* Loads from one part of the packed weights, stored as [groups of depths, a panel's outputs]. */
static loop_value *load_part(const packed_operand *operand, const panel_position *at, int part,
                             dg_dtype dtype, int group)
{
    lowering *lower = &operand->nest->lower;
    loop_function *fn = lower->fn;
    const packed_weights *weights = operand->source.weights;
    int width = (int)weights->layout.width;
    loop_value *start =
        loop_fma(fn, quotient(fn, at->fiber_index, width), loop_index(fn, panel_bytes(weights)),
                 loop_index(fn, block_layout_of(weights).starts[part]));
    start = loop_address(fn, lower_argument(lower, ARGUMENT_WEIGHTS, weights), DG_UINT8, start);
    loop_value *row =
        loop_with_int(fn, LOOP_DIV, loop_convert(fn, at->depth_index, DG_UINT64), group);
    loop_value *offset = loop_fma(fn, loop_convert(fn, row, DG_INT64), loop_index(fn, width),
                                  loop_with_int(fn, LOOP_AND, at->fiber_index, width - 1));
    return loop_load(fn, loop_address(fn, start, dtype, offset), dtype, 1, NULL);
}

/* Decodes one word of codes, giving exactly the model's values. */
static void decode_word(const packed_operand *operand, const panel_position *at,
                        loop_value *const *values)
{
    loop_function *fn = operand->panel.fn;
    const packed_weights *weights = operand->source.weights;
    const block_quantization *quantization = &weights->from.blocks;
    int run = weights->layout.format->run;
    loop_value *word = load_part(operand, at, PART_CODES, DG_UINT32, run);
    loop_value *scale =
        load_part(operand, at, PART_SCALES, quantization->scale_dtype, quantization->size);
    loop_value *zero =
        quantization->has_zeros
            ? load_part(operand, at, PART_ZEROS, quantization->zero_dtype, quantization->size)
            : loop_number(fn, DG_FLOAT32, quantization->zero);
    for (int i = 0; i < run; i++) {
        loop_value *code = loop_with_int(fn, LOOP_SHR, word, (int64_t)i * quantization->bits);
        code = loop_convert(fn, loop_with_int(fn, LOOP_AND, code, (1 << quantization->bits) - 1),
                            DG_FLOAT32);
        loop_value *weight = loop_binary(fn, LOOP_SUB, code, primitive_cast(fn, zero, DG_FLOAT32));
        weight = loop_binary(fn, LOOP_MUL, weight, primitive_cast(fn, scale, DG_FLOAT32));
        weight = primitive_cast(fn, primitive_cast(fn, weight, quantization->precision),
                                operand->panel.dtype);
        if (weights->layout.inputs % run != 0)
            weight = loop_select(
                fn, loop_with_int(fn, LOOP_LT, at->depth_index, weights->layout.inputs - i), weight,
                loop_int(fn, weight->dtype, 0));
        loop_set(fn, values[i], weight);
    }
}

static void decode_words(const packed_operand *operand, const span spans[2])
{
    const panel *in = &operand->panel;
    loop_function *fn = in->fn;
    int run = operand->source.weights->layout.format->run;
    loop_value *word = loop_for(fn, LOOP_SERIAL, team_member(fn, fn->threads),
                                loop_index(fn, in->fibers * in->depth / run), fn->threads);
    loop_value *depth = loop_with_int(fn, LOOP_MUL, quotient(fn, word, in->fibers), run);
    panel_position at = enter_position(
        operand, spans, (coordinate){loop_with_int(fn, LOOP_AND, word, in->fibers - 1), 0},
        (coordinate){depth, 0});
    loop_value *values[MAX_CODES] = {0};
    for (int i = 0; i < run; i++)
        values[i] = loop_variable(fn, loop_int(fn, in->dtype, 0));
    loop_if(fn, at.is_inside);
    decode_word(operand, &at, values);
    loop_end(fn);
    for (int i = 0; i < run; i++)
        values[i] = loop_get(fn, values[i]);
    int lanes = in->is_depth_contiguous ? (int)int_min(run, chunk_length(in)) : 1;
    for (int i = 0; i < run; i += lanes)
        loop_store(fn, panel_address(in, at.fiber, (coordinate){depth, i}),
                   loop_vector(fn, values + i, lanes), NULL);
    loop_end(fn);
}

void packing_fill(const packed_operand *operand, span fibers, span depths)
{
    span spans[] = {fibers, depths};
    if (operand->source.weights)
        decode_words(operand, spans);
    else
        (operand->uses_async_copy ? copy_chunks : compute_elements)(operand, spans);
}
