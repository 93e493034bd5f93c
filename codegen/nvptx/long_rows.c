/* Spreads a few long rows over many thread blocks. Blocks cannot wait for each other, so each stage
 * is a launch, and a reduction has a second launch that combines the blocks' totals. Local values
 * have no memory that outlives a launch: a map's are recomputed where they are read, and a
 * reduction's are stored with the partial results. */
#include "codegen/nvptx/schedule.h"

#define MIN_PART_DEPTH 8192
#define PART_UNIT RT_GPU_THREADS

/* The partial results have one area for the tasks' totals, and then one for each stage's
 * results. */
#define AREA_BYTES ((int64_t)MAX_FIBER_TASKS * (int64_t)sizeof(int64_t))

static sym row_length(const kernel_stage *stage)
{
    return stage->op == KERNEL_SCAN
               ? stage_extent(stage, ROLE_DEPTH)
               : sym_mul(stage_extent(stage, ROLE_OUTER), stage_extent(stage, ROLE_COLUMN));
}

static bool is_local(const fused_node *node)
{
    return node && node->storage == STORAGE_LOCAL;
}

static void declare_locals(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    const kernel_ir *kernel = nest->sched->kernel;
    for (int i = 0; i < kernel->stages.count; i++) {
        const kernel_stage *stage = kernel->stages.items[i];
        if (is_local(stage->mapped.node))
            lower_inline(lower, stage->mapped.node);
        if (!is_local(stage->result.node))
            continue;
        loop_value *area = loop_address(lower->fn, gpu_partials(lower->fn), DG_UINT8,
                                        loop_index(lower->fn, (1 + i) * AREA_BYTES));
        lower_declare_local(lower, stage->result.node,
                            (memory_ref){area, stage->axes[ROLE_ROW]->index},
                            stage->result.node->shape.rank, sym_const(0));
    }
}

void gpu_begin_total(loop_nest *nest, sym terms, int lanes)
{
    dg_dtype dtype = fused_total_dtype(nest->stage->result.node, terms);
    nest->total = accumulator_new(&nest->lower, stage_combine(nest->stage), dtype, lanes);
}

loop_value *gpu_partial_total(loop_nest *nest, loop_value *number)
{
    loop_function *fn = nest->lower.fn;
    return loop_address(fn, gpu_partials(fn), nest->total.variable->dtype, number);
}

void gpu_join_total(loop_nest *nest, loop_value *number)
{
    loop_value *total = loop_load_ordered(nest->lower.fn, gpu_partial_total(nest, number),
                                          nest->total.variable->dtype);
    accumulator_add(&nest->lower, &nest->total, total, NULL);
}

static void take_elements(void *context)
{
    loop_nest *nest = context;
    lowering *lower = &nest->lower;
    const kernel_stage *stage = nest->stage;
    if (stage->mapped.node && !is_local(stage->mapped.node))
        lower_produce(lower, stage->mapped.node, &stage->mapped.pos);
    if (stage->result.node)
        accumulator_add(lower, &nest->total,
                        lower_element(lower, stage->operands[0].node, &stage->operands[0].pos),
                        NULL);
}

/* The step's axis is a scan's depth, or else the outer axis fused with the vectors of columns. */
static void take_part(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const kernel_axis *inner = step->axis->inner ? step->axis->inner : step->axis;
    span part = nest_span_of(nest, step->axis);
    if (inner->limit.node)
        part.end = loop_min(fn, part.end, nest_span_of(nest, inner).end);
    loop_value *first = loop_binary(fn, LOOP_ADD, part.begin, team_member(fn, fn->threads));
    loop_if(fn, loop_binary(fn, LOOP_LT, first, part.end));
    loop_value *vector = loop_for(fn, LOOP_SERIAL, first, part.end, fn->threads);
    if (step->axis->inner) {
        lower_set_index(lower, part.index, vector);
        vector = nest_enter_fused(nest, step->axis);
    }
    span_emit_vector(lower, inner->index, vector, step->lanes, take_elements, nest);
    loop_end(fn);
    loop_end(fn);
}

static void emit_part(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    declare_locals(nest);
    if (nest->stage->result.node)
        gpu_begin_total(nest, row_length(nest->stage), step->lanes);
    take_part(nest, step);
    if (!nest->stage->result.node)
        return;
    loop_value *total = team_reduce(fn, fn->threads, nest->total.combine,
                                    accumulator_across_lanes(lower, &nest->total));
    loop_if(fn, loop_with_int(fn, LOOP_EQ, team_member(fn, fn->threads), 0));
    loop_store(fn, gpu_partial_total(nest, lower->task), total, NULL);
    loop_end(fn);
}

/* The block, which is one warp, combines the totals of the tasks from `first` to `end`. */
static void join_totals(loop_nest *nest, loop_value *first, loop_value *end)
{
    loop_function *fn = nest->lower.fn;
    gpu_begin_total(nest, row_length(nest->stage), 1);
    loop_value *total = nest->total.variable;
    loop_value *task =
        loop_for(fn, LOOP_SERIAL, loop_binary(fn, LOOP_ADD, first, team_member(fn, WARP_THREADS)),
                 end, WARP_THREADS);
    gpu_join_total(nest, task);
    loop_end(fn);
    loop_set(fn, total, warp_reduce(fn, WARP_THREADS, nest->total.combine, loop_get(fn, total)));
}

static void emit_result(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    loop_value *parts = lower_scalar(&nest->lower, step->amount);
    loop_value *first = loop_binary(fn, LOOP_MUL, nest->lower.task, parts);
    declare_locals(nest);
    join_totals(nest, first, loop_binary(fn, LOOP_ADD, first, parts));
    loop_if(fn, loop_with_int(fn, LOOP_EQ, team_member(fn, WARP_THREADS), 0));
    nest_store_result(nest, loop_get(fn, nest->total.variable));
    loop_end(fn);
}

static void emit_scan(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    loop_value *task = nest->lower.task;
    loop_value *part = loop_binary(fn, LOOP_REM, task, lower_scalar(&nest->lower, step->amount));
    join_totals(nest, loop_binary(fn, LOOP_SUB, task, part), task);
    gpu_warp_scan.emit(nest, step);
}

static const step_routine part_of_row = {"a part of a row", emit_part};
static const step_routine joined_totals = {"the parts' totals", emit_result};
static const step_routine scan_of_part = {"warp scan after the earlier parts", emit_scan};

/* A task takes one row, or if an axis is given, `length` indices of that axis in one row. */
static void add_tasks(schedule *sched, const kernel_axis *axis, sym length)
{
    if (axis)
        ADD_STEP(sched, PARALLEL, .amount = length, .axis = axis);
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(1));
}

static void add_launches(schedule *first, sym condition, int number, sym parts)
{
    const kernel_stage *stage = first->kernel->stages.items[number];
    if (!stage->result.node && is_local(stage->mapped.node))
        return;
    bool scans = stage->op == KERNEL_SCAN;
    int lanes = scans ? 1 : gpu_column_lanes(first->kernel, stage, false);
    schedule *sched = schedule_launch_if(first, condition);
    sched->stage = number;
    const kernel_axis *axis =
        scans ? stage->axes[ROLE_DEPTH] : schedule_fuse(sched, ROLE_OUTER, ROLE_COLUMN, lanes);
    sym length = sym_scale(
        sym_max(sym_ceil_div(axis->extent, sym_scale(parts, PART_UNIT)), sym_const(1)), PART_UNIT);
    add_tasks(sched, axis, length);
    ADD_STEP(sched, MICROKERNEL, .routine = &part_of_row, .lanes = lanes, .axis = axis);
    if (!stage->result.node)
        return;
    sched = schedule_launch_if(first, condition);
    sched->stage = number;
    sched->threads = WARP_THREADS;
    add_tasks(sched, scans ? axis : NULL, length);
    ADD_STEP(sched, MICROKERNEL, .routine = scans ? &scan_of_part : &joined_totals,
             .amount = sym_ceil_div(axis->extent, length));
}

schedule *gpu_spread_long_rows(schedule *first)
{
    const kernel_ir *kernel = first->kernel;
    sym longest = sym_const(0);
    for (int i = 0; i < kernel->stages.count; i++)
        longest = sym_max(longest, row_length(kernel->stages.items[i]));
    sym parts = gpu_fiber_parts(first, schedule_extent(first, ROLE_ROW),
                                sym_div(longest, sym_const(MIN_PART_DEPTH)));
    sym spreads = sym_gt(parts, sym_const(1));
    for (int i = 0; i < kernel->stages.count && sym_range_of(spreads).max > 0; i++)
        add_launches(first, spreads, i, parts);
    return schedule_launch_if(first, sym_not(spreads));
}
