/* Brings a matmul's operands into the form that the microkernel reads, and calls it. */
#include "codegen/cpu/matmul/matmul.h"

#include "codegen/cpu/matmul/parts.h"
#include "codegen/cpu/transpose.h"

#define FEWEST_BLOCK_TILES 8
#define MOST_BLOCK_TILES 24
#define MOST_BLOCK_PANELS 4
#define MOST_BLOCK_DEPTH 16384

/* A right operand that is not packed ahead goes in pairs of panels, which wide loops fill. */
#define MOST_BLOCK_PAIRS 2

/* With so few rows, reading the right operand is most of the work. Its blocks are then wide and
 * shallow, as it lies in memory. */
#define FEW_ROWS 24
#define FEW_ROWS_PAIRS 4
#define FEW_ROWS_DEPTH 32

/* With fewer still, it is not packed at all. */
#define MOST_UNPACKED_ROWS 3
#define UNPACKED_PAIRS 8

static bool has_plain_rows(const fused_node *node)
{
    return node->storage != STORAGE_NONE || !(node->is_strided || node->is_ragged);
}

/* How many strips of that width and the whole depth fill half of the second cache. */
static sym count_fitting(const cpu_target *target, const fused_node *product, int width,
                         int64_t fewest, int64_t most)
{
    int64_t budget = target->l2_bytes / 2 / width / (int64_t)dg_dtype_size(product->dtype);
    sym fitting = sym_div(sym_const(budget), sym_max(fused_depth(product), sym_const(1)));
    return sym_min(sym_max(fitting, sym_const(fewest)), sym_const(most));
}

/* Weights stream past a block of left rows that stays in the cache. A right operand that must be
 * packed stays instead. Either way, threads split the columns when the rows are few. */
tiling matmul_tiling(const cpu_target *target, const fused_node *product)
{
    register_tile tile = register_tile_of(target, product->dtype);
    tiling tiles = tiling_of_product(product);
    sym rows = tiles.rows;
    sym most_tiles =
        count_fitting(target, product, tile.rows, FEWEST_BLOCK_TILES, MOST_BLOCK_TILES);
    tiles.row_block = tiling_even_block(rows, tile.rows, most_tiles);
    tiles.column_block = sym_const((int64_t)MOST_BLOCK_PANELS * tile.columns);
    if (product->weights)
        return tiles;
    sym is_wide =
        has_plain_rows(product->operands[1]) ? sym_le(rows, sym_const(FEW_ROWS)) : sym_const(0);
    sym is_widest = sym_and(is_wide, sym_le(rows, sym_const(MOST_UNPACKED_ROWS)));
    int pair = 2 * tile.columns;
    sym pairs = sym_max(sym_scale(is_wide, FEW_ROWS_PAIRS), sym_scale(is_widest, UNPACKED_PAIRS));
    pairs = sym_max(pairs, count_fitting(target, product, pair, 1, MOST_BLOCK_PAIRS));
    tiles.column_block = sym_scale(pairs, pair);
    tiles.depth_block = sym_select(is_wide, sym_const(FEW_ROWS_DEPTH), sym_const(MOST_BLOCK_DEPTH));
    tiles.rows_first = true;
    return tiles;
}

/* Opens a block that is skipped if this thread has just packed the same part of the same batch's
 * operand. The part is told by the offset of its first element. */
static void open_unless_packed(schedule *plan, span rows, span columns)
{
    sym row = sym_add(sym_mul(plan->batch, rows.extent), rows.first);
    tile_open_unless_noted(plan, sym_add(sym_mul(row, columns.extent), columns.first));
}

/* Where a column of the tile starts in its panel. */
static loop_value *packed_column(const matmul *mm, loop_value *column)
{
    loop_function *fn = mm->plan->lower.fn;
    loop_value *in_panel = loop_with_int(fn, LOOP_AND, column, mm->tile.columns - 1);
    loop_value *start = loop_fma(fn, loop_binary(fn, LOOP_SUB, column, in_panel),
                                 mm->given[MICROKERNEL_DEPTH], in_panel);
    return loop_address(fn, mm->packed, mm->product->dtype, start);
}

static void pack_right_vector(void *context, sym column)
{
    matmul *mm = context;
    lowering *lower = &mm->plan->lower;
    position place = mm->place;
    place.at[mm->rank - 1] = column;
    loop_value *value = lower_element(lower, mm->product->operands[1], &place);
    loop_value *start = packed_column(mm, lower_scalar(lower, lower->local_column));
    sym down = sym_scale(sym_sub(place.at[mm->rank - 2], mm->depths.first), mm->tile.columns);
    loop_store(lower->fn, lower_address(lower, start, mm->product->dtype, down),
               loop_splat(lower->fn, value, lower->lanes), NULL);
}

static void pack_right_columns(void *context, sym column)
{
    matmul *mm = context;
    mm->place.at[mm->rank - 2] = tile_loop(mm->plan, "depth", mm->depths);
    pack_right_vector(mm, column);
    loop_end(mm->plan->lower.fn);
}

/* What the last panel has beyond the operand is never used, but stale denormals would be slow. */
static void clear_last_panel(const matmul *mm)
{
    loop_function *fn = mm->plan->lower.fn;
    loop_value *size = loop_with_int(fn, LOOP_MUL, mm->given[MICROKERNEL_DEPTH], mm->tile.columns);
    loop_value *end = loop_binary(fn, LOOP_MUL, mm->given[MICROKERNEL_PANELS], size);
    loop_if(fn,
            loop_with_int(fn, LOOP_NE,
                          loop_with_int(fn, LOOP_AND, mm->columns.end, mm->tile.columns - 1), 0));
    loop_value *offset =
        loop_for(fn, LOOP_VECTOR, loop_binary(fn, LOOP_SUB, end, size), end, mm->tile.lanes);
    loop_store(fn, loop_address(fn, mm->packed, mm->product->dtype, offset),
               loop_splat(fn, loop_int(fn, mm->product->dtype, 0), mm->tile.lanes), NULL);
    loop_end(fn);
    loop_end(fn);
}

static transposed_block block_of(const matmul *mm, int operand, span rows, sym most_rows,
                                 span columns)
{
    return (transposed_block){.plan = mm->plan,
                              .node = mm->product->operands[operand],
                              .place = mm->place,
                              .row_axis = mm->rank - 2,
                              .column_axis = mm->rank - 1,
                              .rows = rows,
                              .most_rows = most_rows,
                              .columns = columns,
                              .lanes = mm->tile.lanes};
}

/* What a strip writes beyond its panel's depth is overwritten by those of the next panels. */
static void pack_right_transposed(const matmul *mm, sym most_depth)
{
    loop_function *fn = mm->plan->lower.fn;
    transposed_block block = block_of(mm, 1, mm->depths, most_depth, mm->columns);
    loop_value *width =
        loop_with_int(fn, LOOP_MUL, mm->given[MICROKERNEL_PANELS], mm->tile.columns);
    loop_value *column = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), width, block.lanes);
    transpose_strip(&block, column, packed_column(mm, column), loop_index(fn, mm->tile.columns));
    loop_end(fn);
}

/* Plain rows are read along their length. Otherwise a column is found once for its whole depth. */
static void pack_right_in_order(matmul *mm)
{
    schedule *plan = mm->plan;
    if (sym_known_divisor(mm->columns.extent) % mm->tile.columns != 0)
        clear_last_panel(mm);
    if (has_plain_rows(mm->product->operands[1])) {
        mm->place.at[mm->rank - 2] = tile_loop(plan, "depth", mm->depths);
        tile_vector_loop(plan, mm->columns, mm->tile.lanes, pack_right_vector, mm);
        loop_end(plan->lower.fn);
    } else {
        tile_vector_loop(plan, mm->columns, mm->tile.lanes, pack_right_columns, mm);
    }
}

static void pack_right(matmul *mm, sym most_depth)
{
    lowering *lower = &mm->plan->lower;
    loop_function *fn = lower->fn;
    sym overrun = sym_const((int64_t)mm->tile.lanes * mm->tile.columns);
    mm->packed =
        lower_scratch(lower, mm->product->dtype, sym_add(sym_mul(mm->width, most_depth), overrun));
    mm->given[MICROKERNEL_RIGHT] = mm->packed;
    open_unless_packed(mm->plan, mm->depths, mm->columns);
    loop_if(fn, loop_with_int(fn, LOOP_NE, mm->given[MICROKERNEL_DEPTH], 0));
    if (mm->right_axis == mm->rank - 2)
        pack_right_transposed(mm, most_depth);
    else
        pack_right_in_order(mm);
    loop_end(fn);
    loop_end(fn);
}

static void pack_left_vector(void *context, sym k)
{
    matmul *mm = context;
    lowering *lower = &mm->plan->lower;
    position place = mm->place;
    place.at[mm->rank - 1] = k;
    lower_store(lower, mm->packed, sym_add(sym_mul(lower->local_row, mm->depth), k),
                lower_element(lower, mm->product->operands[0], &place));
}

static void pack_left_in_order(matmul *mm)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    mm->packed = lower_scratch(lower, mm->product->dtype, sym_mul(tile_most_rows(plan), mm->depth));
    position_unflatten(&mm->place, &mm->product->shape, 0, mm->rank - 1, tile_row_loop(plan));
    int lanes = sym_is(mm->depth, 1) ? 1 : cpu_lanes(plan->target);
    tile_vector_loop(plan, mm->depths, lanes, pack_left_vector, mm);
    loop_end(lower->fn);
}

static void pack_left(matmul *mm)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    const fused_node *left = mm->product->operands[0];
    sym stride = mm->depth;
    mm->depths = tile_whole(plan, mm->depth);
    open_unless_packed(plan, plan->rows, mm->depths);
    if (sym_same(plan->tiles.rows, left->shape.sizes[mm->rank - 2]) &&
        fused_unit_axis(lower->env, left) == mm->rank - 2) {
        position_unflatten(&mm->place, &left->shape, 0, mm->rank - 2, plan->batch);
        transposed_block block = block_of(mm, 0, plan->rows, tile_most_rows(plan), mm->depths);
        stride = sym_offset(lower_round_up(stride, block.lanes), block.lanes);
        mm->packed = transpose_block(&block, stride);
    } else {
        pack_left_in_order(mm);
    }
    loop_end(lower->fn);
    mm->given[MICROKERNEL_LEFT] = mm->packed;
    mm->given[MICROKERNEL_LEFT_STRIDE] = lower_scalar(lower, stride);
}

/* The left operand is read where it lies if its rows are contiguous and evenly spaced. */
static bool find_left_rows(matmul *mm)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    sym row = position_new_index(lower->env, "row", plan->tiles.rows);
    position place = {0};
    position_unflatten(&place, &mm->product->shape, 0, mm->rank - 1,
                       sym_add(sym_mul(plan->batch, plan->tiles.rows), row));
    sym k = place.at[mm->rank - 1] = position_new_index(lower->env, "depth", mm->depth);
    const fused_node *node = position_follow(mm->product->operands[0], &place);
    if (!node->is_live || node->storage == STORAGE_NONE)
        return false;

    lower->local_row = sym_sub(row, plan->rows.first);
    memory_place stored = lower_locate(lower, node, &place);
    sym step = sym_const(1);
    sym stride = sym_const(0);
    if (!position_take_step(&stored.offset, k, &step) || !sym_is(step, 1) ||
        !position_take_step(&stored.offset, row, &stride))
        return false;
    mm->given[MICROKERNEL_LEFT] = lower_address(
        lower, stored.base, node->dtype, sym_add(stored.offset, sym_mul(plan->rows.first, stride)));
    mm->given[MICROKERNEL_LEFT_STRIDE] = lower_scalar(lower, stride);
    return true;
}

static void multiply(matmul *mm)
{
    lowering *lower = &mm->plan->lower;
    loop_call(lower->fn, lower_argument(lower, ARGUMENT_MICROKERNEL, mm->product), mm->given,
              MICROKERNEL_PARAMETER_COUNT);
}

static void multiply_in_blocks(matmul *mm, sym block)
{
    lowering *lower = &mm->plan->lower;
    loop_function *fn = lower->fn;
    /* Without any depth, one empty block still writes the zeros. */
    loop_value *count = lower_scalar(lower, sym_max(sym_ceil_div(mm->depth, block), sym_const(1)));
    loop_value *index = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), count, 1);
    mm->depths = tile_block(lower, "first_depth", index, block, mm->depth);
    mm->given[MICROKERNEL_DEPTH] = tile_length(fn, mm->depths);
    mm->given[MICROKERNEL_CONTINUES] = index;
    mm->given[MICROKERNEL_LEFT] =
        loop_address(fn, mm->given[MICROKERNEL_LEFT], mm->product->dtype, mm->depths.begin);
    pack_right(mm, sym_min(block, mm->depth));
    multiply(mm);
    loop_end(fn);
}

static void multiply_packed(matmul *mm)
{
    lowering *lower = &mm->plan->lower;
    const fused_node *product = mm->product;
    sym block = mm->plan->tiles.depth_block;
    if (!sym_is(block, 0) && sym_range_of(sym_sub(block, mm->depth)).min < 0) {
        multiply_in_blocks(mm, block);
        return;
    }
    mm->depths = tile_whole(mm->plan, mm->depth);
    mm->given[MICROKERNEL_DEPTH] = mm->depths.end;
    mm->given[MICROKERNEL_CONTINUES] = loop_index(lower->fn, 0);
    if (product->weights)
        mm->given[MICROKERNEL_RIGHT] =
            lower_address(lower, lower_argument(lower, ARGUMENT_WEIGHTS, product), product->dtype,
                          sym_mul(mm->columns.first, mm->depth));
    else
        pack_right(mm, mm->depth);
    multiply(mm);
}

static void multiply_if(matmul *mm, sym condition, void (*emit)(matmul *mm))
{
    if (sym_is(condition, 0))
        return;
    loop_if(mm->plan->lower.fn, lower_condition(&mm->plan->lower, condition));
    emit(mm);
    loop_end(mm->plan->lower.fn);
}

void matmul_emit(schedule *plan, const fused_node *product)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    int rank = product->shape.rank;
    matmul mm = {plan,
                 product,
                 register_tile_of(plan->target, product->dtype),
                 rank,
                 fused_depth(product),
                 .columns = tile_columns(plan, product->shape.sizes[rank - 1])};
    mm.width = lower_round_up(mm.columns.extent, mm.tile.columns);
    if (plan->tiles.splits_columns)
        mm.width = sym_min(mm.width, plan->tiles.column_block);
    loop_value *count = tile_length(fn, mm.columns);
    mm.given[MICROKERNEL_PANELS] = loop_with_int(
        fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, count, mm.tile.columns - 1), mm.tile.columns);
    /* Rows that are a power of two apart would compete for the same places in the cache. */
    sym stride = sym_offset(mm.width, mm.tile.columns);
    mm.given[MICROKERNEL_PRODUCT] =
        lower_declare_local(lower, product, rank - 1, tile_most_rows(plan), stride);
    mm.given[MICROKERNEL_PRODUCT_STRIDE] = lower_scalar(lower, stride);
    mm.given[MICROKERNEL_ROWS] = tile_length(fn, plan->rows);
    mm.given[MICROKERNEL_PREFETCHES] = loop_index(fn, product->weights != NULL);
    if (!find_left_rows(&mm))
        pack_left(&mm);

    mm.place = (position){0};
    if (!product->shares_right)
        position_unflatten(&mm.place, &product->shape, 0, rank - 2, plan->batch);
    mm.right_axis = product->weights ? -1 : fused_unit_axis(lower->env, product->operands[1]);
    sym is_unpacked = sym_const(0);
    if (mm.right_axis >= rank - 2 && dtype_is_float(product->dtype))
        is_unpacked = sym_and(sym_le(plan->tiles.rows, sym_const(MOST_UNPACKED_ROWS)),
                              sym_gt(mm.depth, sym_const(0)));
    multiply_if(&mm, is_unpacked, matmul_emit_unpacked);
    multiply_if(&mm, sym_not(is_unpacked), multiply_packed);
}
