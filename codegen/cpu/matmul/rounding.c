/* Quantises the left operand's rows to int8, in the layout that rounding.h describes. */
#include "codegen/cpu/matmul/rounding.h"

#include <limits.h>

enum {
    ROUND_FROM,
    ROUND_TO,
    ROUND_FROM_STRIDE,
    ROUND_ROWS,
    ROUND_DEPTH,
    ROUND_PARAMETER_COUNT
};

/* Adding this leaves the nearest integer in a float32's low bits. */
#define ROUNDING_BIAS 0x1.8p23

/* A smaller magnitude's reciprocal could overflow. */
#define MIN_MAGNITUDE 0x1p-120

/* The sum or the maximum of the lanes. It halves the vector while that is wider than 128 bits. */
static loop_value *across_lanes(loop_function *fn, loop_value *x, bool adds)
{
    const int lanes = 4;
    for (int distance = x->lanes / 2; distance > 0; distance /= 2) {
        loop_value *other = distance >= lanes ? loop_part(fn, x, distance, distance)
                                              : loop_shuffle(fn, LOOP_ROTATE, x, distance);
        x = distance >= lanes ? loop_part(fn, x, 0, distance) : x;
        x = adds ? loop_binary(fn, LOOP_ADD, x, other) : loop_max(fn, x, other);
    }
    return loop_shuffle(fn, LOOP_EXTRACT, x, 0);
}

static void round_unit(loop_function *fn, const microkernel_config *config, loop_value *x,
                       loop_value *to)
{
    /* As integers, magnitudes keep their order, and NaN is the largest. */
    loop_value *bits = loop_with_int(fn, LOOP_AND, loop_bitcast(fn, x, DG_INT32), INT32_MAX);
    loop_value *max = loop_bitcast(fn, across_lanes(fn, bits, false), DG_FLOAT32);
    max = loop_max(fn, max, loop_number(fn, DG_FLOAT32, MIN_MAGNITUDE));
    /* An infinite input makes the scale NaN too, since the bytes would lose its sign. */
    loop_value *scale = loop_fma(fn, max, loop_number(fn, DG_FLOAT32, 0),
                                 loop_with_number(fn, LOOP_MUL, max, 1.0 / INT8_MAX));
    loop_value *bias = loop_number(fn, DG_FLOAT32, ROUNDING_BIAS);
    loop_value *biased = loop_fma(
        fn, x, loop_binary(fn, LOOP_DIV, loop_number(fn, DG_FLOAT32, INT8_MAX), max), bias);
    loop_value *whole = loop_binary(fn, LOOP_SUB, loop_bitcast(fn, biased, DG_INT32),
                                    loop_bitcast(fn, bias, DG_INT32));
    int zero = config->blocks.zero + (rounded_shifts_codes(fn, &config->blocks) ? INT8_MIN : 0);
    loop_value *sum = loop_with_int(fn, LOOP_MUL, across_lanes(fn, whole, true),
                                    config->blocks.has_zeros ? -1 : -zero);
    loop_store(fn, loop_address(fn, to, DG_UINT8, loop_index(fn, ROUNDED_SCALE)), scale, NULL);
    loop_store(fn, loop_address(fn, to, DG_UINT8, loop_index(fn, ROUNDED_SUM)),
               config->blocks.has_zeros ? loop_convert(fn, sum, DG_FLOAT32) : sum, NULL);
    loop_store(
        fn, loop_address(fn, to, DG_UINT8, loop_index(fn, ROUNDED_BYTES)),
        loop_deinterleave(fn, loop_convert(fn, whole, DG_INT8), CHAR_BIT / config->blocks.bits),
        NULL);
}

static void build_rounding(loop_function *fn, const microkernel_config *config)
{
    for (int i = 0; i < ROUND_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i <= ROUND_TO ? LOOP_POINTER : DG_INT64);
    loop_value *const *arguments = fn->parameters.items;
    int unit = block_unit(&config->blocks);
    loop_value *next = loop_variable(fn, arguments[ROUND_TO]);
    loop_value *row = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[ROUND_ROWS], 1);
    loop_value *from = loop_address(fn, arguments[ROUND_FROM], DG_FLOAT32,
                                    loop_binary(fn, LOOP_MUL, row, arguments[ROUND_FROM_STRIDE]));
    loop_value *first = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[ROUND_DEPTH], unit);
    loop_value *mask = NULL;
    if (config->is_masked) {
        loop_value *remaining = loop_min(
            fn, loop_binary(fn, LOOP_SUB, arguments[ROUND_DEPTH], first), loop_index(fn, unit));
        mask = loop_binary(fn, LOOP_LT, loop_lane(fn, DG_INT32, unit),
                           loop_convert(fn, remaining, DG_INT32));
    }
    loop_value *x =
        loop_load(fn, loop_address(fn, from, DG_FLOAT32, first), DG_FLOAT32, unit, mask);
    loop_value *to = loop_get(fn, next);
    round_unit(fn, config, mask ? loop_select(fn, mask, x, loop_number(fn, DG_FLOAT32, 0)) : x, to);
    loop_set(fn, next,
             loop_address(fn, to, DG_UINT8, loop_index(fn, rounded_record_bytes(&config->blocks))));
    loop_end(fn);
    loop_end(fn);
}

static void pack_rounded_rows(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    lowering *lower = &nest->lower;
    const packed_weights *weights = nest->stage->operands[1].weights;
    const block_quantization *blocks = &weights->from.blocks;
    block_layout layout = block_layout_of(weights);
    microkernel_config config = {build_rounding,
                                 .is_masked = weights->layout.inputs % layout.unit != 0,
                                 .blocks = {blocks->bits, .size = (int)layout.unit,
                                            .zero = blocks->zero, .has_zeros = blocks->has_zeros}};
    span rows = nest_span(nest, ROLE_ROW);
    memory_block left = matmul_find_left(nest);
    nest->packed[0] =
        nest_new_block(nest, DG_UINT8, span_max_length(rows),
                       sym_const(layout.units * rounded_record_bytes(blocks)), (span){0});
    matmul_begin_if_not_packed(nest, ROLE_ROW, ROLE_DEPTH);
    loop_value *arguments[] = {
        [ROUND_FROM] = nest_block_start(nest, left, ROLE_DEPTH),
        [ROUND_TO] = nest->packed[0].element.base,
        [ROUND_FROM_STRIDE] = lower_scalar(lower, left.stride),
        [ROUND_ROWS] = span_length(lower->fn, rows),
        [ROUND_DEPTH] = loop_index(lower->fn, weights->layout.inputs),
    };
    matmul_call(nest, &config, arguments, ROUND_PARAMETER_COUNT);
    loop_end(lower->fn);
}

const step_routine matmul_rounded_rows = {"rounded rows", pack_rounded_rows};
