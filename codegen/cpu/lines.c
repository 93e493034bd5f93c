/* Scans, sorts and scatters. Each works in order along one axis, and on its lines independently. */
#include "codegen/cpu/schedule.h"
#include "codegen/loop/primitive.h"

#define TASK_ELEMENTS 4096
#define TASK_COLUMNS 64

typedef struct line {
    schedule *plan;
    lowering *lower;
    const fused_node *node;
    const shape *domain;
    int axis;
    sym length;
    position place;
} line;

static void open_column_loop(line *along)
{
    position_unflatten(&along->place, along->domain, along->axis + 1, along->domain->rank,
                       tile_loop(along->plan, "column", along->plan->columns));
}

static sym open_line_loop(line *along)
{
    return along->place.at[along->axis] = lower_loop(along->lower, "along", along->length);
}

static void store_result(const line *along, const position *place, loop_value *value)
{
    memory_place stored = lower_locate(along->lower, along->node, place);
    lower_store(along->lower, stored.base, stored.offset, value);
}

static void emit_scan(line *along)
{
    lowering *lower = along->lower;
    open_column_loop(along);
    accumulator total = accumulator_new(lower, along->node, 1, along->length);
    (void)open_line_loop(along);
    accumulator_add(lower, &total, lower_element(lower, along->node->operands[0], &along->place),
                    NULL);
    store_result(along, &along->place, accumulator_value(lower, &total));
    lower_loop_end(lower, along->length);
    loop_end(lower->fn);
}

static void emit_scatter(line *along)
{
    lowering *lower = along->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = along->node;
    (void)open_line_loop(along);
    open_column_loop(along);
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
    loop_end(fn);
    lower_loop_end(lower, along->length);
}

typedef struct sorter {
    loop_function *fn;
    dg_dtype dtype;
    bool descending;
    loop_value *length;
    loop_value *keys;
    loop_value *from; /* Orders of the keys, before and after this round of merging. */
    loop_value *to;
} sorter;

static loop_value *read_at(loop_function *fn, loop_value *array, dg_dtype dtype, loop_value *index)
{
    return loop_load_now(fn, loop_address(fn, array, dtype, index), dtype);
}

static void write_at(loop_function *fn, loop_value *array, loop_value *index, loop_value *value)
{
    loop_store(fn, loop_address(fn, array, value->dtype, index), value, NULL);
}

/* Whether key `a` must come before key `b`. NaN is the largest value. */
static loop_value *precedes(const sorter *sort, loop_value *a, loop_value *b)
{
    loop_function *fn = sort->fn;
    loop_value *low = read_at(fn, sort->keys, sort->dtype, sort->descending ? b : a);
    loop_value *high = read_at(fn, sort->keys, sort->dtype, sort->descending ? a : b);
    loop_value *only_high_is_nan = loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_EQ, low, low),
                                               loop_binary(fn, LOOP_NE, high, high));
    return loop_binary(fn, LOOP_OR, loop_binary(fn, LOOP_LT, low, high), only_high_is_nan);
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
    loop_value *a = read_at(fn, sort->from, DG_INT64, loop_min(fn, left, last));
    loop_value *b = read_at(fn, sort->from, DG_INT64, loop_min(fn, right, last));
    loop_value *takes_right = loop_binary(
        fn, LOOP_OR, loop_binary(fn, LOOP_LE, middle, left),
        loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, right, end), precedes(sort, b, a)));
    write_at(fn, sort->to, next, loop_select(fn, takes_right, b, a));
    loop_set(fn, taken, loop_select(fn, takes_right, left, loop_with_int(fn, LOOP_ADD, left, 1)));
    loop_end(fn);
}

/* A merge sort from the bottom up, between the halves of `orders`. Returns the sorted half. */
static loop_value *merge_all(sorter *sort, loop_value *orders, int rounds)
{
    loop_function *fn = sort->fn;
    loop_value *sorted = loop_variable(fn, loop_index(fn, 0));
    loop_value *round = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, rounds), 1);
    loop_value *width = loop_binary(fn, LOOP_SHL, loop_index(fn, 1), round);
    loop_if(fn, loop_binary(fn, LOOP_LT, width, sort->length));
    loop_value *half = loop_get(fn, sorted);
    loop_value *other_half = loop_binary(fn, LOOP_SUB, sort->length, half);
    sort->from = loop_address(fn, orders, DG_INT64, half);
    sort->to = loop_address(fn, orders, DG_INT64, other_half);
    loop_value *shift = loop_with_int(fn, LOOP_ADD, round, 1);
    loop_value *pairs = loop_with_int(
        fn, LOOP_ADD,
        loop_binary(fn, LOOP_SHR, loop_with_int(fn, LOOP_SUB, sort->length, 1), shift), 1);
    loop_value *pair = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), pairs, 1);
    merge_runs(sort, loop_binary(fn, LOOP_SHL, pair, shift), width);
    loop_end(fn);
    loop_set(fn, sorted, other_half);
    loop_end(fn);
    loop_end(fn);
    return loop_address(fn, orders, DG_INT64, loop_get(fn, sorted));
}

static void emit_sort(line *along)
{
    lowering *lower = along->lower;
    loop_function *fn = lower->fn;
    const fused_node *source = along->node->operands[0];
    sorter sort = {fn, dtype_is_half(source->dtype) ? DG_FLOAT32 : source->dtype,
                   along->node->ir->descending, .length = lower_scalar(lower, along->length)};
    sort.keys = lower_scratch(lower, sort.dtype, along->length);
    loop_value *orders = lower_scratch(lower, DG_INT64, sym_scale(along->length, 2));
    open_column_loop(along);

    loop_value *index = lower_scalar(lower, open_line_loop(along));
    write_at(fn, sort.keys, index,
             primitive_cast(fn, lower_element(lower, source, &along->place), sort.dtype));
    write_at(fn, orders, index, index);
    lower_loop_end(lower, along->length);

    uint64_t longest = (uint64_t)sym_range_of(along->length).max;
    loop_value *sorted = merge_all(&sort, orders, 64 - __builtin_clzll(longest | 1));

    index = lower_scalar(lower, open_line_loop(along));
    store_result(along, &along->place, read_at(fn, sorted, DG_INT64, index));
    lower_loop_end(lower, along->length);
    loop_end(fn);
}

sym lines_emit(schedule *plan, const fused_stage *stage)
{
    const shape *domain = stage->domain;
    int axis = stage->node->ir->axis;
    line along = {plan, &plan->lower, stage->node, domain, axis, .length = domain->sizes[axis]};
    plan->tiles =
        tiling_of_matrix(shape_span(domain, 0, axis), shape_span(domain, axis + 1, domain->rank),
                         TASK_ELEMENTS, TASK_COLUMNS);
    plan->tiles.row_block = sym_max(sym_div(plan->tiles.row_block, along.length), sym_const(1));
    sym tasks = tile_locate(plan);
    position_unflatten(&along.place, domain, 0, axis, tile_row_loop(plan));
    if (stage->kind == STAGE_SCAN)
        emit_scan(&along);
    else if (stage->kind == STAGE_SORT)
        emit_sort(&along);
    else
        emit_scatter(&along);
    loop_end(plan->lower.fn);
    return tasks;
}
