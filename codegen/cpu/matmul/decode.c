/* Decodes part of one block-quantised panel to float32, giving exactly the model's values. */
#include "codegen/cpu/matmul/block_panel.h"
#include "codegen/loop/primitive.h"

enum {
    DECODE_TO = PANEL_PARAMETER_COUNT,
    DECODE_FIRST_UNIT,
    DECODE_END_UNIT,
    DECODE_PARAMETER_COUNT
};

static loop_value *decode_weight(const panel_unit *unit, int depth, int vector)
{
    loop_function *fn = unit->fn;
    const microkernel_config *config = unit->config;
    int bits = config->blocks.bits;
    loop_value *code = panel_run(unit, depth / config->run, vector);
    code = loop_with_int(fn, LOOP_SHR, code, (int64_t)(depth % config->run) * bits);
    code = loop_convert(fn, loop_with_int(fn, LOOP_AND, code, (1 << bits) - 1), DG_FLOAT32);
    loop_value *weight =
        loop_binary(fn, LOOP_MUL, loop_binary(fn, LOOP_SUB, code, panel_zero(unit, vector)),
                    panel_scale(unit, vector));
    return primitive_cast(fn, primitive_cast(fn, weight, config->blocks.precision), DG_FLOAT32);
}

/* The loop over a unit's runs keeps the code short. */
static void build_decoder(loop_function *fn, const microkernel_config *config)
{
    for (int i = 0; i < DECODE_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i == PANEL_START || i == DECODE_TO ? LOOP_POINTER : DG_INT64);
    loop_value *const *arguments = fn->parameters.items;
    int64_t width = (int64_t)config->lanes * config->vectors;
    int runs = block_unit(&config->blocks) / config->run;
    loop_value *number =
        loop_for(fn, LOOP_SERIAL, arguments[DECODE_FIRST_UNIT], arguments[DECODE_END_UNIT], 1);
    panel_unit unit = panel_unit_at(fn, config, arguments[PANEL_START], number);
    loop_value *run_index = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, runs), 1);
    unit.parts[PART_CODES] = loop_address(fn, unit.parts[PART_CODES], DG_INT32,
                                          loop_with_int(fn, LOOP_MUL, run_index, width));
    for (int64_t byte = 0; byte < width * (int64_t)sizeof(int32_t); byte += CACHE_LINE_BYTES)
        loop_prefetch(fn, loop_address(fn, unit.parts[PART_CODES], DG_UINT8,
                                       loop_index(fn, PANEL_PREFETCH_BYTES + byte)));
    run_index = loop_fma(fn, loop_binary(fn, LOOP_SUB, number, arguments[DECODE_FIRST_UNIT]),
                         loop_index(fn, runs), run_index);
    loop_value *to = loop_address(fn, arguments[DECODE_TO], DG_FLOAT32,
                                  loop_with_int(fn, LOOP_MUL, run_index, config->run * width));
    for (int depth = 0; depth < config->run; depth++)
        for (int v = 0; v < config->vectors; v++)
            loop_store(fn,
                       loop_address(fn, to, DG_FLOAT32,
                                    loop_index(fn, depth * width + (int64_t)v * config->lanes)),
                       decode_weight(&unit, depth, v), NULL);
    loop_end(fn);
    loop_end(fn);
}

/* The schedule must have narrowed the columns to one panel, and aligned the depth to a unit. */
static void pack_decoded_panel(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    loop_value *arguments[DECODE_PARAMETER_COUNT];
    microkernel_config config = block_panel_arguments(nest, arguments);
    config.build = build_decoder;
    span depth = nest_span(nest, ROLE_DEPTH);
    int unit = block_unit(&config.blocks);
    sym elements = sym_scale(lower_round_up(span_max_length(depth), unit),
                             (int64_t)config.lanes * config.vectors);
    arguments[DECODE_TO] = nest->packed[1].element.base =
        lower_scratch(lower, DG_FLOAT32, elements);
    arguments[DECODE_FIRST_UNIT] = loop_with_int(fn, LOOP_DIV, depth.begin, unit);
    arguments[DECODE_END_UNIT] =
        loop_with_int(fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, depth.end, unit - 1), unit);
    matmul_call(nest, &config, arguments, DECODE_PARAMETER_COUNT);
}

const step_routine matmul_decoded_panel = {"decoded panel", pack_decoded_panel};
