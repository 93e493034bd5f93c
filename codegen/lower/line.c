#include "codegen/lower/line.h"

#include "codegen/loop/primitive.h"

line line_new(lowering *lower, const fused_stage *stage)
{
    int axis = stage->node->ir->axis;
    return (line){lower, stage->node, stage->domain, axis, .length = stage->domain->sizes[axis]};
}

sym line_loop(line *along)
{
    return along->place.at[along->axis] = lower_loop(along->lower, "along", along->length);
}

void line_store(const line *along, loop_value *value)
{
    memory_place stored = lower_locate(along->lower, along->node, &along->place);
    lower_store(along->lower, stored.base, stored.offset, value);
}

void line_scan_open(line *along)
{
    lowering *lower = along->lower;
    accumulator total = accumulator_new(lower, along->node, lower->lanes, along->length);
    (void)line_loop(along);
    accumulator_add(lower, &total, lower_element(lower, along->node->operands[0], &along->place),
                    NULL);
    line_store(along, accumulator_value(lower, &total));
}

void line_scatter_element(const line *along)
{
    lowering *lower = along->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = along->node;
    position target = along->place;
    target.at[along->axis] =
        lower_bind(lower, "picked", lower_element(lower, node->operands[1], &along->place),
                   node->shape.sizes[along->axis]);
    loop_value *value = lower_element(lower, node->operands[2], &along->place);
    memory_place stored = lower_locate(lower, node, &target);
    loop_value *address = lower_address(lower, stored.base, node->dtype, stored.offset);
    if (node->ir->combine != IR_SELECT)
        value =
            primitive_binary(fn, node->ir->combine, loop_load_now(fn, address, node->dtype), value);
    loop_store(fn, address, value, NULL);
}

loop_value *line_read(loop_function *fn, loop_value *array, dg_dtype dtype, loop_value *index)
{
    return loop_load_now(fn, loop_address(fn, array, dtype, index), dtype);
}

void line_write(loop_function *fn, loop_value *array, loop_value *index, loop_value *value)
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
    return sorter_key_precedes(sort, line_read(sort->fn, sort->keys, sort->dtype, a),
                               line_read(sort->fn, sort->keys, sort->dtype, b));
}

sorter sorter_new(const line *along)
{
    lowering *lower = along->lower;
    const fused_node *source = along->node->operands[0];
    sorter sort = {lower->fn, dtype_is_half(source->dtype) ? DG_FLOAT32 : source->dtype,
                   along->node->ir->descending, .length = lower_scalar(lower, along->length)};
    sort.keys = lower_scratch(lower, sort.dtype, along->length);
    sort.orders = lower_scratch(lower, DG_INT64, sym_scale(along->length, 2));
    return sort;
}

void sorter_take_key(const sorter *sort, const line *along, loop_value *index)
{
    loop_function *fn = sort->fn;
    line_write(fn, sort->keys, index,
               primitive_cast(fn,
                              lower_element(along->lower, along->node->operands[0], &along->place),
                              sort->dtype));
    line_write(fn, sort->orders, index, index);
}

loop_value *sorter_merge_all(sorter *sort, const line *along, sorter_round merge)
{
    int rounds = 64 - __builtin_clzll((uint64_t)sym_range_of(along->length).max | 1);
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
