#include "codegen/cpu/register_tile.h"

#include "base/error.h"
#include "base/integer.h"

register_tile register_tile_of(const codegen_target *target, dg_dtype dtype)
{
    int lanes = target_tile_lanes(target, dtype);
    int vectors = target_tile_vectors(target);
    /* Beside the sums, registers hold a row of the panel, a left element and a temporary. */
    int rows = (target->vector_registers - vectors - 2) / vectors;
    return (register_tile){(int)int_min(rows, TILE_MAX_ROWS), lanes, lanes * vectors};
}

/* A pair of int16, or four bytes, in each lane. */
static loop_value *as_words(loop_function *fn, loop_value *const *elements, int run)
{
    ENSURE(run > 1 && run * dg_dtype_size(elements[0]->dtype) == sizeof(int32_t));
    loop_value *low = loop_zip(fn, elements[0], elements[1], 0, 1);
    if (run == 2)
        return loop_bitcast(fn, low, DG_INT32);
    loop_value *high = loop_zip(fn, elements[2], elements[3], 0, 1);
    return as_words(
        fn, (loop_value *[]){loop_bitcast(fn, low, DG_INT16), loop_bitcast(fn, high, DG_INT16)}, 2);
}

loop_value *tile_read_run(lowering *lower, const fused_node *node, position pos, depth_axes axes,
                          sym depth, int run)
{
    loop_function *fn = lower->fn;
    sym extent = shape_product(&node->shape, axes.first, axes.end);
    position_unflatten(&pos, &node->shape, axes.first, axes.end, depth);
    if (run == 1)
        return lower_element(lower, node, &pos);
    loop_value *elements[sizeof(int32_t)] = {0};
    for (int i = 0; i < run; i++) {
        loop_value *index = loop_with_int(fn, LOOP_ADD, lower_scalar(lower, depth), i);
        if (i > 0 && sym_known_divisor(extent) % run != 0)
            index = loop_min(fn, index, lower_scalar(lower, sym_offset(extent, -1)));
        position_unflatten(&pos, &node->shape, axes.first, axes.end,
                           lower_bind(lower, "in_run", index, extent));
        elements[i] = loop_splat(fn, lower_element(lower, node, &pos), lower->lanes);
    }
    return as_words(fn, elements, run);
}

sym tiling_even_block(sym extent, sym unit, sym max)
{
    sym units = sym_max(sym_ceil_div(extent, unit), sym_const(1));
    sym blocks = sym_max(sym_ceil_div(units, max), sym_const(1));
    return sym_mul(sym_max(sym_ceil_div(units, blocks), sym_const(1)), unit);
}

static loop_value *divide(loop_function *fn, loop_value *a, loop_value *b)
{
    return loop_convert(
        fn,
        loop_binary(fn, LOOP_DIV, loop_convert(fn, a, DG_UINT32), loop_convert(fn, b, DG_UINT32)),
        DG_INT64);
}

row_tiles row_tiles_new(loop_function *fn, loop_value *rows, int max_rows)
{
    row_tiles tiles = {fn, .max_rows = max_rows};
    tiles.count =
        divide(fn, loop_with_int(fn, LOOP_ADD, rows, max_rows - 1), loop_index(fn, max_rows));
    tiles.low_height = divide(fn, rows, tiles.count);
    tiles.high_count =
        loop_binary(fn, LOOP_SUB, rows, loop_binary(fn, LOOP_MUL, tiles.low_height, tiles.count));
    return tiles;
}

loop_value *row_tiles_share(const row_tiles *tiles, int64_t amount)
{
    return divide(tiles->fn, loop_with_int(tiles->fn, LOOP_ADD, tiles->count, amount - 1),
                  tiles->count);
}

void row_tiles_open(row_tiles *tiles)
{
    loop_function *fn = tiles->fn;
    loop_value *index = tiles->index =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), tiles->count, 1);
    tiles->first_row =
        loop_fma(fn, index, tiles->low_height, loop_min(fn, index, tiles->high_count));
    loop_value *is_high = loop_binary(fn, LOOP_LT, index, tiles->high_count);
    tiles->height =
        loop_binary(fn, LOOP_ADD, tiles->low_height, loop_convert(fn, is_high, DG_INT64));
}

void row_tiles_close(const row_tiles *tiles, void (*emit)(void *context, int height), void *context)
{
    for (int height = tiles->max_rows; height > 0; height--) {
        loop_if(tiles->fn, loop_with_int(tiles->fn, LOOP_EQ, tiles->height, height));
        emit(context, height);
        loop_end(tiles->fn);
    }
    loop_end(tiles->fn);
}
