/* Tasks, and the loops over a task's tile. */
#include "codegen/lower/tile.h"

#include "base/error.h"
#include "runtime/abi.h"

span tile_block(lowering *lower, const char *name, loop_value *index, sym block, sym extent)
{
    loop_function *fn = lower->fn;
    loop_value *size = lower_scalar(lower, block);
    loop_value *begin = loop_binary(fn, LOOP_MUL, index, size);
    loop_value *end =
        loop_min(fn, loop_binary(fn, LOOP_ADD, begin, size), lower_scalar(lower, extent));
    return (span){extent, lower_bind(lower, name, begin, extent), begin, end};
}

/* Takes the lowest digit off `rest`, in the given base. */
static loop_value *take_digit(lowering *lower, loop_value **rest, sym base)
{
    if (sym_is(base, 1))
        return loop_index(lower->fn, 0);
    loop_value *size = lower_scalar(lower, base); /* Not 0, or there would be no task. */
    loop_value *digit = loop_binary(lower->fn, LOOP_REM, *rest, size);
    *rest = loop_binary(lower->fn, LOOP_DIV, *rest, size);
    return digit;
}

static sym count_blocks(sym extent, sym block)
{
    return sym_div(sym_add(extent, sym_offset(block, -1)), block);
}

sym tile_locate(schedule *plan)
{
    lowering *lower = &plan->lower;
    const tiling *tiles = &plan->tiles;
    sym row_blocks = count_blocks(tiles->rows, tiles->row_block);
    sym column_blocks =
        tiles->splits_columns ? count_blocks(tiles->columns, tiles->column_block) : sym_const(1);
    loop_value *rest = lower->task;
    loop_value *row = tiles->rows_first ? take_digit(lower, &rest, row_blocks) : NULL;
    loop_value *column = take_digit(lower, &rest, column_blocks);
    if (!row)
        row = take_digit(lower, &rest, row_blocks);

    plan->batch = lower_bind(lower, "batch", rest, tiles->batches);
    plan->rows = tile_block(lower, "first_row", row, tiles->row_block, tiles->rows);
    if (tiles->splits_columns)
        plan->columns =
            tile_block(lower, "first_column", column, tiles->column_block, tiles->columns);
    return sym_mul(tiles->batches, sym_mul(row_blocks, column_blocks));
}

tiling tiling_of_matrix(sym rows, sym columns, int64_t elements, int64_t most_columns)
{
    sym width = sym_max(sym_min(columns, sym_const(most_columns)), sym_const(1));
    return (tiling){.batches = sym_const(1),
                    .rows = rows,
                    .row_block = sym_div(sym_const(elements), width),
                    .splits_columns = true,
                    .columns = columns,
                    .column_block = sym_const(most_columns)};
}

tiling tiling_of_product(const fused_node *product)
{
    const shape *sizes = &product->shape;
    int first_row_axis = product->shares_right ? 0 : sizes->rank - 2;
    return (tiling){.batches = shape_span(sizes, 0, first_row_axis),
                    .rows = shape_span(sizes, first_row_axis, sizes->rank - 1),
                    .splits_columns = true,
                    .columns = sizes->sizes[sizes->rank - 1]};
}

sym tiling_even_block(sym extent, int unit, sym most)
{
    sym units = sym_max(sym_ceil_div(extent, sym_const(unit)), sym_const(1));
    sym blocks = sym_max(sym_ceil_div(units, most), sym_const(1));
    return sym_scale(sym_max(sym_ceil_div(units, blocks), sym_const(1)), unit);
}

sym tile_most_rows(const schedule *plan)
{
    return sym_min(plan->tiles.row_block, plan->tiles.rows);
}

span tile_whole(schedule *plan, sym extent)
{
    lowering *lower = &plan->lower;
    return (span){extent, sym_const(0), loop_index(lower->fn, 0), lower_scalar(lower, extent)};
}

span tile_from_zero(schedule *plan, span over, sym most)
{
    lowering *lower = &plan->lower;
    if (sym_is(over.first, 0) && sym_same(over.extent, most))
        return over;
    loop_value *length = tile_length(lower->fn, over);
    return (span){lower_bind(lower, "length", length, sym_offset(most, 1)), sym_const(0),
                  loop_index(lower->fn, 0), length};
}

span tile_columns(schedule *plan, sym extent)
{
    return plan->tiles.splits_columns ? plan->columns : tile_whole(plan, extent);
}

sym tile_loop(schedule *plan, const char *name, span over)
{
    lowering *lower = &plan->lower;
    return lower_bind(lower, name, loop_for(lower->fn, LOOP_SERIAL, over.begin, over.end, 1),
                      over.extent);
}

sym tile_enter_row(schedule *plan, sym row)
{
    plan->lower.local_row = sym_sub(row, plan->rows.first);
    return sym_add(sym_mul(plan->batch, plan->tiles.rows), row);
}

sym tile_row_loop(schedule *plan)
{
    return tile_enter_row(plan, tile_loop(plan, "row", plan->rows));
}

void tile_emit_vector(lowering *lower, span over, loop_value *first_lane, int lanes, tile_body body,
                      void *context)
{
    sym index = lower_bind(lower, "column", first_lane, over.extent);
    lower->lane_symbol = sym_as_symbol(index);
    lower->lanes = lanes;
    lower->local_column = sym_sub(index, over.first);
    body(context, index);
    lower->lane_symbol = NULL;
    lower->lanes = 1;
    lower->mask = NULL;
}

/* Takes whole vectors off the front of the span. Returns whether anything can be left. */
static bool emit_whole_vectors(lowering *lower, span *over, int lanes, tile_body body,
                               void *context)
{
    loop_function *fn = lower->fn;
    bool has_rest = sym_known_divisor(over->extent) % lanes != 0;
    if (sym_range_of(over->extent).max < lanes)
        return has_rest;
    loop_value *end = has_rest ? loop_with_int(fn, LOOP_AND, over->end, -lanes) : over->end;
    loop_value *first =
        loop_for(fn, lanes > 1 ? LOOP_VECTOR : LOOP_SERIAL, over->begin, end, lanes);
    tile_emit_vector(lower, *over, first, lanes, body, context);
    loop_end(fn);
    over->begin = end;
    return has_rest;
}

void tile_wide_loop(schedule *plan, span over, int lanes, int wide, tile_body body, void *context)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    bool may_be_empty = sym_range_of(over.extent).min < 1;
    if (may_be_empty)
        loop_if(fn, loop_binary(fn, LOOP_LT, over.begin, over.end));
    if ((wide == lanes || emit_whole_vectors(lower, &over, wide, body, context)) &&
        emit_whole_vectors(lower, &over, lanes, body, context)) {
        loop_value *left = loop_convert(fn, tile_length(fn, over), DG_INT32);
        loop_if(fn, loop_with_int(fn, LOOP_NE, left, 0));
        lower->mask = loop_binary(fn, LOOP_LT, loop_lane(fn, DG_INT32, lanes), left);
        tile_emit_vector(lower, over, over.begin, lanes, body, context);
        loop_end(fn);
    }
    if (may_be_empty)
        loop_end(fn);
}

void tile_vector_loop(schedule *plan, span over, int lanes, tile_body body, void *context)
{
    tile_wide_loop(plan, over, lanes, lanes, body, context);
}

int tile_widest(const schedule *plan, int lanes, int vectors)
{
    int wide = lanes * vectors;
    return !plan->tiles.splits_columns || sym_known_divisor(plan->tiles.column_block) % wide == 0
               ? wide
               : lanes;
}

void tile_open_stage(schedule *plan)
{
    loop_if(plan->lower.fn, loop_int(plan->lower.fn, DG_BOOL, 1));
}

void tile_open_unless_noted(schedule *plan, sym key)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    ENSURE(plan->notes < RT_CHECKPOINT_WORD);
    loop_value *note = loop_address(fn, lower->scratch, DG_INT64, loop_index(fn, plan->notes++));
    loop_value *noted = lower_scalar(lower, sym_offset(key, 1)); /* Notes start as 0. */
    loop_if(fn, loop_binary(fn, LOOP_NE, loop_load_now(fn, note, DG_INT64), noted));
    loop_store(fn, note, noted, NULL);
}
