/* A warp scans one fiber. */
#include "codegen/nvptx/schedule.h"

/* Each thread's value, combined with those of the threads before it in the warp. */
static loop_value *scan_across_warp(loop_function *fn, ir_op combine, loop_value *value)
{
    loop_value *member = team_member(fn, WARP_THREADS);
    for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
        loop_value *earlier = loop_with_int(fn, LOOP_SUB, member, distance);
        loop_value *other =
            warp_shuffle(fn, value, loop_with_int(fn, LOOP_AND, earlier, WARP_THREADS - 1));
        value = loop_select(fn, loop_with_int(fn, LOOP_LT, earlier, 0), value,
                            primitive_binary(fn, combine, other, value));
    }
    return value;
}

static void emit_warp_scan(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const kernel_stage *stage = nest->stage;
    accumulator before = nest->total;
    dg_dtype dtype = before.variable->dtype;
    span fiber = nest_span(nest, ROLE_DEPTH);
    loop_value *first = loop_for(fn, LOOP_SERIAL, fiber.begin, fiber.end, WARP_THREADS);
    loop_value *index = loop_binary(fn, LOOP_ADD, first, team_member(fn, WARP_THREADS));
    loop_value *is_inside = loop_binary(fn, LOOP_LT, index, fiber.end);
    lower_set_index(lower, stage->axes[ROLE_DEPTH]->index, index);
    loop_value *element = loop_variable(fn, primitive_identity(fn, before.combine, dtype));
    loop_if(fn, is_inside);
    loop_set(fn, element,
             loop_convert(fn, lower_element(lower, stage->operands[0].node, &stage->pos), dtype));
    loop_end(fn);

    loop_value *total =
        primitive_binary(fn, before.combine, loop_get(fn, before.variable),
                         scan_across_warp(fn, before.combine, loop_get(fn, element)));
    loop_set(fn, before.variable, warp_shuffle(fn, total, loop_index(fn, WARP_THREADS - 1)));
    loop_if(fn, is_inside);
    nest_store_result(nest, total);
    loop_end(fn);
    loop_end(fn);
}

const step_routine gpu_warp_scan = {"warp scan", emit_warp_scan};
