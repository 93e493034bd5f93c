/* Emits a stage's work at one position, and what is done with a finished total. */
#include "codegen/loop/primitive.h"
#include "codegen/schedule/nest.h"
#include "codegen/schedule/threads.h"

static loop_value *read_operand(loop_nest *nest, int number)
{
    const kernel_operand *operand = &nest->stage->operands[number];
    memory_ref packed = nest->packed[number].element;
    return packed.base ? lower_load(&nest->lower, packed.base, operand->node->dtype, packed.offset)
                       : lower_element(&nest->lower, operand->node, &operand->pos);
}

void nest_store_result(loop_nest *nest, loop_value *value)
{
    const kernel_operand *result = &nest->stage->result;
    memory_ref stored = lower_locate(&nest->lower, result->node, &result->pos);
    lower_store(&nest->lower, stored.base, stored.offset,
                loop_convert(nest->lower.fn, value, result->node->dtype));
}

static void add_product(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    loop_value *left = read_operand(nest, 0);
    loop_value *right = read_operand(nest, 1);
    loop_value *sums = nest->total.variable;
    if (lower->lanes != sums->lanes) {
        accumulator_add(lower, &nest->total, loop_binary(fn, LOOP_MUL, left, right), NULL);
        return;
    }
    loop_value *before = loop_get(fn, sums);
    loop_value *after = loop_fma(fn, left, right, before);
    loop_set(fn, sums, lower->mask ? loop_select(fn, lower->mask, after, before) : after);
}

static void scatter(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = nest->stage->result.node;
    position target = nest->stage->pos;
    target.at[node->ir->axis] =
        lower_bind(lower, "picked", read_operand(nest, 0), node->shape.sizes[node->ir->axis]);
    loop_value *value = read_operand(nest, 1);
    memory_ref stored = lower_locate(lower, node, &target);
    loop_value *address = lower_address(lower, stored.base, node->dtype, stored.offset);
    if (node->ir->combine != IR_SELECT)
        value = primitive_binary(fn, node->ir->combine, loop_load_ordered(fn, address, node->dtype),
                                 value);
    lower_store(lower, stored.base, stored.offset, value);
}

void nest_emit_element(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    const kernel_stage *stage = nest->stage;
    for (int i = 0; stage->op == KERNEL_MAP && i < stage->operand_count; i++)
        if (nest->packed[i].element.base)
            lower_provide(lower, stage->operands[i].node, &stage->pos, read_operand(nest, i));
    if (stage->mapped.node)
        lower_produce(lower, stage->mapped.node, &stage->mapped.pos);
    if (stage->op == KERNEL_REDUCE || stage->op == KERNEL_SCAN)
        accumulator_add(lower, &nest->total, read_operand(nest, 0), lower->mask);
    if (stage->op == KERNEL_SCAN)
        nest_store_result(nest, loop_get(lower->fn, nest->total.variable));
    if (stage->op == KERNEL_PRODUCT)
        add_product(nest);
    if (stage->op == KERNEL_RESCALE)
        softmax_rescale(nest);
    if (stage->op == KERNEL_SCATTER)
        scatter(nest);
}

/* What the buffer holds from the earlier blocks of the depth. */
static loop_value *buffered_total(loop_nest *nest, memory_block buffer)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    accumulator earlier =
        accumulator_new(lower, stage_combine(nest->stage), buffer.dtype, lower->lanes);
    loop_if(fn, loop_with_int(fn, LOOP_NE, nest_span(nest, ROLE_DEPTH).begin, 0));
    loop_set(fn, earlier.variable,
             lower_load(lower, buffer.element.base, buffer.dtype, buffer.element.offset));
    loop_end(fn);
    return loop_get(fn, earlier.variable);
}

/* A product goes on from the earlier sums where it can, so that it adds in the same order as a
 * microkernel. */
static bool resumes_from_buffer(const loop_nest *nest)
{
    return nest->stage->op == KERNEL_PRODUCT && nest->lower.lanes > 1;
}

void nest_begin_total(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    int lanes = lower->lanes > 1 || !step->lanes ? lower->lanes : step->lanes;
    nest->total = accumulator_new(lower, stage_combine(nest->stage), step->dtype, lanes);
    if (resumes_from_buffer(nest))
        loop_set(lower->fn, nest->total.variable, buffered_total(nest, nest->buffers[step->stage]));
}

static void add_to_buffer(loop_nest *nest, memory_block buffer, loop_value *value)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span depth = nest_span(nest, ROLE_DEPTH);
    value = loop_convert(fn, value, buffer.dtype);
    if (!resumes_from_buffer(nest) && !sym_is(depth.block, 0))
        value = primitive_binary(fn, nest->total.combine, buffered_total(nest, buffer), value);
    lower_store(lower, buffer.element.base, buffer.element.offset, value);
    if (nest->stage->op == KERNEL_PRODUCT)
        return;
    loop_if(fn, loop_binary(fn, LOOP_EQ, depth.end, lower_scalar(lower, depth.extent)));
    nest_store_result(nest, value);
    loop_end(fn);
}

void nest_end_total(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const online_softmax *softmax = &nest->sched->kernel->softmax;
    if (nest->stage->op == KERNEL_SCAN)
        return;
    loop_value *value = lower->lanes > 1 ? loop_get(fn, nest->total.variable)
                                         : accumulator_across_lanes(lower, &nest->total);
    if (nest->buffers[step->stage].element.base) {
        add_to_buffer(nest, nest->buffers[step->stage], value);
        return;
    }
    value = loop_convert(fn, value, nest->stage->result.node->dtype);
    if (nest->team > 1) {
        value = team_reduce(fn, nest->team, nest->total.combine, value);
        loop_if(fn, loop_with_int(fn, LOOP_EQ, team_member(fn, nest->team), 0));
    }
    bool is_carried = nest->stage == softmax->maximum || nest->stage == softmax->sum;
    nest_store_result(nest, is_carried ? softmax_carry(nest, value) : value);
    if (nest->team > 1)
        loop_end(fn);
}
