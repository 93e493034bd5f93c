/* Routines in which a warp scans one line, or a thread block sorts one. */
#include "codegen/nvptx/schedule.h"
#include "codegen/schedule/sort.h"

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
    span line = nest_span(nest, ROLE_DEPTH);
    loop_value *first = loop_for(fn, LOOP_SERIAL, line.begin, line.end, WARP_THREADS);
    loop_value *index = loop_binary(fn, LOOP_ADD, first, team_member(fn, WARP_THREADS));
    loop_value *is_inside = loop_binary(fn, LOOP_LT, index, line.end);
    lower_set_index(lower, stage->axes[ROLE_DEPTH]->index, index);
    loop_value *own = loop_variable(fn, primitive_identity(fn, before.combine, dtype));
    loop_if(fn, is_inside);
    loop_set(fn, own,
             loop_convert(fn, lower_element(lower, stage->operands[0].node, &stage->pos), dtype));
    loop_end(fn);

    loop_value *total = primitive_binary(fn, before.combine, loop_get(fn, before.variable),
                                         scan_across_warp(fn, before.combine, loop_get(fn, own)));
    loop_set(fn, before.variable, warp_shuffle(fn, total, loop_index(fn, WARP_THREADS - 1)));
    loop_if(fn, is_inside);
    nest_store_result(nest, total);
    loop_end(fn);
    loop_end(fn);
}

/* Opens a loop over the thread's elements. No load is hoisted to where it would run if there are
 * none. */
static loop_value *open_element_loop(const sorter *sort)
{
    loop_value *first = team_member(sort->fn, sort->nest->team);
    loop_if(sort->fn, loop_binary(sort->fn, LOOP_LT, first, sort->length));
    return loop_for(sort->fn, LOOP_SERIAL, first, sort->length, sort->nest->team);
}

static void close_element_loop(const sorter *sort)
{
    loop_end(sort->fn);
    loop_end(sort->fn);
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

static void take_key(const sorter *sort, loop_value *index)
{
    const kernel_stage *stage = sort->nest->stage;
    lower_set_index(&sort->nest->lower, stage->axes[ROLE_DEPTH]->index, index);
    line_write(sort->fn, sort->keys, index,
               lower_element(&sort->nest->lower, stage->operands[0].node, &stage->pos));
    line_write(sort->fn, sort->orders, index, index);
}

static void emit_sort(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    sorter sort = sorter_new(nest);
    take_key(&sort, open_element_loop(&sort));
    close_element_loop(&sort);
    loop_value *sorted = sorter_merge_all(&sort, merge_by_search);
    sorter_store_result(&sort, sorted, open_element_loop(&sort));
    close_element_loop(&sort);
}

const step_routine gpu_warp_scan = {"warp scan", emit_warp_scan};
const step_routine gpu_block_sort = {"block sort", emit_sort};
