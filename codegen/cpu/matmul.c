/* Brings a matmul's operands into the form that the microkernel reads, and calls it. */
#include "base/error.h"
#include "base/integer.h"
#include "codegen/cpu/microkernel.h"
#include "codegen/cpu/schedule.h"
#include "runtime/abi.h"

#define FEWEST_BLOCK_TILES 8
#define MOST_BLOCK_TILES 24
#define MOST_BLOCK_PANELS 4

typedef struct matmul {
    schedule *plan;
    const fused_node *product;
    register_tile tile;
    int rank;
    sym depth;
    span columns;
    loop_value *packed; /* Where the operand being packed goes. */
    position place;     /* In that operand. */
} matmul;

static sym depth_of(const fused_node *product)
{
    return product->operands[0]->shape.sizes[product->shape.rank - 1];
}

/* How many lines of that many bytes for each step of depth fill half of the second cache. */
static sym count_fitting(const cpu_target *target, const fused_node *product, int width,
                         int64_t fewest, int64_t most)
{
    int64_t budget = target->l2_bytes / 2 / width / (int64_t)dg_dtype_size(product->dtype);
    sym fitting = sym_div(sym_const(budget), sym_max(depth_of(product), sym_const(1)));
    return sym_min(sym_max(fitting, sym_const(fewest)), sym_const(most));
}

/* Blocks of at most `most` units, all about the same size, so that none is a sliver. */
static sym even_block(sym extent, int unit, sym most)
{
    sym units = sym_max(sym_ceil_div(extent, sym_const(unit)), sym_const(1));
    sym blocks = sym_max(sym_ceil_div(units, most), sym_const(1));
    return sym_scale(sym_max(sym_ceil_div(units, blocks), sym_const(1)), unit);
}

/* Weights stream past a block of left rows that stays in the cache. A right operand that must be
 * packed stays instead. Either way, threads split the columns when the rows are few. */
tiling matmul_tiling(const cpu_target *target, const fused_node *product)
{
    register_tile tile = microkernel_tile(target, product->dtype);
    const shape *sizes = &product->shape;
    int first_row_axis = product->shares_right ? 0 : sizes->rank - 2;
    sym rows = shape_span(sizes, first_row_axis, sizes->rank - 1);
    sym most_tiles =
        count_fitting(target, product, tile.rows, FEWEST_BLOCK_TILES, MOST_BLOCK_TILES);
    sym panels = product->weights
                     ? sym_const(MOST_BLOCK_PANELS)
                     : count_fitting(target, product, tile.columns, 2, MOST_BLOCK_PANELS);
    return (tiling){.batches = shape_span(sizes, 0, first_row_axis),
                    .rows = rows,
                    .row_block = even_block(rows, tile.rows, most_tiles),
                    .splits_columns = true,
                    .columns = sizes->sizes[sizes->rank - 1],
                    .column_block = sym_scale(panels, tile.columns),
                    .rows_first = !product->weights};
}

/* Opens a block that is skipped if this thread's previous task has done the same. */
static void open_unless_noted(schedule *plan, loop_value *key)
{
    loop_function *fn = plan->lower.fn;
    ENSURE(plan->notes < RT_SCRATCH_HEADER_BYTES / (int)sizeof(int64_t));
    loop_value *note =
        loop_address(fn, plan->lower.scratch, DG_INT64, loop_index(fn, plan->notes++));
    loop_if(fn, loop_binary(fn, LOOP_NE, loop_load_now(fn, note, DG_INT64), key));
    loop_store(fn, note, key, NULL);
}

static void pack_right_columns(void *context, sym column)
{
    matmul *mm = context;
    lowering *lower = &mm->plan->lower;
    loop_function *fn = lower->fn;
    dg_dtype dtype = mm->product->dtype;
    /* A vector may be narrower than a panel. */
    sym width = sym_const(mm->tile.columns);
    sym in_panel = sym_mod(lower->local_column, width);
    sym start = sym_add(sym_mul(sym_sub(lower->local_column, in_panel), mm->depth), in_panel);
    position place = mm->place;
    place.at[mm->rank - 1] = column;
    place.at[mm->rank - 2] = lower_loop(lower, "depth", mm->depth);
    loop_value *value = lower_element(lower, mm->product->operands[1], &place);
    sym offset = sym_add(start, sym_mul(place.at[mm->rank - 2], width));
    loop_store(fn, lower_address(lower, mm->packed, dtype, offset),
               loop_splat(fn, value, lower->lanes), NULL);
    lower_loop_end(lower, mm->depth);
}

/* What the last panel has beyond the operand is never used, but stale denormals would be slow. */
static void clear_last_panel(matmul *mm, loop_value *panels)
{
    lowering *lower = &mm->plan->lower;
    loop_function *fn = lower->fn;
    loop_value *size = lower_scalar(lower, sym_scale(mm->depth, mm->tile.columns));
    loop_value *end = loop_binary(fn, LOOP_MUL, panels, size);
    loop_value *begin = loop_max(fn, loop_binary(fn, LOOP_SUB, end, size), loop_index(fn, 0));
    loop_value *offset = loop_for(fn, LOOP_VECTOR, begin, end, mm->tile.lanes);
    loop_store(fn, loop_address(fn, mm->packed, mm->product->dtype, offset),
               loop_splat(fn, loop_int(fn, mm->product->dtype, 0), mm->tile.lanes), NULL);
    loop_end(fn);
}

static loop_value *prepare_right(matmul *mm, sym width, loop_value *panels)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    const fused_node *product = mm->product;
    if (product->weights)
        return lower_address(lower, lower_argument(lower, ARGUMENT_WEIGHTS, product),
                             product->dtype, sym_mul(mm->columns.first, mm->depth));
    mm->packed = lower_scratch(lower, product->dtype, sym_mul(width, mm->depth));
    mm->place = (position){0};
    if (!product->shares_right)
        position_unflatten(&mm->place, &product->shape, 0, mm->rank - 2, plan->batch);
    open_unless_noted(plan, plan->column_key);
    if (sym_known_divisor(mm->columns.extent) % mm->tile.columns != 0)
        clear_last_panel(mm, panels);
    tile_vector_loop(plan, mm->columns, mm->tile.lanes, pack_right_columns, mm);
    loop_end(lower->fn);
    return mm->packed;
}

static void pack_left_elements(void *context, sym k)
{
    matmul *mm = context;
    lowering *lower = &mm->plan->lower;
    position place = mm->place;
    place.at[mm->rank - 1] = k;
    lower_store(lower, mm->packed, sym_add(sym_mul(lower->local_row, mm->depth), k),
                lower_element(lower, mm->product->operands[0], &place));
}

static void pack_left(matmul *mm)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    mm->packed = lower_scratch(lower, mm->product->dtype, sym_mul(tile_most_rows(plan), mm->depth));
    open_unless_noted(plan, plan->row_key);
    position_unflatten(&mm->place, &mm->product->shape, 0, mm->rank - 1, tile_row_loop(plan));
    int lanes = sym_is(mm->depth, 1) ? 1 : cpu_lanes(plan->target);
    tile_vector_loop(plan, tile_whole(plan, mm->depth), lanes, pack_left_elements, mm);
    loop_end(lower->fn);
    loop_end(lower->fn);
}

/* Takes the multiple of the index out of `sum`. An index that is always 0 has any step. */
static bool take_step(sym *sum, sym index, sym *step)
{
    return sym_is_const(index) || sym_split_linear(*sum, sym_as_symbol(index), step, sum);
}

/* The left operand is read where it lies if its rows are contiguous and evenly spaced. */
static bool find_left_rows(const matmul *mm, loop_value **first_row, sym *stride)
{
    schedule *plan = mm->plan;
    lowering *lower = &plan->lower;
    sym row = position_new_index(lower->env, "row", plan->tiles.rows);
    position place = {0};
    position_unflatten(&place, &mm->product->shape, 0, mm->rank - 1,
                       sym_add(sym_mul(plan->batch, plan->tiles.rows), row));
    sym k = place.at[mm->rank - 1] = position_new_index(lower->env, "depth", mm->depth);
    const fused_node *node = mm->product->operands[0];
    for (; node->is_live && node->storage == STORAGE_NONE && fused_is_view(node);
         node = node->operands[0])
        place = position_in_source(node, &place);
    if (!node->is_live || node->storage == STORAGE_NONE)
        return false;

    lower->local_row = sym_sub(row, plan->rows.first);
    memory_place stored = lower_locate(lower, node, &place);
    sym step = sym_const(1);
    *stride = sym_const(0);
    if (!take_step(&stored.offset, k, &step) || !sym_is(step, 1) ||
        !take_step(&stored.offset, row, stride))
        return false;
    *first_row = lower_address(lower, stored.base, node->dtype,
                               sym_add(stored.offset, sym_mul(plan->rows.first, *stride)));
    return true;
}

void matmul_emit(schedule *plan, const fused_node *product)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    int rank = product->shape.rank;
    matmul mm = {
        plan, product,           microkernel_tile(plan->target, product->dtype),
        rank, depth_of(product), .columns = tile_columns(plan, product->shape.sizes[rank - 1])};
    sym width = lower_round_up(mm.columns.extent, mm.tile.columns);
    if (plan->tiles.splits_columns)
        width = sym_min(width, plan->tiles.column_block);
    loop_value *count = loop_binary(fn, LOOP_SUB, mm.columns.end, mm.columns.begin);
    loop_value *panels = loop_with_int(
        fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, count, mm.tile.columns - 1), mm.tile.columns);

    loop_value *given[MICROKERNEL_PARAMETER_COUNT] = {0};
    sym left_stride = sym_const(0);
    if (!find_left_rows(&mm, &given[MICROKERNEL_LEFT], &left_stride)) {
        pack_left(&mm);
        given[MICROKERNEL_LEFT] = mm.packed;
        left_stride = mm.depth;
    }
    given[MICROKERNEL_RIGHT] = prepare_right(&mm, width, panels);
    given[MICROKERNEL_PRODUCT] =
        lower_declare_local(lower, product, rank - 1, tile_most_rows(plan), width);
    given[MICROKERNEL_LEFT_STRIDE] = lower_scalar(lower, left_stride);
    given[MICROKERNEL_PRODUCT_STRIDE] = lower_scalar(lower, width);
    given[MICROKERNEL_ROWS] = loop_binary(fn, LOOP_SUB, plan->rows.end, plan->rows.begin);
    given[MICROKERNEL_DEPTH] = lower_scalar(lower, mm.depth);
    given[MICROKERNEL_PANELS] = panels;
    loop_call(fn, lower_argument(lower, ARGUMENT_MICROKERNEL, product), given,
              MICROKERNEL_PARAMETER_COUNT);
}
