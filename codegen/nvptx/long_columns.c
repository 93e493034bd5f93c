/* Spreads the reduction or scan of a few long columns over many thread blocks. A thread takes one
 * part of one fiber, and neighbouring threads take neighbouring fibers. One launch leaves each
 * part's total in the partial results, and the next goes on from those. */
#include "codegen/nvptx/schedule.h"

#define MIN_PART_DEPTH 256

/* Fewer would not pay for a second launch. */
#define MIN_PARTS 8

_Static_assert(sizeof(int64_t) * MAX_FIBER_TASKS * RT_GPU_THREADS <= RT_GPU_PARTIAL_BYTES,
               "each thread's total must fit");

static sym count_fibers(const kernel_stage *stage)
{
    return sym_mul(stage_extent(stage, ROLE_ROW), stage_extent(stage, ROLE_COLUMN));
}

/* The thread's work. Its number is its part times the fibers, plus its fiber. */
typedef struct column_item {
    loop_value *number;
    loop_value *fibers;
    loop_value *fiber;
    loop_value *part;
} column_item;

/* Opens a block for the thread's item, if it has one, and starts the total. */
static column_item open_item(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const kernel_axis *const *axes = nest->stage->axes;
    span items = nest_span_of(nest, step->axis);
    column_item item = {loop_binary(fn, LOOP_ADD, items.begin, team_member(fn, fn->threads)),
                        .fibers = lower_scalar(lower, count_fibers(nest->stage))};
    loop_if(fn, loop_binary(fn, LOOP_LT, item.number, items.end));
    item.fiber = loop_binary(fn, LOOP_REM, item.number, item.fibers);
    item.part = loop_binary(fn, LOOP_DIV, item.number, item.fibers);
    loop_value *columns = lower_scalar(lower, axes[ROLE_COLUMN]->extent);
    lower_set_index(lower, axes[ROLE_ROW]->index, loop_binary(fn, LOOP_DIV, item.fiber, columns));
    lower_set_index(lower, axes[ROLE_COLUMN]->index,
                    loop_binary(fn, LOOP_REM, item.fiber, columns));
    gpu_begin_total(nest, axes[ROLE_DEPTH]->extent, 1);
    return item;
}

/* Opens a loop over the item's part of the depth. The step's amount is a part's length. */
static void open_part(loop_nest *nest, const schedule_step *step, column_item item)
{
    span part = span_block(&nest->lower, nest_span(nest, ROLE_DEPTH), item.part, step->amount);
    lower_set_index(&nest->lower, part.index,
                    loop_for(nest->lower.fn, LOOP_SERIAL, part.begin, part.end, 1));
}

static void emit_totals(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    const kernel_operand *source = &nest->stage->operands[0];
    column_item item = open_item(nest, step);
    open_part(nest, step, item);
    accumulator_add(lower, &nest->total, lower_element(lower, source->node, &source->pos), NULL);
    loop_end(lower->fn);
    loop_store(lower->fn, gpu_partial_total(nest, item.number),
               loop_get(lower->fn, nest->total.variable), NULL);
    loop_end(lower->fn);
}

static void join_parts(loop_nest *nest, column_item item, loop_value *count)
{
    loop_function *fn = nest->lower.fn;
    loop_value *part = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), count, 1);
    gpu_join_total(nest, loop_fma(fn, part, item.fibers, item.fiber));
    loop_end(fn);
}

/* The step's amount is the number of parts. */
static void emit_result(loop_nest *nest, const schedule_step *step)
{
    column_item item = open_item(nest, step);
    join_parts(nest, item, lower_scalar(&nest->lower, step->amount));
    nest_store_result(nest, loop_get(nest->lower.fn, nest->total.variable));
    loop_end(nest->lower.fn);
}

static void emit_scan(loop_nest *nest, const schedule_step *step)
{
    column_item item = open_item(nest, step);
    join_parts(nest, item, item.part);
    open_part(nest, step, item);
    nest_emit_element(nest);
    loop_end(nest->lower.fn);
    loop_end(nest->lower.fn);
}

static const step_routine part_of_column = {"a part of a column", emit_totals};
static const step_routine joined_totals = {"the parts' totals", emit_result};
static const step_routine scan_of_part = {"scan after the earlier parts", emit_scan};

static void add_launch(schedule *sched, sym items, const step_routine *routine, sym amount)
{
    const kernel_axis *axis = kernel_new_axis(sched->kernel, "item", items);
    ADD_STEP(sched, PARALLEL, .amount = sym_const(sched->threads), .axis = axis);
    ADD_STEP(sched, MICROKERNEL, .routine = routine, .amount = amount, .axis = axis);
}

schedule *gpu_spread_long_columns(schedule *first)
{
    const kernel_stage *stage = schedule_stage(first);
    sym depth = stage_extent(stage, ROLE_DEPTH);
    sym fibers = count_fibers(stage);
    sym parts = gpu_fiber_parts(first, sym_ceil_div(fibers, sym_const(first->threads)),
                                sym_div(depth, sym_const(MIN_PART_DEPTH)));
    sym spreads = sym_ge(parts, sym_const(MIN_PARTS));
    if (sym_range_of(spreads).max == 0)
        return first;
    sym length = sym_max(sym_ceil_div(depth, parts), sym_const(1));
    parts = sym_ceil_div(depth, length);
    add_launch(schedule_launch_if(first, spreads), sym_mul(parts, fibers), &part_of_column, length);
    if (stage->op == KERNEL_SCAN)
        add_launch(schedule_launch_if(first, spreads), sym_mul(parts, fibers), &scan_of_part,
                   length);
    else
        add_launch(schedule_launch_if(first, spreads), fibers, &joined_totals, parts);
    return schedule_launch_if(first, sym_not(spreads));
}
