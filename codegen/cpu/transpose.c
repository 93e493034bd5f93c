#include "codegen/cpu/transpose.h"

#define MOST_LANES 16

typedef struct strip {
    const transposed_block *block;
    loop_value *line; /* Where the current column goes. */
    sym column;
} strip;

static void read_vector(void *context, sym row)
{
    const strip *lines = context;
    const transposed_block *block = lines->block;
    lowering *lower = &block->plan->lower;
    position place = block->place;
    place.at[block->row_axis] = sym_add(block->rows.first, row);
    place.at[block->column_axis] = lines->column;
    lower_store(lower, lines->line, row,
                (block->computes ? lower_compute : lower_element)(lower, block->node, &place));
}

static loop_value *row_at(loop_function *fn, loop_value *start, dg_dtype dtype, loop_value *row,
                          loop_value *stride)
{
    return loop_address(fn, start, dtype, loop_binary(fn, LOOP_MUL, row, stride));
}

/* Each round swaps the blocks off the diagonal of every square of one size. */
static void transpose_square(loop_function *fn, loop_value **vectors, int lanes)
{
    for (int width = lanes / 2; width > 0; width /= 2) {
        for (int i = 0; i < lanes; i++) {
            if (i & width)
                continue;
            loop_value *upper = vectors[i];
            vectors[i] = loop_weave(fn, upper, vectors[i + width], width, false);
            vectors[i + width] = loop_weave(fn, upper, vectors[i + width], width, true);
        }
    }
}

void transpose_strip(const transposed_block *block, loop_value *first, loop_value *to,
                     loop_value *stride)
{
    schedule *plan = block->plan;
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    dg_dtype dtype = block->node->dtype;
    int lanes = block->lanes;
    /* One more vector keeps the lines from competing for the same places in the cache. */
    sym length = sym_offset(lower_round_up(block->most_rows, lanes), lanes);
    loop_value *lines = lower_scratch(lower, dtype, sym_scale(length, lanes));
    loop_value *pitch = lower_scalar(lower, length);
    span rows = tile_from_zero(plan, block->rows, block->most_rows);

    loop_value *line = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, lanes), 1);
    loop_value *column = loop_min(
        fn, loop_binary(fn, LOOP_ADD, loop_binary(fn, LOOP_ADD, block->columns.begin, first), line),
        loop_with_int(fn, LOOP_SUB, block->columns.end, 1));
    strip reading = {block, row_at(fn, lines, dtype, line, pitch),
                     lower_bind(lower, "across", column, block->columns.extent)};
    tile_vector_loop(plan, rows, lanes, read_vector, &reading);
    loop_end(fn);

    tile_open_stage(plan);
    loop_value *row = loop_for(fn, LOOP_VECTOR, rows.begin, rows.end, lanes);
    loop_value *vectors[MOST_LANES];
    for (int i = 0; i < lanes; i++) {
        loop_value *from = row_at(fn, lines, dtype, loop_index(fn, i), pitch);
        vectors[i] = loop_load(fn, loop_address(fn, from, dtype, row), dtype, lanes, NULL);
    }
    transpose_square(fn, vectors, lanes);
    to = row_at(fn, to, dtype, row, stride);
    for (int i = 0; i < lanes; i++)
        loop_store(fn, row_at(fn, to, dtype, loop_index(fn, i), stride), vectors[i], NULL);
    loop_end(fn);
    loop_end(fn);
}

loop_value *transpose_block(const transposed_block *block, sym stride)
{
    lowering *lower = &block->plan->lower;
    loop_function *fn = lower->fn;
    dg_dtype dtype = block->node->dtype;
    loop_value *transposed = lower_scratch(
        lower, dtype, sym_mul(lower_round_up(block->most_rows, block->lanes), stride));
    loop_value *first =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), tile_length(fn, block->columns), block->lanes);
    transpose_strip(block, first, loop_address(fn, transposed, dtype, first),
                    lower_scalar(lower, stride));
    loop_end(fn);
    return transposed;
}
