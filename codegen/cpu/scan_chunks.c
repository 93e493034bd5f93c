/* A scan in chunks. Each chunk starts from a carry: the joined totals of those before it.
 *
 * For floats that is a guess. A chunk's own total may overflow or underflow where the running one
 * does not, and the reverse. So a last launch compares each carry with the result before it, and
 * scans again in order as far as it has doubts. */
#include <math.h>

#include "codegen/cpu/long_lines.h"
#include "codegen/loop/primitive.h"
#include "codegen/schedule/checkpoint.h"

/* How far a carry may be from the result before it, relatively. Rounding within a chunk normally
 * stays well below this. */
#define FLOAT32_DRIFT 0x1p-14
#define FLOAT64_DRIFT 0x1p-36

static void emit_carry(loop_nest *nest, const schedule_step *step)
{
    line_join_totals(nest, step->stage, line_chunk_number(nest));
}

const step_routine scan_carry = {"earlier chunks", emit_carry};

static loop_value *agrees(loop_function *fn, loop_value *carry, loop_value *result)
{
    bool is_wide = result->dtype == DG_FLOAT64;
    dg_dtype bits = is_wide ? DG_INT64 : DG_INT32;
    loop_value *is_same =
        loop_binary(fn, LOOP_EQ, loop_bitcast(fn, carry, bits), loop_bitcast(fn, result, bits));
    loop_value *are_nan = loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_NE, carry, carry),
                                      loop_binary(fn, LOOP_NE, result, result));
    loop_value *error = loop_unary(fn, LOOP_ABS, loop_binary(fn, LOOP_SUB, carry, result));
    loop_value *limit = loop_with_number(fn, LOOP_MUL, loop_unary(fn, LOOP_ABS, result),
                                         is_wide ? FLOAT64_DRIFT : FLOAT32_DRIFT);
    return loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_OR, is_same, are_nan),
                       loop_binary(fn, LOOP_LT, error, limit));
}

/* Whether the total can still change by degrees. Once it cannot, it never can again. */
static loop_value *is_ordinary(loop_function *fn, ir_op combine, loop_value *total)
{
    loop_value *is_finite =
        loop_with_number(fn, LOOP_LT, loop_unary(fn, LOOP_ABS, total), INFINITY);
    return combine == IR_MUL
               ? loop_binary(fn, LOOP_AND, is_finite, loop_with_number(fn, LOOP_NE, total, 0))
               : is_finite;
}

/* The result just before that depth. */
static loop_value *result_before(loop_nest *nest, loop_value *depth)
{
    lowering *lower = &nest->lower;
    const kernel_operand *result = &nest->stage->result;
    position pos = result->pos;
    pos.at[result->node->ir->axis] =
        lower_bind(lower, "last", loop_with_int(lower->fn, LOOP_SUB, depth, 1),
                   stage_extent(nest->stage, ROLE_DEPTH));
    memory_ref stored = lower_locate(lower, result->node, &pos);
    return lower_load(lower, stored.base, result->node->dtype, stored.offset);
}

static void scan_again(loop_nest *nest, loop_value *begin, loop_value *end)
{
    lowering *lower = &nest->lower;
    span part = nest_span(nest, ROLE_DEPTH);
    part.begin = begin;
    part.end = end;
    loop_set(lower->fn, nest->total.variable, result_before(nest, begin));
    loop_value *progress = checkpoint_begin(lower, part.extent);
    span_loop(lower, part);
    nest_emit_element(nest);
    checkpoint_after(lower, progress, sym_const(1));
    span_loop_end(lower, part);
}

/* Results before `settled` are those of one pass. A chunk in which the total stops being ordinary
 * is doubted too, since the carry's rounding may have tipped it over. */
static void emit_repair(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    line_chunks chunks = line_chunks_of(nest->sched->kernel);
    ir_op combine = stage_combine(nest->stage);
    dg_dtype dtype = nest->stage->result.node->dtype;
    loop_value *size = lower_scalar(lower, chunks.length);
    loop_value *settled = loop_variable(fn, size);
    loop_value *chunk =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 1), lower_scalar(lower, chunks.count), 1);
    loop_value *begin = loop_binary(fn, LOOP_MUL, chunk, size);
    loop_value *end =
        loop_min(fn, loop_binary(fn, LOOP_ADD, begin, size), nest_span(nest, ROLE_DEPTH).end);
    nest->total = accumulator_new(lower, combine, dtype, lower->lanes);
    line_join_totals(nest, step->stage, chunk);
    loop_value *before = result_before(nest, begin);
    loop_value *holds = loop_binary(fn, LOOP_OR, is_ordinary(fn, combine, result_before(nest, end)),
                                    primitive_unary(fn, IR_NOT, is_ordinary(fn, combine, before)));
    holds =
        loop_binary(fn, LOOP_AND, holds, agrees(fn, loop_get(fn, nest->total.variable), before));
    loop_value *doubts = primitive_unary(fn, IR_NOT, holds);
    loop_if(fn,
            loop_any(fn, lower->mask ? loop_binary(fn, LOOP_AND, doubts, lower->mask) : doubts));
    scan_again(nest, loop_get(fn, settled), end);
    loop_set(fn, settled, end);
    loop_end(fn);
    loop_end(fn);
}

static const step_routine repaired_chunks = {"repaired chunks", emit_repair};

/* A wider total hides the regrouping, and no chunk's can overflow. */
void scan_add_repair(schedule *first)
{
    const kernel_stage *stage = schedule_stage(first);
    const fused_node *node = stage->result.node;
    if (line_is_exact(stage) ||
        fused_total_dtype(node, stage_extent(stage, ROLE_DEPTH)) != node->dtype)
        return;
    schedule *sched = line_launch(first, line_chunks_of(first->kernel).is_cut, 0, false);
    if (!sched)
        return;
    ADD_STEP(sched, VECTORIZE, ROLE_COLUMN, .lanes = target_lanes(sched->target));
    ADD_STEP(sched, MICROKERNEL, .routine = &repaired_chunks);
}
