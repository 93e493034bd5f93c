/* The totals of chunks, and the reductions that are made of them. Each stage is a launch, and a
 * reduction has a second one that joins the totals. A total keeps its lanes apart until then, so
 * even the sign of a zero is that of one pass. */
#include "codegen/cpu/long_fibers.h"
#include "codegen/cpu/schedule.h"
#include "codegen/schedule/checkpoint.h"

/* How many elements total_in_order combines before it adds them to the chunk's total. */
#define RUN_LENGTH 8

static bool lacks_array(const fused_node *node)
{
    return node && !fused_is_array(node);
}

/* Scratch memory does not outlive a launch. So a map's local values are computed again where they
 * are read, and a reduction's result replaces the total of its first chunk. */
static void place_locals(loop_nest *nest)
{
    const kernel_ir *kernel = nest->sched->kernel;
    for (int i = 0; i < kernel->stages.count; i++) {
        const fused_node *result = kernel->stages.items[i]->result.node;
        if (lacks_array(result))
            lower_declare_local(&nest->lower, result,
                                fiber_slot(nest, i, sym_const(0), result->dtype),
                                result->shape.rank, sym_const(0));
        if (lacks_array(kernel->stages.items[i]->mapped.node))
            lower_inline(&nest->lower, kernel->stages.items[i]->mapped.node);
    }
}

static void add_element(void *context)
{
    loop_nest *nest = context;
    lowering *lower = &nest->lower;
    const kernel_operand *mapped = &nest->stage->mapped;
    const kernel_operand *source = &nest->stage->operands[0];
    if (mapped->node && fused_is_array(mapped->node))
        lower_produce(lower, mapped->node, &mapped->pos);
    if (nest->stage->result.node)
        accumulator_add(lower, &nest->total, lower_element(lower, source->node, &source->pos),
                        lower->mask);
}

static void begin_total(loop_nest *nest, int lanes)
{
    const kernel_stage *stage = nest->stage;
    nest->total = accumulator_new(
        &nest->lower, stage_combine(stage),
        fused_total_dtype(stage->result.node, stage_extent(stage, ROLE_DEPTH)), lanes);
}

/* Takes a fiber in each of the current lanes. Short runs have totals of their own, so that they
 * need not wait for each other. */
static loop_value *total_in_order(loop_nest *nest, span chunk)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    begin_total(nest, lower->lanes);
    accumulator whole = nest->total;
    loop_value *progress = checkpoint_begin(lower, span_max_length(chunk));
    span run = chunk;
    run.begin = loop_for(fn, LOOP_SERIAL, chunk.begin, chunk.end, RUN_LENGTH);
    run.end = loop_min(fn, loop_with_int(fn, LOOP_ADD, run.begin, RUN_LENGTH), chunk.end);
    begin_total(nest, lower->lanes);
    span_loop(lower, run);
    add_element(nest);
    span_loop_end(lower, run);
    accumulator_add(lower, &whole, loop_get(fn, nest->total.variable), NULL);
    checkpoint_after(lower, progress, sym_const(RUN_LENGTH));
    loop_end(fn);
    return loop_get(fn, whole.variable);
}

/* Combines the lanes, since a scan carries one number. Whether a minimum or maximum is +0 or -0
 * depends on the order, so a zero is computed again in order. */
static loop_value *total_for_scan(loop_nest *nest, span chunk)
{
    loop_function *fn = nest->lower.fn;
    loop_value *total = loop_variable(fn, accumulator_across_lanes(&nest->lower, &nest->total));
    if (loop_is_float(total->dtype) && nest->total.combine != IR_ADD &&
        nest->total.combine != IR_MUL) {
        loop_if(fn, loop_with_number(fn, LOOP_EQ, loop_get(fn, total), 0));
        loop_set(fn, total, total_in_order(nest, chunk));
        loop_end(fn);
    }
    return loop_get(fn, total);
}

static void emit_totals(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    span chunk = nest_span(nest, fiber_chunks_of(nest->sched->kernel).along);
    loop_value *total = NULL;
    place_locals(nest);
    if (lower->lanes > 1) {
        total = total_in_order(nest, chunk);
    } else {
        if (nest->stage->result.node)
            begin_total(nest, step->lanes);
        span_vector_loop(lower, chunk, step->lanes, step->vectors, add_element, nest);
        if (!nest->stage->result.node)
            return;
        total = nest->stage->op == KERNEL_SCAN ? total_for_scan(nest, chunk)
                                               : loop_get(lower->fn, nest->total.variable);
    }
    loop_store(lower->fn,
               fiber_slot_address(nest, step->stage, fiber_chunk_number(nest), total->dtype), total,
               NULL);
}

void fiber_join_totals(loop_nest *nest, int stage, loop_value *end)
{
    loop_function *fn = nest->lower.fn;
    const loop_value *total = nest->total.variable;
    loop_value *chunk = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), end, 1);
    loop_value *slot = fiber_slot_address(nest, stage, chunk, total->dtype);
    accumulator_add(&nest->lower, &nest->total,
                    loop_load_vector_ordered(fn, slot, total->dtype, total->lanes), NULL);
    loop_end(fn);
}

static void emit_result(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    place_locals(nest);
    begin_total(nest, step->lanes);
    fiber_join_totals(nest, step->stage, lower_scalar(lower, step->amount));
    nest_store_result(nest, lower->lanes > 1 ? loop_get(lower->fn, nest->total.variable)
                                             : accumulator_across_lanes(lower, &nest->total));
}

static const step_routine chunk_totals = {"chunk totals", emit_totals};
static const step_routine joined_totals = {"joined totals", emit_result};

static void add_launch(schedule *first, int stage, const step_routine *routine, int vectors)
{
    fiber_chunks chunks = fiber_chunks_of(first->kernel);
    schedule *sched = fiber_launch(first, chunks.is_split, stage, routine == &chunk_totals);
    if (!sched)
        return;
    int lanes = target_lanes(sched->target);
    if (chunks.along == ROLE_DEPTH)
        ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = lanes);
    ADD_STEP(sched, MICROKERNEL, .routine = routine, .amount = chunks.count,
             .lanes = sym_is(schedule_extent(sched, chunks.along), 1) ? 1 : lanes,
             .vectors = vectors);
}

void fiber_add_totals(schedule *first, int stage, int vectors)
{
    add_launch(first, stage, &chunk_totals, vectors);
}

schedule *reduce_in_chunks(schedule *first)
{
    const kernel_ir *kernel = first->kernel;
    sym is_split = fiber_chunks_of(kernel).is_split;
    for (int i = 0; i < kernel->stages.count && !sym_is(is_split, 0); i++) {
        const kernel_stage *stage = kernel->stages.items[i];
        if (stage->result.node || fused_is_array(stage->mapped.node))
            fiber_add_totals(first, i, cpu_pass_vectors(kernel, stage));
        if (stage->result.node)
            add_launch(first, i, &joined_totals, 1);
    }
    return schedule_launch_if(first, sym_not(is_split));
}
