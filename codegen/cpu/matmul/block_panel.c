#include "codegen/cpu/matmul/block_panel.h"

#include "codegen/loop/primitive.h"

microkernel_config block_panel_arguments(loop_nest *nest, loop_value **arguments)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const packed_weights *weights = nest->stage->operands[1].weights;
    block_layout layout = block_layout_of(weights);
    loop_value *panel =
        loop_with_int(fn, LOOP_DIV, nest_span(nest, ROLE_COLUMN).begin, weights->layout.width);
    arguments[PANEL_START] =
        loop_address(fn, lower_argument(lower, ARGUMENT_WEIGHTS, weights), DG_UINT8,
                     loop_with_int(fn, LOOP_MUL, panel, layout.panel_bytes));
    arguments[PANEL_SCALES] = loop_index(fn, layout.starts[PART_SCALES]);
    arguments[PANEL_ZEROS] = loop_index(fn, layout.starts[PART_ZEROS]);
    microkernel_config config = {.format = weights->layout.format,
                                 .lanes = target_lanes(lower->target),
                                 .vectors = target_tile_vectors(lower->target),
                                 .run = weights->layout.format->run,
                                 .blocks = weights->from.blocks};
    /* Layers with one scale for each output then share a microkernel, whatever their depth. */
    if (layout.blocks == 1 && layout.unit == DEFAULT_BLOCK_SIZE)
        config.blocks.size = 0;
    /* No microkernel reads it, so it must not tell configs apart. */
    config.blocks.offset = 0;
    return config;
}

panel_unit panel_unit_at(loop_function *fn, const microkernel_config *config, loop_value *panel,
                         loop_value *number)
{
    const block_quantization *blocks = &config->blocks;
    int64_t width = (int64_t)config->lanes * config->vectors;
    int depth = block_unit(blocks);
    panel_unit unit = {
        fn,
        config,
        {loop_address(fn, panel, DG_INT32,
                      loop_with_int(fn, LOOP_MUL, number, depth / config->run * width))}};
    loop_value *block = loop_index(fn, 0);
    if (blocks->size)
        block =
            loop_with_int(fn, LOOP_DIV, loop_bitcast(fn, number, DG_UINT64), blocks->size / depth);
    loop_value *first = loop_with_int(fn, LOOP_MUL, loop_bitcast(fn, block, DG_INT64), width);
    for (int part = PART_SCALES; part < PART_COUNT; part++)
        /* PART_SCALES and PART_ZEROS equal PANEL_SCALES and PANEL_ZEROS, so `part` picks its
         * parameter. */
        unit.parts[part] =
            loop_address(fn, loop_address(fn, panel, DG_UINT8, fn->parameters.items[part]),
                         part == PART_SCALES ? blocks->scale_dtype : blocks->zero_dtype, first);
    return unit;
}

static loop_value *load(const panel_unit *unit, int part, dg_dtype dtype, int vector)
{
    loop_function *fn = unit->fn;
    int lanes = unit->config->lanes;
    return loop_load(
        fn, loop_address(fn, unit->parts[part], dtype, loop_index(fn, (int64_t)vector * lanes)),
        dtype, lanes, NULL);
}

loop_value *panel_run(const panel_unit *unit, int run_index, int vector)
{
    return load(unit, PART_CODES, DG_INT32, run_index * unit->config->vectors + vector);
}

loop_value *panel_scale(const panel_unit *unit, int vector)
{
    return primitive_cast(
        unit->fn, load(unit, PART_SCALES, unit->config->blocks.scale_dtype, vector), DG_FLOAT32);
}

loop_value *panel_zero(const panel_unit *unit, int vector)
{
    const block_quantization *blocks = &unit->config->blocks;
    if (!blocks->has_zeros)
        return loop_number(unit->fn, DG_FLOAT32, blocks->zero);
    return loop_convert(unit->fn, load(unit, PART_ZEROS, blocks->zero_dtype, vector), DG_FLOAT32);
}
