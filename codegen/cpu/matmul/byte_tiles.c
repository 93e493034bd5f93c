/* The microkernel that multiplies rows quantised to int8 by the weights' codes. Within a unit of
 * the depth the sums are exact integers, and the zero point is subtracted from them once. Rows
 * never affect each other. */
#include <limits.h>

#include "codegen/cpu/matmul/block_panel.h"
#include "codegen/cpu/matmul/rounding.h"

enum {
    TILES_LEFT = PANEL_PARAMETER_COUNT,
    TILES_PRODUCT,
    TILES_PRODUCT_STRIDE,
    TILES_ROWS,
    TILES_UNITS,
    TILES_PARAMETER_COUNT
};

typedef struct byte_tile {
    loop_function *fn;
    const microkernel_config *config;
    loop_value *const *arguments;
    loop_value *first_row;
    int rows;

    /* Of the current unit. */
    panel_unit unit;
    loop_value *records[TILE_MAX_ROWS];
    loop_value *sums[TILE_MAX_ROWS][TILE_MAX_VECTORS];
} byte_tile;

int matmul_byte_tile_rows(const codegen_target *target)
{
    return target->vector_registers / target_tile_vectors(target) > 8 ? 6 : 4;
}

static loop_value *read_record(const byte_tile *tile, int row, int index, dg_dtype dtype)
{
    loop_function *fn = tile->fn;
    return loop_load(fn, loop_address(fn, tile->records[row], DG_UINT8, loop_index(fn, index)),
                     dtype, 1, NULL);
}

static loop_value *add_quad(const byte_tile *tile, loop_value *codes, loop_value *bytes,
                            loop_value *sums)
{
    loop_function *fn = tile->fn;
    if (fn->has_byte_dots || !fn->has_signed_byte_dots)
        return loop_byte_dot(fn, codes, bytes, sums);
    if (rounded_shifts_codes(fn, &tile->config->blocks))
        codes = loop_with_int(fn, LOOP_XOR, codes, ~0x7f7f7f7f);
    return loop_signed_byte_dot(fn, codes, bytes, sums);
}

/* A row's starting sum for one unit. It holds the part of the zero-point correction that is an
 * integer. */
static loop_value *initial_sum(const byte_tile *tile, int row)
{
    loop_function *fn = tile->fn;
    if (!tile->config->blocks.has_zeros)
        return read_record(tile, row, ROUNDED_SUM, DG_INT32);
    if (!rounded_shifts_codes(fn, &tile->config->blocks))
        return loop_int(fn, DG_INT32, 0);
    return loop_with_int(
        fn, LOOP_MUL, loop_truncate(fn, read_record(tile, row, ROUNDED_SUM, DG_FLOAT32)), INT8_MIN);
}

/* Adds the products with `bits` bits of every code, from its bit `lowest` on. */
static void add_products(const byte_tile *tile, int lowest, int bits,
                         loop_value *sums[TILE_MAX_ROWS][TILE_MAX_VECTORS])
{
    loop_function *fn = tile->fn;
    const microkernel_config *config = tile->config;
    int fields = CHAR_BIT / config->blocks.bits;
    for (int quad = 0; quad < block_unit(&config->blocks) / 4; quad++) {
        int shift = quad % fields * config->blocks.bits + lowest;
        for (int v = 0; v < config->vectors; v++) {
            loop_value *codes = panel_run(&tile->unit, quad / fields, v);
            codes = shift ? loop_with_int(fn, LOOP_SHR, codes, shift) : codes;
            if (bits < CHAR_BIT)
                codes = loop_with_int(fn, LOOP_AND, codes, ((INT64_C(1) << bits) - 1) * 0x01010101);
            for (int r = 0; r < tile->rows; r++)
                sums[r][v] =
                    add_quad(tile, codes, read_record(tile, r, ROUNDED_BYTES + 4 * quad, DG_INT32),
                             sums[r][v]);
        }
    }
}

/* Without a byte dot product instruction, pairs are summed in 16 bits. That holds a unit's products
 * only with 4-bit codes, so wider codes are taken in two halves. */
static void add_through_pairs(byte_tile *tile)
{
    loop_function *fn = tile->fn;
    const microkernel_config *config = tile->config;
    int bits = config->blocks.bits < 4 ? config->blocks.bits : 4;
    for (int lowest = 0; lowest < config->blocks.bits; lowest += bits) {
        loop_value *pairs[TILE_MAX_ROWS][TILE_MAX_VECTORS];
        for (int i = 0; i < tile->rows * config->vectors; i++)
            pairs[i / config->vectors][i % config->vectors] = loop_int(fn, DG_INT32, 0);
        add_products(tile, lowest, bits, pairs);
        loop_value *factor = loop_splat(fn, loop_int(fn, DG_INT16, 1 << lowest), 2 * config->lanes);
        for (int r = 0; r < tile->rows; r++)
            for (int v = 0; v < config->vectors; v++)
                tile->sums[r][v] =
                    loop_binary(fn, LOOP_ADD, tile->sums[r][v], loop_dot(fn, pairs[r][v], factor));
    }
}

static void multiply_unit(byte_tile *tile, loop_value *totals[TILE_MAX_ROWS][TILE_MAX_VECTORS])
{
    loop_function *fn = tile->fn;
    const microkernel_config *config = tile->config;
    bool has_zeros = config->blocks.has_zeros;
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < config->vectors; v++)
            tile->sums[r][v] = initial_sum(tile, r);
    if (fn->has_byte_dots || fn->has_signed_byte_dots)
        add_products(tile, 0, config->blocks.bits, tile->sums);
    else
        add_through_pairs(tile);
    for (int r = 0; r < tile->rows; r++) {
        for (int v = 0; v < config->vectors; v++) {
            loop_value *sum = loop_convert(fn, tile->sums[r][v], DG_FLOAT32);
            if (has_zeros)
                sum = loop_fma(fn, panel_zero(&tile->unit, v),
                               read_record(tile, r, ROUNDED_SUM, DG_FLOAT32), sum);
            loop_value *scale = loop_binary(fn, LOOP_MUL, panel_scale(&tile->unit, v),
                                            read_record(tile, r, ROUNDED_SCALE, DG_FLOAT32));
            loop_set(fn, totals[r][v], loop_fma(fn, sum, scale, loop_get(fn, totals[r][v])));
        }
    }
}

/* A tile of few rows is bound by memory. Each unit prefetches as many bytes as it reads, scales
 * included. */
static void prefetch_ahead(const byte_tile *tile, loop_value *number)
{
    loop_function *fn = tile->fn;
    const microkernel_config *config = tile->config;
    int64_t width = (int64_t)config->lanes * config->vectors;
    int64_t bytes = width * (block_unit(&config->blocks) * config->blocks.bits / CHAR_BIT +
                             (int64_t)dg_dtype_size(config->blocks.scale_dtype));
    loop_value *ahead = loop_address(fn, tile->arguments[PANEL_START], DG_UINT8,
                                     loop_with_int(fn, LOOP_MUL, number, bytes));
    for (int64_t byte = 0; byte < bytes; byte += CACHE_LINE_BYTES)
        loop_prefetch(
            fn, loop_address(fn, ahead, DG_UINT8, loop_index(fn, PANEL_PREFETCH_BYTES + byte)));
}

/* There is code for only three heights, so a tile may repeat the last row. */
static loop_value *row_number(const byte_tile *tile, int row)
{
    loop_function *fn = tile->fn;
    return loop_min(fn, loop_with_int(fn, LOOP_ADD, tile->first_row, row),
                    loop_with_int(fn, LOOP_SUB, tile->arguments[TILES_ROWS], 1));
}

static void multiply_tile(byte_tile *tile, int rows)
{
    loop_function *fn = tile->fn;
    const microkernel_config *config = tile->config;
    loop_value *const *arguments = tile->arguments;
    tile->rows = rows;
    loop_value *totals[TILE_MAX_ROWS][TILE_MAX_VECTORS] = {0};
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < config->vectors; v++)
            totals[r][v] =
                loop_variable(fn, loop_splat(fn, loop_number(fn, DG_FLOAT32, 0), config->lanes));

    int64_t record = rounded_record_bytes(&config->blocks);
    loop_value *number = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[TILES_UNITS], 1);
    if (rows < config->rows)
        prefetch_ahead(tile, number);
    tile->unit = panel_unit_at(fn, config, arguments[PANEL_START], number);
    for (int r = 0; r < rows; r++) {
        loop_value *row = row_number(tile, r);
        loop_value *records = loop_with_int(
            fn, LOOP_MUL, loop_binary(fn, LOOP_MUL, row, arguments[TILES_UNITS]), record);
        records =
            loop_unary(fn, LOOP_OPAQUE, loop_address(fn, arguments[TILES_LEFT], DG_UINT8, records));
        tile->records[r] =
            loop_address(fn, records, DG_UINT8, loop_with_int(fn, LOOP_MUL, number, record));
    }
    multiply_unit(tile, totals);
    loop_end(fn);

    for (int r = 0; r < rows; r++) {
        loop_value *row =
            loop_binary(fn, LOOP_MUL, row_number(tile, r), arguments[TILES_PRODUCT_STRIDE]);
        for (int v = 0; v < config->vectors; v++)
            loop_store(fn,
                       loop_address(fn, arguments[TILES_PRODUCT], DG_FLOAT32,
                                    loop_with_int(fn, LOOP_ADD, row, (int64_t)v * config->lanes)),
                       loop_get(fn, totals[r][v]), NULL);
    }
}

static void build_byte_tiles(loop_function *fn, const microkernel_config *config)
{
    for (int i = 0; i < TILES_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i == PANEL_START || i == TILES_LEFT || i == TILES_PRODUCT
                                     ? LOOP_POINTER
                                     : DG_INT64);
    byte_tile tile = {fn, config, .arguments = fn->parameters.items};
    tile.first_row =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), tile.arguments[TILES_ROWS], config->rows);
    loop_value *remaining = loop_binary(fn, LOOP_SUB, tile.arguments[TILES_ROWS], tile.first_row);
    const int heights[] = {config->rows, config->rows / 2, 1, 0};
    for (int i = 0; heights[i] > 0; i++) {
        loop_value *suits = loop_binary(fn, LOOP_LT, loop_index(fn, heights[i + 1]), remaining);
        loop_if(fn, i == 0 ? suits
                           : loop_binary(fn, LOOP_AND, suits,
                                         loop_with_int(fn, LOOP_LE, remaining, heights[i])));
        multiply_tile(&tile, heights[i]);
        loop_end(fn);
    }
    loop_end(fn);
}

/* The schedule must have narrowed the columns to one panel. */
static void call_byte_tiles(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_value *arguments[TILES_PARAMETER_COUNT];
    microkernel_config config = block_panel_arguments(nest, arguments);
    config.build = build_byte_tiles;
    config.rows = matmul_byte_tile_rows(lower->target);
    /* ROUNDED_SUM already includes it, so layers that differ in it can share a microkernel. */
    config.blocks.zero = 0;
    memory_block sums = nest->buffers[step->stage];
    arguments[TILES_LEFT] = nest->packed[0].element.base;
    arguments[TILES_PRODUCT] = nest_block_start(nest, sums, ROLE_COLUMN);
    arguments[TILES_PRODUCT_STRIDE] = lower_scalar(lower, sums.stride);
    arguments[TILES_ROWS] = span_length(lower->fn, nest_span(nest, ROLE_ROW));
    arguments[TILES_UNITS] =
        loop_index(lower->fn, block_layout_of(nest->stage->operands[1].weights).units);
    matmul_call(nest, &config, arguments, TILES_PARAMETER_COUNT);
}

const step_routine matmul_byte_tiles = {"byte tiles", call_byte_tiles};
