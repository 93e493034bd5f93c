/* Scans, sorts and scatters, whose lines are independent. A thread takes each line of a scatter or
 * of a scan across rows, a warp each of a scan along a row, and a block each of a sort. */
#include "codegen/loop/primitive.h"
#include "codegen/lower/line.h"
#include "codegen/nvptx/schedule.h"

/* Opens a block for the team's line. Returns the number of tasks. */
static sym take_line(line *along, int team)
{
    shape others = *along->domain;
    others.sizes[along->axis] = sym_const(1);
    sym tasks;
    sym item = team_take_item(along->lower, team, shape_numel(&others), &tasks);
    position_unflatten(&along->place, &others, 0, others.rank, item);
    return tasks;
}

static void move_to(line *along, loop_value *index)
{
    along->place.at[along->axis] = lower_bind(along->lower, "along", index, along->length);
}

/* Each thread's value, combined with those of the threads before it in the warp. */
static loop_value *scan_across_warp(loop_function *fn, ir_op combine, loop_value *value)
{
    loop_value *member = team_member(fn, WARP_THREADS);
    for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
        loop_value *earlier = loop_with_int(fn, LOOP_SUB, member, distance);
        loop_value *other =
            warp_exchange(fn, value, loop_with_int(fn, LOOP_AND, earlier, WARP_THREADS - 1));
        value = loop_select(fn, loop_with_int(fn, LOOP_LT, earlier, 0), value,
                            primitive_binary(fn, combine, other, value));
    }
    return value;
}

static void emit_warp_scan(line *along)
{
    lowering *lower = along->lower;
    loop_function *fn = lower->fn;
    accumulator before = accumulator_new(lower, along->node, 1, along->length);
    dg_dtype dtype = before.variable->dtype;
    loop_value *length = lower_scalar(lower, along->length);
    loop_value *first = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), length, WARP_THREADS);
    loop_value *index = loop_binary(fn, LOOP_ADD, first, team_member(fn, WARP_THREADS));
    loop_value *is_inside = loop_binary(fn, LOOP_LT, index, length);
    move_to(along, index);
    loop_value *own = loop_variable(fn, primitive_identity(fn, before.combine, dtype));
    loop_if(fn, is_inside);
    loop_set(
        fn, own,
        loop_convert(fn, lower_element(lower, along->node->operands[0], &along->place), dtype));
    loop_end(fn);

    loop_value *total = primitive_binary(fn, before.combine, loop_get(fn, before.variable),
                                         scan_across_warp(fn, before.combine, loop_get(fn, own)));
    loop_set(fn, before.variable, warp_exchange(fn, total, loop_index(fn, WARP_THREADS - 1)));
    loop_if(fn, is_inside);
    line_store(along, loop_convert(fn, total, along->node->dtype));
    loop_end(fn);
    loop_end(fn);
}

static loop_value *open_element_loop(const sorter *sort)
{
    return thread_loop(sort->fn, team_member(sort->fn, RT_GPU_THREADS), sort->length,
                       RT_GPU_THREADS);
}

static void close_element_loop(const sorter *sort)
{
    thread_loop_end(sort->fn);
    loop_synchronise(sort->fn, LOOP_BARRIER);
}

/* Each element finds its place in the merged run by bisecting the other run. */
static void merge_by_search(const sorter *sort, loop_value *round)
{
    loop_function *fn = sort->fn;
    loop_value *width = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), round);
    loop_value *index = open_element_loop(sort);
    loop_value *own = line_read(fn, sort->from, DG_INT64, index);
    loop_value *in_run = loop_binary(fn, LOOP_AND, index, loop_with_int(fn, LOOP_SUB, width, 1));
    loop_value *start = loop_binary(fn, LOOP_SUB, index, in_run);
    loop_value *other_start = loop_binary(fn, LOOP_XOR, start, width);
    loop_value *other_end =
        loop_min(fn, loop_binary(fn, LOOP_ADD, other_start, width), sort->length);
    loop_value *is_later = loop_binary(fn, LOOP_LT, other_start, start);

    loop_value *passed = loop_variable(fn, loop_index(fn, 0));
    loop_value *halving =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_with_int(fn, LOOP_ADD, round, 1), 1);
    loop_value *more =
        loop_binary(fn, LOOP_ADD, loop_get(fn, passed), loop_binary(fn, LOOP_SHR, width, halving));
    loop_value *probe =
        loop_with_int(fn, LOOP_SUB, loop_binary(fn, LOOP_ADD, other_start, more), 1);
    loop_if(fn, loop_binary(fn, LOOP_LT, probe, other_end));
    loop_value *other = line_read(fn, sort->from, DG_INT64, probe);
    /* Of equal keys, that of the earlier run comes first. */
    loop_value *swaps = sorter_precedes(sort, loop_select(fn, is_later, own, other),
                                        loop_select(fn, is_later, other, own));
    loop_set(
        fn, passed,
        loop_select(fn, loop_binary(fn, LOOP_NE, swaps, is_later), more, loop_get(fn, passed)));
    loop_end(fn);
    loop_end(fn);

    loop_value *merged = loop_binary(fn, LOOP_ADD, loop_min(fn, start, other_start), in_run);
    line_write(fn, sort->to, loop_binary(fn, LOOP_ADD, merged, loop_get(fn, passed)), own);
    close_element_loop(sort);
}

static void emit_sort(line *along)
{
    loop_function *fn = along->lower->fn;
    sorter sort = sorter_new(along);
    loop_value *index = open_element_loop(&sort);
    move_to(along, index);
    sorter_take_key(&sort, along, index);
    close_element_loop(&sort);

    loop_value *sorted = sorter_merge_all(&sort, along, merge_by_search);
    index = open_element_loop(&sort);
    move_to(along, index);
    line_store(along, line_read(fn, sorted, DG_INT64, index));
    thread_loop_end(fn);
}

sym gpu_lines_emit(lowering *lower, const fused_stage *stage)
{
    line along = line_new(lower, stage);
    bool is_long_row = sym_is(shape_span(along.domain, along.axis + 1, along.domain->rank), 1) &&
                       sym_range_of(along.length).max >= WARP_THREADS;
    sym tasks;
    if (stage->kind == STAGE_SORT) {
        tasks = take_line(&along, RT_GPU_THREADS);
        emit_sort(&along);
    } else if (stage->kind == STAGE_SCATTER) {
        tasks = take_line(&along, 1);
        (void)line_loop(&along);
        line_scatter_element(&along);
        lower_loop_end(lower, along.length);
    } else if (is_long_row) {
        tasks = take_line(&along, WARP_THREADS);
        emit_warp_scan(&along);
    } else {
        tasks = take_line(&along, 1);
        line_scan_open(&along);
        lower_loop_end(lower, along.length);
    }
    loop_end(lower->fn);
    return tasks;
}
