#include "codegen/schedule/nest.h"

#include "base/error.h"
#include "runtime/abi.h"

/* Ends the span at the axis's limit, which is read from data and so may be any int64. */
static span up_to_limit(lowering *lower, const kernel_axis *axis, span whole)
{
    loop_function *fn = lower->fn;
    loop_value *bias = loop_index(fn, axis->limit_bias);
    loop_value *limit = lower_element(lower, axis->limit.node, &axis->limit.pos);
    limit = loop_min(fn, loop_max(fn, limit, loop_index(fn, -axis->limit_bias)),
                     loop_binary(fn, LOOP_SUB, whole.end, bias));
    sym max =
        sym_range_of(axis->extent).max < INT64_MAX ? sym_offset(axis->extent, 1) : axis->extent;
    return span_whole(lower, axis->index,
                      lower_bind(lower, "length", loop_binary(fn, LOOP_ADD, limit, bias), max));
}

span nest_span_of(loop_nest *nest, const kernel_axis *axis)
{
    lowering *lower = &nest->lower;
    const span *narrowed = map_get_pointer(&nest->spans, axis);
    if (narrowed)
        return *narrowed;
    span whole = span_whole(lower, axis->index, axis->extent);
    if (axis->limit.node)
        return up_to_limit(lower, axis, whole);
    if (sym_is(axis->chunk, 0))
        return whole;
    span chunk = span_block(lower, whole, lower_scalar(lower, nest->stage->axes[ROLE_ROW]->index),
                            axis->chunk);
    chunk.may_be_empty = true;
    return chunk;
}

span nest_span(loop_nest *nest, axis_role role)
{
    return nest_span_of(nest, nest->stage->axes[role]);
}

span nest_unskipped_span(loop_nest *nest, axis_role role)
{
    lowering *lower = &nest->lower;
    span over = nest_span(nest, role);
    if (!nest->last_key_end || nest->stage->axes[role] != nest->sched->kernel->softmax.keys)
        return over;
    over.end = lower_scalar(lower, over.extent);
    if (!sym_is(over.block, 0))
        over.end =
            loop_min(lower->fn,
                     loop_binary(lower->fn, LOOP_ADD, over.begin, lower_scalar(lower, over.block)),
                     over.end);
    return over;
}

loop_value *nest_enter_fused(loop_nest *nest, const kernel_axis *axis)
{
    lowering *lower = &nest->lower;
    sym vector = axis->index;
    if (!sym_is(axis->outer->extent, 1)) {
        sym vectors =
            sym_div(lower_round_up(axis->inner->extent, axis->lanes), sym_const(axis->lanes));
        lower_set_index(lower, axis->outer->index,
                        lower_scalar(lower, sym_div_positive(vector, vectors)));
        vector = sym_mod_positive(vector, vectors);
    }
    return loop_with_int(lower->fn, LOOP_MUL, lower_scalar(lower, vector), axis->lanes);
}

memory_block nest_new_block(loop_nest *nest, dg_dtype dtype, sym rows, sym stride, span across)
{
    sym row = sym_mul(span_offset(nest_span(nest, ROLE_ROW)), stride);
    return (memory_block){{lower_scratch(&nest->lower, dtype, sym_mul(rows, stride)),
                           sym_add(row, span_offset(across))},
                          dtype,
                          stride};
}

loop_value *nest_block_start(loop_nest *nest, memory_block block, axis_role across)
{
    span rows = nest_span(nest, ROLE_ROW);
    span others = nest_span(nest, across);
    position start =
        position_substitute((position){{block.element.offset}}, rows.index, rows.first);
    start = position_substitute(start, others.index, others.first);
    return lower_address(&nest->lower, block.element.base, block.dtype, start.at[0]);
}

memory_block nest_buffer_of(const loop_nest *nest, const fused_node *product)
{
    int stage = 0;
    while (nest->sched->kernel->stages.items[stage]->result.node != product)
        stage++;
    return nest->buffers[stage];
}

/* The header starts as 0, so it holds each key plus 1. */
loop_value *nest_swap_cache_tag(loop_nest *nest, loop_value *key)
{
    loop_function *fn = nest->lower.fn;
    ENSURE(nest->cache_tags < RT_CHECKPOINT_WORD);
    loop_value *tag =
        loop_address(fn, nest->lower.scratch, DG_INT64, loop_index(fn, nest->cache_tags++));
    loop_value *earlier = loop_load_ordered(fn, tag, DG_INT64);
    loop_store(fn, tag, loop_with_int(fn, LOOP_ADD, key, 1), NULL);
    return loop_with_int(fn, LOOP_SUB, earlier, 1);
}

void nest_begin_if_not_cached(loop_nest *nest, sym key)
{
    loop_function *fn = nest->lower.fn;
    loop_value *current = lower_scalar(&nest->lower, key);
    loop_if(fn, loop_binary(fn, LOOP_NE, nest_swap_cache_tag(nest, current), current));
}
