/* A merge sort of one line, on one thread. */
#include "codegen/schedule/sort.h"
#include "codegen/cpu/schedule.h"
#include "codegen/schedule/checkpoint.h"

/* Finding the first few is worth its two passes if the line is this many times as long. */
#define LEAST_SELECTIVITY 8

/* Merges the two sorted runs of that width which start at `begin`. */
static void merge_runs(const sorter *sort, loop_value *begin, loop_value *width)
{
    loop_function *fn = sort->fn;
    loop_value *middle = loop_min(fn, loop_binary(fn, LOOP_ADD, begin, width), sort->length);
    loop_value *end = loop_min(fn, loop_binary(fn, LOOP_ADD, middle, width), sort->length);
    loop_value *last = loop_with_int(fn, LOOP_SUB, end, 1);
    loop_value *taken = loop_variable(fn, begin);
    loop_value *next = loop_for(fn, LOOP_SERIAL, begin, end, 1);
    loop_value *left = loop_get(fn, taken);
    loop_value *right = loop_binary(fn, LOOP_ADD, middle, loop_binary(fn, LOOP_SUB, next, left));
    loop_value *a = line_read(fn, sort->from, DG_INT64, loop_min(fn, left, last));
    loop_value *b = line_read(fn, sort->from, DG_INT64, loop_min(fn, right, last));
    loop_value *takes_right =
        loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_LE, middle, left),
                    loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, right, end),
                                sorter_precedes(sort, b, a)));
    line_write(fn, sort->to, next, loop_select(fn, takes_right, b, a));
    loop_set(fn, taken, loop_select(fn, takes_right, left, loop_with_int(fn, LOOP_ADD, left, 1)));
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

/* Of the two keys, the one that comes first, or else the one that comes last. */
static void keep_key(const sorter *sort, loop_value *variable, loop_value *key, bool first)
{
    loop_value *kept = loop_get(sort->fn, variable);
    loop_value *replaces =
        first ? sorter_key_precedes(sort, key, kept) : sorter_key_precedes(sort, kept, key);
    loop_if(sort->fn, replaces);
    loop_set(sort->fn, variable, key);
    loop_end(sort->fn);
}

/* A key that at least `count` keys do not come after: the last of the firsts of as many groups. */
static loop_value *find_threshold(const sorter *sort, loop_value *count)
{
    loop_function *fn = sort->fn;
    loop_value *zero = loop_index(fn, 0);
    loop_value *members =
        loop_binary(fn, LOOP_DIV, sort->length, loop_max(fn, count, loop_index(fn, 1)));
    loop_value *threshold = loop_variable(fn, loop_int(fn, sort->dtype, 0));
    loop_value *group = loop_for(fn, LOOP_SERIAL, zero, count, 1);
    loop_value *first = loop_variable(fn, line_read(fn, sort->keys, sort->dtype, group));
    loop_value *member = loop_for(fn, LOOP_SERIAL, zero, members, 1);
    keep_key(sort, first,
             line_read(fn, sort->keys, sort->dtype, loop_fma(fn, member, count, group)), true);
    loop_end(fn);
    loop_if(fn, loop_binary(fn, LOOP_EQ, group, zero));
    loop_set(fn, threshold, loop_get(fn, first));
    loop_end(fn);
    keep_key(sort, threshold, loop_get(fn, first), false);
    loop_end(fn);
    return loop_get(fn, threshold);
}

/* Leaves out of the sort what cannot be among the first that are wanted. */
static void drop_unwanted(sorter *sort)
{
    loop_function *fn = sort->fn;
    lowering *lower = &sort->nest->lower;
    sym length = stage_extent(sort->nest->stage, ROLE_DEPTH);
    sym wanted = sort->nest->stage->result.node->wanted;
    sym is_worthwhile = sym_le(sym_scale(wanted, LEAST_SELECTIVITY), length);
    if (sym_same(wanted, length) || sym_is(is_worthwhile, 0))
        return;
    loop_value *kept = loop_variable(fn, sort->length);
    loop_if(fn, lower_condition(lower, is_worthwhile));
    loop_value *threshold = find_threshold(sort, lower_scalar(lower, wanted));
    loop_set(fn, kept, loop_index(fn, 0));
    loop_value *index = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), sort->length, 1);
    loop_value *key = line_read(fn, sort->keys, sort->dtype, index);
    loop_if(fn, loop_with_int(fn, LOOP_EQ, sorter_key_precedes(sort, threshold, key), 0));
    line_write(fn, sort->orders, loop_get(fn, kept), index);
    loop_set(fn, kept, loop_with_int(fn, LOOP_ADD, loop_get(fn, kept), 1));
    loop_end(fn);
    loop_end(fn);
    loop_end(fn);
    sort->length = loop_get(fn, kept);
}

static void emit_sort(loop_nest *nest, const schedule_step *step)
{
    (void)step;
    loop_function *fn = nest->lower.fn;
    sorter sort = sorter_new(nest);
    span line = nest_span(nest, ROLE_DEPTH);
    span_loop(&nest->lower, line);
    sorter_take_key(&sort, lower_scalar(&nest->lower, line.index));
    span_loop_end(&nest->lower, line);

    drop_unwanted(&sort);
    loop_value *sorted = sorter_merge_all(&sort, merge_pairs);
    sorter_give_place(&sort, sorted, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), sort.length, 1));
    loop_end(fn);
}

const step_routine merge_sort = {"merge sort", emit_sort};
