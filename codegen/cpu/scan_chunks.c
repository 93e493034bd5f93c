/* A scan in chunks. A first launch writes each chunk's total at the start of every later chunk's
 * result. So the task that scans a chunk finds all it needs in memory that only it overwrites. */
#include "codegen/cpu/long_lines.h"
#include "codegen/schedule/sort.h"

static void add_element(void *context)
{
    loop_nest *nest = context;
    lowering *lower = &nest->lower;
    const kernel_operand *source = &nest->stage->operands[0];
    accumulator_add(lower, &nest->total, lower_element(lower, source->node, &source->pos),
                    lower->mask);
}

static loop_value *total_of(loop_nest *nest, span chunk, int lanes)
{
    const kernel_stage *stage = nest->stage;
    nest->total = accumulator_new(&nest->lower, stage_combine(stage),
                                  fused_total_dtype(stage->result.node, chunk.extent), lanes);
    span_vector_loop(&nest->lower, chunk, lanes, 1, add_element, nest);
    return lanes > 1 ? accumulator_across_lanes(&nest->lower, &nest->total)
                     : loop_get(nest->lower.fn, nest->total.variable);
}

static loop_value *number_of(lowering *lower, span chunk)
{
    return loop_binary(lower->fn, LOOP_DIV, chunk.begin, lower_scalar(lower, chunk.block));
}

static void emit_totals(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span chunk = nest_span(nest, ROLE_DEPTH);
    loop_value *length = lower_scalar(lower, chunk.extent);
    loop_if(fn, loop_binary(fn, LOOP_LT, chunk.end, length));
    loop_value *total = loop_variable(fn, total_of(nest, chunk, step->lanes));
    if (loop_is_float(total->dtype) && stage_combine(nest->stage) != IR_ADD) {
        /* Which of two zeros is the extreme depends on their order. */
        loop_if(fn, loop_with_number(fn, LOOP_EQ, loop_get(fn, total), 0));
        loop_set(fn, total, total_of(nest, chunk, 1));
        loop_end(fn);
    }
    loop_value *size = lower_scalar(lower, chunk.block);
    loop_value *own = number_of(lower, chunk);
    loop_value *later = loop_for(fn, LOOP_SERIAL, loop_with_int(fn, LOOP_ADD, own, 1),
                                 lower_scalar(lower, step->amount), 1);
    line_write(fn, line_result_at(nest, loop_binary(fn, LOOP_MUL, later, size)), own,
               loop_get(fn, total));
    loop_end(fn);
    loop_end(fn);
}

static const step_routine scan_totals = {"chunk totals", emit_totals};

void scan_add_totals(schedule *first, line_chunks chunks)
{
    schedule *sched = line_chunks_launch(first, chunks, sym_gt(chunks.count, sym_const(1)));
    if (sched)
        ADD_STEP(sched, MICROKERNEL, .routine = &scan_totals, .amount = chunks.count,
                 .lanes = target_lanes(sched->target));
}

static void emit_carry(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span chunk = nest_span(nest, ROLE_DEPTH);
    loop_value *earlier = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), number_of(lower, chunk), 1);
    accumulator_add(
        lower, &nest->total,
        line_read(fn, line_result_at(nest, chunk.begin), nest->total.variable->dtype, earlier),
        NULL);
    loop_end(fn);
}

const step_routine scan_carry = {"earlier chunks", emit_carry};
