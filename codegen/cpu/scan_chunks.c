/* A scan in chunks. Each chunk starts from a carry: the joined totals of those before it.
 *
 * For floats that is a guess. A chunk's own total may overflow or underflow where the running one
 * does not, and the reverse. So a last launch compares each carry with the running total at the end
 * of the chunk before, and where they disagree, scans again in order. */
#include <math.h>

#include "codegen/cpu/long_fibers.h"
#include "codegen/loop/primitive.h"
#include "codegen/schedule/checkpoint.h"

/* How far a carry may be from that total, relatively. Both are float64, in which rounding within a
 * chunk normally stays well below this. */
#define MAX_DRIFT 0x1p-36

#define AREA_RUNNING_TOTALS 1

/* A float32 sum cannot overflow its float64 total, which also hides the regrouping. */
static bool needs_repair(const kernel_stage *stage)
{
    return !fiber_is_exact(stage) &&
           (stage->result.node->dtype == DG_FLOAT64 || stage_combine(stage) == IR_MUL);
}

static loop_value *running_total(loop_nest *nest, loop_value *chunk)
{
    loop_value *slot = fiber_slot_address(nest, AREA_RUNNING_TOTALS, chunk, DG_FLOAT64);
    return loop_load_vector_ordered(nest->lower.fn, slot, DG_FLOAT64, nest->lower.lanes);
}

/* Goes on from the nest's total, over a part that ends with that chunk. */
static void scan_part(loop_nest *nest, span part, loop_value *chunk)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    loop_value *progress = checkpoint_begin(lower, span_max_length(part));
    span_loop(lower, part);
    nest_emit_element(nest);
    checkpoint_after(lower, progress, sym_const(lower->lanes));
    span_loop_end(lower, part);
    if (!needs_repair(nest->stage))
        return;
    loop_if(fn, lower_condition(lower, fiber_chunks_of(nest->sched->kernel).is_split));
    loop_store(fn, fiber_slot_address(nest, AREA_RUNNING_TOTALS, chunk, DG_FLOAT64),
               loop_get(fn, nest->total.variable), lower->mask);
    loop_end(fn);
}

static void emit_chunk(loop_nest *nest, const schedule_step *step)
{
    loop_value *chunk = fiber_chunk_number(nest);
    fiber_join_totals(nest, step->stage, chunk);
    scan_part(nest, nest_span(nest, ROLE_DEPTH), chunk);
}

const step_routine scan_chunk = {"scan from the earlier chunks", emit_chunk};

static loop_value *agrees(loop_function *fn, loop_value *carry, loop_value *total)
{
    loop_value *is_same = loop_binary(fn, LOOP_EQ, loop_bitcast(fn, carry, DG_INT64),
                                      loop_bitcast(fn, total, DG_INT64));
    loop_value *are_nan = loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_NE, carry, carry),
                                      loop_binary(fn, LOOP_NE, total, total));
    loop_value *error = loop_unary(fn, LOOP_ABS, loop_binary(fn, LOOP_SUB, carry, total));
    loop_value *limit = loop_with_number(fn, LOOP_MUL, loop_unary(fn, LOOP_ABS, total), MAX_DRIFT);
    return loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_OR, is_same, are_nan),
                       loop_binary(fn, LOOP_LT, error, limit));
}

/* Whether the total is finite, and for a product not 0. A saturated total never recovers. */
static loop_value *is_unsaturated(loop_function *fn, ir_op combine, loop_value *total)
{
    loop_value *is_finite =
        loop_with_number(fn, LOOP_LT, loop_unary(fn, LOOP_ABS, total), INFINITY);
    return combine == IR_MUL
               ? loop_binary(fn, LOOP_AND, is_finite, loop_with_number(fn, LOOP_NE, total, 0))
               : is_finite;
}

/* The first `settled` chunks have the results of one pass. A chunk in which the total saturates is
 * scanned again too, since the carry's rounding may have caused that. */
static void emit_repair(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    fiber_chunks chunks = fiber_chunks_of(nest->sched->kernel);
    ir_op combine = stage_combine(nest->stage);
    loop_value *settled = loop_variable(fn, loop_index(fn, 1));
    loop_value *chunk =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 1), lower_scalar(lower, chunks.count), 1);
    nest->total = accumulator_new(lower, combine, DG_FLOAT64, lower->lanes);
    fiber_join_totals(nest, step->stage, chunk);
    loop_value *before = running_total(nest, loop_with_int(fn, LOOP_SUB, chunk, 1));
    loop_value *holds =
        loop_binary(fn, LOOP_OR, is_unsaturated(fn, combine, running_total(nest, chunk)),
                    primitive_unary(fn, IR_NOT, is_unsaturated(fn, combine, before)));
    holds =
        loop_binary(fn, LOOP_AND, holds, agrees(fn, loop_get(fn, nest->total.variable), before));
    loop_value *needs_rescan = primitive_unary(fn, IR_NOT, holds);
    loop_if(fn, loop_any(fn, lower->mask ? loop_binary(fn, LOOP_AND, needs_rescan, lower->mask)
                                         : needs_rescan));
    loop_value *first = loop_get(fn, settled);
    loop_value *end = loop_with_int(fn, LOOP_ADD, chunk, 1);
    loop_value *size = lower_scalar(lower, chunks.length);
    span part = nest_span(nest, ROLE_DEPTH);
    part.begin = loop_binary(fn, LOOP_MUL, first, size);
    part.end = loop_min(fn, loop_binary(fn, LOOP_MUL, end, size), part.end);
    loop_set(fn, nest->total.variable, running_total(nest, loop_with_int(fn, LOOP_SUB, first, 1)));
    scan_part(nest, part, chunk);
    loop_set(fn, settled, end);
    loop_end(fn);
    loop_end(fn);
}

static const step_routine repaired_chunks = {"repaired chunks", emit_repair};

void scan_add_repair(schedule *first)
{
    if (!needs_repair(schedule_stage(first)))
        return;
    schedule *sched = fiber_launch(first, fiber_chunks_of(first->kernel).is_split, 0, false);
    if (!sched)
        return;
    ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = target_lanes(sched->target));
    ADD_STEP(sched, MICROKERNEL, .routine = &repaired_chunks);
}
