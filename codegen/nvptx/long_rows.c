/* Spreads a few long rows over many thread blocks. Blocks cannot wait for each other, so each stage
 * is a launch, and a reduction has a second launch that combines the blocks' totals. Local values
 * have no memory that outlives a launch: a map's are recomputed where they are read, and a
 * reduction's are stored with the partial results. */
#include "codegen/nvptx/schedule.h"

#define MIN_PART_DEPTH 8192
#define PART_UNIT 512

/* The partial results have one area for the tasks' totals, and then one for each stage's
 * results. */
#define AREA_BYTES (MAX_PARTIAL_TASKS * (int64_t)sizeof(int64_t))

static axis_role role_along(const kernel_stage *stage)
{
    return stage->op == KERNEL_SCAN ? ROLE_DEPTH : ROLE_COLUMN;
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

static void begin_total(loop_nest *nest, int lanes)
{
    const kernel_stage *stage = nest->stage;
    dg_dtype dtype = fused_total_dtype(stage->result.node, stage_extent(stage, role_along(stage)));
    nest->total = accumulator_new(&nest->lower, stage_combine(stage), dtype, lanes);
}

static loop_value *total_of_task(loop_nest *nest, loop_value *task)
{
    loop_function *fn = nest->lower.fn;
    return loop_address(fn, gpu_partials(fn), nest->total.variable->dtype, task);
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

static void emit_part(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span part = nest_span(nest, role_along(nest->stage));
    declare_locals(nest);
    if (nest->stage->result.node)
        begin_total(nest, step->lanes);
    loop_value *first =
        loop_fma(fn, team_member(fn, fn->threads), loop_index(fn, step->lanes), part.begin);
    loop_if(fn, loop_binary(fn, LOOP_LT, first, part.end));
    span_emit_vector(lower, part.index,
                     loop_for(fn, LOOP_SERIAL, first, part.end, fn->threads * step->lanes),
                     step->lanes, take_elements, nest);
    loop_end(fn);
    loop_end(fn);
    if (!nest->stage->result.node)
        return;
    loop_value *total = team_reduce(fn, fn->threads, nest->total.combine,
                                    accumulator_across_lanes(lower, &nest->total));
    loop_if(fn, loop_with_int(fn, LOOP_EQ, team_member(fn, fn->threads), 0));
    loop_store(fn, total_of_task(nest, lower->task), total, NULL);
    loop_end(fn);
}

/* The block, which is one warp, combines the totals of the tasks from `first` to `end`. */
static void join_totals(loop_nest *nest, loop_value *first, loop_value *end)
{
    loop_function *fn = nest->lower.fn;
    begin_total(nest, 1);
    loop_value *total = nest->total.variable;
    loop_value *task =
        loop_for(fn, LOOP_SERIAL, loop_binary(fn, LOOP_ADD, first, team_member(fn, WARP_THREADS)),
                 end, WARP_THREADS);
    accumulator_add(&nest->lower, &nest->total,
                    loop_load_ordered(fn, total_of_task(nest, task), total->dtype), NULL);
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

static schedule *begin_launch(schedule *first, sym condition, int stage, const sym *length)
{
    schedule *sched = schedule_launch_if(first, condition);
    sched->stage = stage;
    if (length)
        ADD_STEP(sched, PARALLEL, role_along(schedule_stage(sched)), .amount = *length);
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(1));
    return sched;
}

static void add_launches(schedule *first, sym condition, int number, sym parts)
{
    const kernel_stage *stage = first->kernel->stages.items[number];
    bool scans = stage->op == KERNEL_SCAN;
    sym extent = stage_extent(stage, role_along(stage));
    sym length = sym_scale(sym_max(sym_ceil_div(extent, sym_scale(parts, PART_UNIT)), sym_const(1)),
                           PART_UNIT);
    if (!stage->result.node && is_local(stage->mapped.node))
        return;
    ADD_STEP(begin_launch(first, condition, number, &length), MICROKERNEL, .routine = &part_of_row,
             .lanes = scans ? 1 : gpu_column_lanes(first->kernel, stage, false));
    if (!stage->result.node)
        return;
    schedule *sched = begin_launch(first, condition, number, scans ? &length : NULL);
    sched->threads = WARP_THREADS;
    ADD_STEP(sched, MICROKERNEL, .routine = scans ? &scan_of_part : &joined_totals,
             .amount = sym_ceil_div(extent, length));
}

/* Chunks of a row that fusion has split are spread already. */
static bool can_spread(const kernel_stage *stage)
{
    const fused_node *source = stage->operands[0].node;
    return sym_is(stage_extent(stage, ROLE_LINE), 1) &&
           !axis_has_own_bounds(stage->axes[ROLE_COLUMN]) && !(source && source->is_partial);
}

schedule *gpu_spread_long_rows(schedule *first)
{
    const kernel_ir *kernel = first->kernel;
    sym longest = sym_const(0);
    for (int i = 0; i < kernel->stages.count; i++) {
        const kernel_stage *stage = kernel->stages.items[i];
        if (!can_spread(stage))
            return first;
        longest = sym_max(longest, stage_extent(stage, role_along(stage)));
    }
    sym parts = gpu_parts(first, schedule_extent(first, ROLE_ROW),
                          sym_div(longest, sym_const(MIN_PART_DEPTH)), MAX_PARTIAL_TASKS);
    sym spreads = sym_gt(parts, sym_const(1));
    for (int i = 0; i < kernel->stages.count && sym_range_of(spreads).max > 0; i++)
        add_launches(first, spreads, i, parts);
    return schedule_launch_if(first, sym_not(spreads));
}
