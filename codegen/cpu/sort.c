/* A merge sort of one fiber or one chunk of it, on one thread. */
#include "codegen/schedule/sort.h"
#include "codegen/cpu/long_fibers.h"
#include "codegen/cpu/schedule.h"
#include "codegen/schedule/checkpoint.h"

/* Merges the two sorted runs of that width which start at `begin`. */
static void merge_runs(const sorter *sort, loop_value *begin, loop_value *width)
{
    loop_function *fn = sort->fn;
    loop_value *middle = loop_min(fn, loop_binary(fn, LOOP_ADD, begin, width), sort->length);
    loop_value *end = loop_min(fn, loop_binary(fn, LOOP_ADD, middle, width), sort->length);
    loop_value *last = loop_with_int(fn, LOOP_SUB, end, 1);
    loop_value *left_cursor = loop_variable(fn, begin);
    loop_value *next = loop_for(fn, LOOP_SERIAL, begin, end, 1);
    loop_value *left = loop_get(fn, left_cursor);
    loop_value *right = loop_binary(fn, LOOP_ADD, middle, loop_binary(fn, LOOP_SUB, next, left));
    loop_value *a = array_read(fn, sort->from, DG_INT64, loop_min(fn, left, last));
    loop_value *b = array_read(fn, sort->from, DG_INT64, loop_min(fn, right, last));
    loop_value *takes_right =
        loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_LE, middle, left),
                    loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, right, end),
                                sorter_precedes(sort, b, a)));
    array_write(fn, sort->to, next, loop_select(fn, takes_right, b, a));
    loop_set(fn, left_cursor,
             loop_select(fn, takes_right, left, loop_with_int(fn, LOOP_ADD, left, 1)));
    loop_end(fn);
}

static void merge_pairs(const sorter *sort, loop_value *round)
{
    loop_function *fn = sort->fn;
    loop_value *width = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), round);
    loop_value *shift = loop_with_int(fn, LOOP_ADD, round, 1);
    loop_value *pairs = loop_with_int(
        fn, LOOP_ADD,
        loop_binary(fn, LOOP_SHR, loop_with_int(fn, LOOP_SUB, sort->length, 1), shift), 1);
    checkpoint_if_many(fn, sort->length);
    loop_value *pair = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), pairs, 1);
    merge_runs(sort, loop_binary(fn, LOOP_SHL, pair, shift), width);
    loop_end(fn);
}

static loop_value *earlier_key(const sorter *sort, loop_value *a, loop_value *b)
{
    return loop_select(sort->fn, sorter_key_precedes(sort, b, a), b, a);
}

typedef struct key_read {
    loop_nest *nest;
    loop_value *keys;
} key_read;

static void read_keys(void *context)
{
    key_read *read = context;
    lowering *lower = &read->nest->lower;
    const kernel_operand *source = &read->nest->stage->operands[0];
    read->keys =
        loop_splat(lower->fn, lower_element(lower, source->node, &source->pos), lower->lanes);
}

/* A sorter that has no copy of the keys reads them from the whole fiber. */
static int key_lanes(const sorter *sort)
{
    return sort->keys ? SORT_KEY_LANES : SHARED_KEY_LANES;
}

static loop_value *key_vector(const sorter *sort, loop_value *first)
{
    if (!sort->keys) {
        key_read read = {sort->nest, NULL};
        lower_forget_elements(&sort->nest->lower);
        span_emit_vector(&sort->nest->lower, nest_span(sort->nest, ROLE_DEPTH).index, first,
                         SHARED_KEY_LANES, read_keys, &read);
        return read.keys;
    }
    return loop_load_vector_ordered(sort->fn,
                                    loop_address(sort->fn, sort->keys, sort->dtype, first),
                                    sort->dtype, SORT_KEY_LANES);
}

/* The key that sorts first in the vectors at `first`, `first + stride` and so on. */
static loop_value *first_of_group(const sorter *sort, loop_value *first, loop_value *stride)
{
    loop_function *fn = sort->fn;
    loop_value *best = loop_variable(fn, key_vector(sort, first));
    loop_value *member = loop_for(fn, LOOP_SERIAL, loop_index(fn, 1),
                                  loop_binary(fn, LOOP_DIV, sort->length, stride), 1);
    loop_value *keys = key_vector(sort, loop_fma(fn, member, stride, first));
    loop_set(fn, best, earlier_key(sort, loop_get(fn, best), keys));
    loop_end(fn);
    loop_value *folded = loop_get(fn, best);
    for (int half = key_lanes(sort) / 2; half > 0; half /= 2)
        folded = earlier_key(sort, folded, loop_shuffle(fn, LOOP_ROTATE, folded, half));
    return loop_shuffle(fn, LOOP_EXTRACT, folded, 0);
}

/* Makes `threshold` the key, if that is the first one or sorts after it. */
static void loosen_threshold(const sorter *sort, loop_value *threshold, loop_value *key,
                             loop_value *is_first)
{
    loop_function *fn = sort->fn;
    loop_value *so_far = loop_get(fn, threshold);
    loop_value *replaces =
        loop_binary(fn, LOOP_OR, is_first, sorter_key_precedes(sort, so_far, key));
    loop_set(fn, threshold, loop_select(fn, replaces, key, so_far));
}

/* Divides the keys into `groups` groups, and takes `count` of those from number `first` on. Finds
 * the key that sorts first in each, and returns the last of these. So at least `count` keys meet
 * that threshold. The groups interleave, so that a fiber that is already sorted gives a tight
 * threshold too. */
static loop_value *find_threshold(const sorter *sort, loop_value *groups, loop_value *first,
                                  loop_value *count)
{
    loop_function *fn = sort->fn;
    loop_value *threshold = loop_variable(fn, loop_int(fn, sort->dtype, 0));
    loop_value *group =
        loop_for(fn, LOOP_SERIAL, first, loop_binary(fn, LOOP_ADD, first, count), 1);
    loop_value *key = first_of_group(sort, loop_with_int(fn, LOOP_MUL, group, key_lanes(sort)),
                                     loop_with_int(fn, LOOP_MUL, groups, key_lanes(sort)));
    loosen_threshold(sort, threshold, key, loop_binary(fn, LOOP_EQ, group, first));
    loop_end(fn);
    return loop_get(fn, threshold);
}

/* Each task takes `amount` groups of the whole fiber. */
static void emit_threshold(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const kernel_stage *stage = nest->stage;
    sorter sort = {nest, fn, stage->operands[0].node->dtype, stage->result.node->ir->descending,
                   .length = lower_scalar(lower, stage_extent(stage, ROLE_DEPTH))};
    loop_value *chunk = fiber_chunk_number(nest);
    loop_value *count = lower_scalar(lower, step->amount);
    loop_value *tasks = lower_scalar(lower, fiber_chunks_of(nest->sched->kernel).count);
    loop_value *threshold = find_threshold(&sort, loop_binary(fn, LOOP_MUL, tasks, count),
                                           loop_binary(fn, LOOP_MUL, chunk, count), count);
    loop_store(fn, fiber_slot_address(nest, AREA_THRESHOLDS, chunk, sort.dtype), threshold, NULL);
}

static const step_routine shared_threshold = {"shared threshold", emit_threshold};

void sort_add_threshold(schedule *first)
{
    sym groups = sort_shared_groups(first->kernel);
    sort_add_launch(first, sym_gt(groups, sym_const(0)), &shared_threshold, groups);
}

/* If the threshold is shared, the loosest that any task found. Otherwise finds one in this
 * chunk. */
static loop_value *choose_threshold(const sorter *sort, sym is_shared, loop_value *top_k)
{
    lowering *lower = &sort->nest->lower;
    loop_function *fn = sort->fn;
    loop_value *zero = loop_index(fn, 0);
    loop_value *threshold = loop_variable(fn, loop_int(fn, sort->dtype, 0));
    if (!sym_is(is_shared, 0)) {
        sym tasks = sym_mul(is_shared, fiber_chunks_of(sort->nest->sched->kernel).count);
        loop_value *task = loop_for(fn, LOOP_SERIAL, zero, lower_scalar(lower, tasks), 1);
        loop_value *slot = fiber_slot_address(sort->nest, AREA_THRESHOLDS, task, sort->dtype);
        loosen_threshold(sort, threshold, loop_load_ordered(fn, slot, sort->dtype),
                         loop_binary(fn, LOOP_EQ, task, zero));
        loop_end(fn);
    }
    loop_if(fn, lower_condition(lower, sym_not(is_shared)));
    loop_set(fn, threshold, find_threshold(sort, top_k, zero, top_k));
    loop_end(fn);
    return loop_get(fn, threshold);
}

static loop_value *meets_threshold(const sorter *sort, loop_value *threshold, loop_value *keys)
{
    return loop_with_int(sort->fn, LOOP_EQ, sorter_key_precedes(sort, threshold, keys), 0);
}

/* Appends to the orders each index in the range whose key meets the threshold. */
static void keep_candidates(const sorter *sort, loop_value *threshold, loop_value *kept,
                            loop_value *begin, loop_value *end)
{
    loop_function *fn = sort->fn;
    loop_value *index = loop_for(fn, LOOP_SERIAL, begin, end, 1);
    loop_if(fn, meets_threshold(sort, threshold, array_read(fn, sort->keys, sort->dtype, index)));
    array_write(fn, sort->orders, loop_get(fn, kept), index);
    loop_set(fn, kept, loop_with_int(fn, LOOP_ADD, loop_get(fn, kept), 1));
    loop_end(fn);
    loop_end(fn);
}

/* Lists the indices whose keys meet the threshold, and sets `kept` to their number. */
static void select_candidates(const sorter *sort, loop_value *threshold, loop_value *kept)
{
    loop_function *fn = sort->fn;
    loop_value *end = loop_with_int(fn, LOOP_AND, sort->length, -SORT_KEY_LANES);
    loop_set(fn, kept, loop_index(fn, 0));
    loop_value *first = loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), end, SORT_KEY_LANES);
    loop_if(fn, loop_any(fn, meets_threshold(sort, loop_splat(fn, threshold, SORT_KEY_LANES),
                                             key_vector(sort, first))));
    keep_candidates(sort, threshold, kept, first,
                    loop_with_int(fn, LOOP_ADD, first, SORT_KEY_LANES));
    loop_end(fn);
    loop_end(fn);
    keep_candidates(sort, threshold, kept, end, sort->length);
}

/* Fills the orders with the indices to sort: all, or for a top-k only its candidates. */
static void list_indices(sorter *sort)
{
    loop_function *fn = sort->fn;
    lowering *lower = &sort->nest->lower;
    sym length = stage_extent(sort->nest->stage, ROLE_DEPTH);
    sym top_k = sort->nest->stage->result.node->top_k;
    loop_value *kept = loop_variable(fn, sort->length);
    loop_value *selects = loop_int(fn, DG_BOOL, 0);
    sym groups = sym_max(top_k, sym_const(1));
    sym min_count = sym_scale(groups, SORT_KEY_LANES);
    if (!sym_same(top_k, length) && !sym_is(sym_le(min_count, length), 0)) {
        sym is_shared = sym_gt(sort_shared_groups(sort->nest->sched->kernel), sym_const(0));
        selects = loop_binary(
            fn, LOOP_OR, loop_binary(fn, LOOP_LE, lower_scalar(lower, min_count), sort->length),
            lower_condition(lower, is_shared));
        loop_if(fn, selects);
        select_candidates(sort, choose_threshold(sort, is_shared, lower_scalar(lower, groups)),
                          kept);
        loop_end(fn);
    }
    loop_if(fn, loop_with_int(fn, LOOP_EQ, selects, 0));
    loop_value *index = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), sort->length, 1);
    array_write(fn, sort->orders, index, index);
    loop_end(fn);
    loop_end(fn);
    sort->length = loop_get(fn, kept);
}

static void copy_keys(void *context)
{
    const sorter *sort = context;
    lowering *lower = &sort->nest->lower;
    const kernel_stage *stage = sort->nest->stage;
    lower_store(lower, sort->keys, span_offset(nest_span(sort->nest, ROLE_DEPTH)),
                lower_element(lower, stage->operands[0].node, &stage->pos));
}

static void emit_sort(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    loop_function *fn = nest->lower.fn;
    sorter sort = sorter_new(nest);
    span_vector_loop(&nest->lower, nest_span(nest, ROLE_DEPTH), target_lanes(nest->sched->target),
                     1, copy_keys, &sort);
    list_indices(&sort);
    loop_value *sorted = sorter_merge_all(&sort, merge_pairs);
    sorter_store_result(&sort, sorted,
                        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), sort.length, 1));
    loop_end(fn);
    sym is_split = fiber_chunks_of(nest->sched->kernel).is_split;
    if (sym_is(is_split, 0))
        return;
    loop_if(fn, lower_condition(&nest->lower, is_split));
    loop_store(fn, fiber_slot_address(nest, AREA_COUNTS, fiber_chunk_number(nest), DG_INT64),
               sort.length, NULL);
    loop_end(fn);
}

const step_routine merge_sort = {"merge sort", emit_sort};
