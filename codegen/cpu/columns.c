/* Reductions of long columns. A task walks down a band of them a few rows at a time, so that it
 * reads memory in the order in which it lies, and keeps its totals in scratch memory. */
#include "codegen/cpu/checkpoint.h"
#include "codegen/cpu/schedule.h"
#include "codegen/loop/primitive.h"

#define TASK_COLUMNS 512
#define TASK_ELEMENTS 8192
#define ROWS_AT_A_TIME 8

typedef struct band {
    schedule *plan;
    const fused_node *node;
    shape window; /* The source's sizes along the reduced axes, and 1 along the others. */
    int flat;
    position place;
    loop_value *totals;
    dg_dtype total_dtype;
    span rows;
} band;

static void clear_totals(void *context, sym column)
{
    (void)column;
    const band *work = context;
    lowering *lower = &work->plan->lower;
    lower_store(lower, work->totals, lower->local_column,
                primitive_identity(lower->fn, work->node->ir->combine, work->total_dtype));
}

static void add_rows(void *context, sym column)
{
    const band *work = context;
    lowering *lower = &work->plan->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = work->node;
    accumulator part = accumulator_new(lower, node, lower->lanes, sym_const(ROWS_AT_A_TIME));
    position place = {0};
    position_unflatten(&place, &work->window, 0, work->flat,
                       tile_loop(work->plan, "reduced", work->rows));
    for (int axis = 0; axis < work->flat; axis++)
        place.at[axis] = sym_add(place.at[axis], work->place.at[axis]);
    position_unflatten(&place, &node->shape, work->flat, node->shape.rank, column);
    accumulator_add(lower, &part, lower_element(lower, node->operands[0], &place), NULL);
    loop_end(fn);

    loop_value *total = lower_load(lower, work->totals, work->total_dtype, lower->local_column);
    loop_value *added = loop_convert(fn, accumulator_value(lower, &part), work->total_dtype);
    lower_store(lower, work->totals, lower->local_column,
                primitive_binary(fn, node->ir->combine, total, added));
}

static void store_totals(void *context, sym column)
{
    const band *work = context;
    lowering *lower = &work->plan->lower;
    const fused_node *node = work->node;
    position place = work->place;
    position_unflatten(&place, &node->shape, work->flat, node->shape.rank, column);
    memory_place stored = lower_locate(lower, node, &place);
    loop_value *total = lower_load(lower, work->totals, work->total_dtype, lower->local_column);
    lower_store(lower, stored.base, stored.offset, loop_convert(lower->fn, total, node->dtype));
}

static void sweep(band *work, int wide, tile_body body)
{
    schedule *plan = work->plan;
    tile_open_stage(plan);
    tile_wide_loop(plan, plan->columns, cpu_lanes(plan->target), wide, body, work);
    loop_end(plan->lower.fn);
}

sym columns_emit(schedule *plan, const fused_stage *stage)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = stage->node;
    const shape *sizes = &node->shape;
    band work = {plan, node, fused_window(node), .flat = node->flat_from};
    sym height = shape_numel(&work.window);
    plan->tiles =
        tiling_of_matrix(shape_span(sizes, 0, work.flat), shape_span(sizes, work.flat, sizes->rank),
                         TASK_ELEMENTS, TASK_COLUMNS);
    plan->tiles.row_block = sym_max(sym_div(plan->tiles.row_block, height), sym_const(1));
    sym tasks = tile_locate(plan);
    work.total_dtype = accumulator_dtype(node, height);
    work.totals = lower_scratch(lower, work.total_dtype, sym_const(TASK_COLUMNS));

    int lanes = cpu_lanes(plan->target);
    sym step = sym_const(ROWS_AT_A_TIME);
    loop_value *progress = checkpoint_begin(lower, sym_scale(height, TASK_COLUMNS));
    position_unflatten(&work.place, sizes, 0, work.flat, tile_row_loop(plan));
    sweep(&work, lanes, clear_totals);
    loop_value *block = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                                 lower_scalar(lower, sym_ceil_div(height, step)), 1);
    work.rows = tile_block(lower, "first_reduced", block, step, height);
    sweep(&work, node->is_plain ? lanes * WIDE_VECTORS : lanes, add_rows);
    checkpoint_after(lower, progress, sym_scale(step, TASK_COLUMNS));
    loop_end(fn);
    sweep(&work, lanes, store_totals);
    loop_end(fn);
    return tasks;
}
