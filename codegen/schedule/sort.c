#include "codegen/schedule/sort.h"

#include "codegen/loop/primitive.h"

loop_value *array_read(loop_function *fn, loop_value *array, dg_dtype dtype, loop_value *index)
{
    return loop_load_ordered(fn, loop_address(fn, array, dtype, index), dtype);
}

void array_write(loop_function *fn, loop_value *array, loop_value *index, loop_value *value)
{
    loop_store(fn, loop_address(fn, array, value->dtype, index), value, NULL);
}

loop_value *sorter_key_precedes(const sorter *sort, loop_value *a, loop_value *b)
{
    loop_function *fn = sort->fn;
    loop_value *low = sort->descending ? b : a;
    loop_value *high = sort->descending ? a : b;
    loop_value *only_high_is_nan = loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_EQ, low, low),
                                               loop_binary(fn, LOOP_NE, high, high));
    return loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_LT, low, high), only_high_is_nan);
}

loop_value *sorter_precedes(const sorter *sort, loop_value *a, loop_value *b)
{
    return sorter_key_precedes(sort, array_read(sort->fn, sort->keys, sort->dtype, a),
                               array_read(sort->fn, sort->keys, sort->dtype, b));
}

static loop_value *key_of(loop_nest *nest, loop_value *index)
{
    lowering *lower = &nest->lower;
    const kernel_stage *stage = nest->stage;
    position pos = stage->pos;
    pos.at[stage->result.node->ir->axis] = lower_bind(
        lower, "picked", loop_convert(lower->fn, index, DG_INT64), stage_extent(stage, ROLE_DEPTH));
    return lower_element(lower, stage->operands[0].node, &pos);
}

loop_value *sorter_index_precedes(const sorter *sort, loop_value *a, loop_value *b)
{
    loop_value *key = key_of(sort->nest, a);
    return sorter_key_precedes(sort, key, key_of(sort->nest, b));
}

loop_value *sort_result_at(loop_nest *nest, loop_value *depth)
{
    const kernel_operand *result = &nest->stage->result;
    position pos = result->pos;
    pos.at[result->node->ir->axis] =
        lower_bind(&nest->lower, "place", depth, stage_extent(nest->stage, ROLE_DEPTH));
    memory_ref stored = lower_locate(&nest->lower, result->node, &pos);
    return lower_address(&nest->lower, stored.base, DG_INT64, stored.offset);
}

loop_value *sort_half_at(loop_nest *nest, loop_value *depth, loop_value *half)
{
    return loop_address(nest->lower.fn, sort_result_at(nest, depth), DG_UINT32, half);
}

sorter sorter_new(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    const kernel_stage *stage = nest->stage;
    span fiber = nest_span(nest, ROLE_DEPTH);
    sym length = span_max_length(fiber);
    sorter sort = {nest, lower->fn, stage->operands[0].node->dtype,
                   stage->result.node->ir->descending, .length = span_length(lower->fn, fiber)};
    sort.keys = lower_scratch(lower, sort.dtype, length);
    sort.orders = lower_scratch(lower, DG_INT64, sym_scale(length, 2));
    return sort;
}

void sorter_store_result(const sorter *sort, loop_value *sorted, loop_value *index)
{
    loop_function *fn = sort->fn;
    span fiber = nest_span(sort->nest, ROLE_DEPTH);
    lower_set_index(&sort->nest->lower, fiber.index, loop_binary(fn, LOOP_ADD, fiber.begin, index));
    nest_store_result(sort->nest, loop_binary(fn, LOOP_ADD, fiber.begin,
                                              array_read(fn, sorted, DG_INT64, index)));
}

loop_value *sorter_merge_all(sorter *sort, sorter_round merge)
{
    int64_t longest = sym_range_of(stage_extent(sort->nest->stage, ROLE_DEPTH)).max;
    int rounds = 64 - __builtin_clzll((uint64_t)longest | 1);
    loop_function *fn = sort->fn;
    loop_value *sorted = loop_variable(fn, loop_index(fn, 0));
    loop_value *round = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, rounds), 1);
    loop_value *width = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), round);
    loop_if(fn, loop_binary(fn, LOOP_LT, width, sort->length));
    loop_value *half = loop_get(fn, sorted);
    loop_value *other_half = loop_binary(fn, LOOP_SUB, sort->length, half);
    sort->from = loop_address(fn, sort->orders, DG_INT64, half);
    sort->to = loop_address(fn, sort->orders, DG_INT64, other_half);
    merge(sort, round);
    loop_set(fn, sorted, other_half);
    loop_end(fn);
    loop_end(fn);
    return loop_address(fn, sort->orders, DG_INT64, loop_get(fn, sorted));
}
