/* Scans, sorts and scatters. Each works in order along one axis, and on its lines independently. */
#include "codegen/cpu/checkpoint.h"
#include "codegen/cpu/schedule.h"
#include "codegen/lower/line.h"

#define TASK_ELEMENTS 4096
#define TASK_COLUMNS 64

/* Finding the first few is worth its two passes if the line is this many times as long. */
#define LEAST_SELECTIVITY 8

static void open_column_loop(schedule *plan, line *along)
{
    position_unflatten(&along->place, along->domain, along->axis + 1, along->domain->rank,
                       tile_loop(plan, "column", plan->columns));
}

static void scan_columns(void *context, sym column)
{
    line *along = context;
    position_unflatten(&along->place, along->domain, along->axis + 1, along->domain->rank, column);
    lowering *lower = along->lower;
    sym lanes = sym_const(lower->lanes);
    loop_value *progress = checkpoint_begin(lower, sym_mul(along->length, lanes));
    line_scan_open(along);
    checkpoint_after(lower, progress, lanes);
    lower_loop_end(lower, along->length);
}

/* Lines that lie side by side go in the lanes of a vector. */
static void emit_scan(schedule *plan, line *along)
{
    int lanes = cpu_lanes_for(plan->target, plan->columns.extent);
    tile_wide_loop(plan, plan->columns, lanes, lanes > 1 ? 2 * lanes : 1, scan_columns, along);
}

static void emit_scatter(schedule *plan, line *along)
{
    lowering *lower = along->lower;
    loop_function *fn = lower->fn;
    sym columns = sym_min(plan->columns.extent, sym_const(TASK_COLUMNS));
    loop_value *progress = checkpoint_begin(lower, sym_mul(along->length, columns));
    (void)line_loop(along);
    open_column_loop(plan, along);
    line_scatter_element(along);
    loop_end(fn);
    checkpoint_after(lower, progress, columns);
    lower_loop_end(lower, along->length);
}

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
static void drop_unwanted(sorter *sort, const line *along)
{
    loop_function *fn = sort->fn;
    sym wanted = along->node->wanted;
    sym is_worthwhile = sym_le(sym_scale(wanted, LEAST_SELECTIVITY), along->length);
    if (sym_same(wanted, along->length) || sym_is(is_worthwhile, 0))
        return;
    loop_value *kept = loop_variable(fn, sort->length);
    loop_if(fn, lower_condition(along->lower, is_worthwhile));
    loop_value *threshold = find_threshold(sort, lower_scalar(along->lower, wanted));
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

static void emit_sort(schedule *plan, line *along)
{
    lowering *lower = along->lower;
    loop_function *fn = lower->fn;
    sorter sort = sorter_new(along);
    open_column_loop(plan, along);

    loop_value *index = lower_scalar(lower, line_loop(along));
    sorter_take_key(&sort, along, index);
    lower_loop_end(lower, along->length);

    drop_unwanted(&sort, along);
    loop_value *sorted = sorter_merge_all(&sort, along, merge_pairs);

    index = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), sort.length, 1);
    along->place.at[along->axis] = lower_bind(lower, "along", index, along->length);
    line_store(along, line_read(fn, sorted, DG_INT64, index));
    loop_end(fn);
    loop_end(fn);
}

sym lines_emit(schedule *plan, const fused_stage *stage)
{
    const shape *domain = stage->domain;
    int axis = stage->node->ir->axis;
    line along = line_new(&plan->lower, stage);
    plan->tiles =
        tiling_of_matrix(shape_span(domain, 0, axis), shape_span(domain, axis + 1, domain->rank),
                         TASK_ELEMENTS, TASK_COLUMNS);
    plan->tiles.row_block = sym_max(sym_div(plan->tiles.row_block, along.length), sym_const(1));
    sym tasks = tile_locate(plan);
    position_unflatten(&along.place, domain, 0, axis, tile_row_loop(plan));
    if (stage->kind == STAGE_SCAN)
        emit_scan(plan, &along);
    else if (stage->kind == STAGE_SORT)
        emit_sort(plan, &along);
    else
        emit_scatter(plan, &along);
    loop_end(plan->lower.fn);
    return tasks;
}
