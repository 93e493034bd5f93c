/* Scans attention's mask from each end up to the keys that are seen, so it reads little more than
 * the parts that can then be skipped. */
#include "codegen/nvptx/attention.h"

#define ALL_ROWS ((1 << MMA_SIDE) - 1)
#define SOME_ROW_SEES (1 << MMA_SIDE)

static loop_value *last_of(loop_function *fn, loop_value *index, loop_value *end)
{
    return loop_min(fn, index, loop_with_int(fn, LOOP_SUB, end, 1));
}

/* A bit for each of the warp's rows that clearly sees the current key, and SOME_ROW_SEES. */
static loop_value *read_column(const attention_rows *state, loop_value *first_row)
{
    lowering *lower = &state->nest->lower;
    loop_function *fn = lower->fn;
    const kernel_mask *mask = &state->nest->sched->kernel->softmax.mask;
    loop_value *none = loop_int(fn, DG_INT32, 0);
    loop_value *bits = none;
    for (int row = 0; row < MMA_SIDE; row++) {
        lower_set_index(lower, state->rows.index,
                        last_of(fn, loop_with_int(fn, LOOP_ADD, first_row, row), state->rows.end));
        lower_forget_elements(lower);
        loop_value *is_clearly_visible = NULL;
        loop_value *is_seen = softmax_mask_shows(
            fn, mask, lower_element(lower, mask->operand.node, &mask->operand.pos),
            &is_clearly_visible);
        bits = loop_binary(
            fn, LOOP_OR, bits,
            loop_select(fn, is_clearly_visible, loop_int(fn, DG_INT32, 1 << row), none));
        bits = loop_binary(fn, LOOP_OR, bits,
                           loop_select(fn, is_seen, loop_int(fn, DG_INT32, SOME_ROW_SEES), none));
    }
    return bits;
}

static loop_value *warps_first_row(const attention_rows *state)
{
    return loop_binary(state->nest->lower.fn, LOOP_ADD, state->rows.begin,
                       state->results.first_row);
}

/* The bits of read_column, for a warp's width of keys from `first` on. */
static loop_value *read_columns(const attention_rows *state, loop_value *first, loop_value *end)
{
    loop_function *fn = state->nest->lower.fn;
    lower_set_index(
        &state->nest->lower, state->nest->sched->kernel->softmax.keys->index,
        last_of(fn, loop_binary(fn, LOOP_ADD, first, team_member(fn, WARP_THREADS)), end));
    return warp_reduce(fn, WARP_THREADS, IR_OR, read_column(state, warps_first_row(state)));
}

/* Goes back until each row has a clearly visible key, and returns whether they all have one. */
static loop_value *find_warps_end(const attention_rows *state, span keys, loop_value *end)
{
    loop_function *fn = state->nest->lower.fn;
    loop_value *all = loop_int(fn, DG_INT32, ALL_ROWS);
    loop_value *rows_with_key = loop_variable(fn, loop_int(fn, DG_INT32, 0));
    loop_value *top =
        loop_with_int(fn, LOOP_AND, loop_with_int(fn, LOOP_SUB, keys.end, 1), -WARP_THREADS);
    loop_value *first = loop_binary(fn, LOOP_SUB, top,
                                    loop_for(fn, LOOP_SERIAL, keys.begin, keys.end, WARP_THREADS));
    loop_if(fn, loop_binary(fn, LOOP_NE, loop_get(fn, rows_with_key), all));
    loop_value *bits = read_columns(state, first, keys.end);
    loop_value *so_far = loop_get(fn, end);
    loop_set(fn, end,
             loop_select(fn, loop_binary(fn, LOOP_LT, all, bits),
                         loop_max(fn, so_far, loop_with_int(fn, LOOP_ADD, first, WARP_THREADS)),
                         so_far));
    loop_set(fn, rows_with_key,
             loop_binary(fn, LOOP_OR, loop_get(fn, rows_with_key),
                         loop_binary(fn, LOOP_AND, bits, all)));
    loop_end(fn);
    loop_end(fn);
    return loop_binary(fn, LOOP_EQ, loop_get(fn, rows_with_key), all);
}

/* A row with no clearly visible key may attend evenly to all, so then no key is skipped. */
loop_value *attention_visible_end(attention_rows *state)
{
    loop_function *fn = state->nest->lower.fn;
    const online_softmax *softmax = &state->nest->sched->kernel->softmax;
    span keys = nest_span_of(state->nest, softmax->keys);
    if (!softmax->mask.operand.node)
        return keys.end;
    loop_value *end = loop_variable(fn, loop_index(fn, 0));
    loop_value *may_skip = loop_variable(fn, loop_int(fn, DG_BOOL, 1));
    loop_if(fn, loop_binary(fn, LOOP_LT, warps_first_row(state), state->rows.end));
    loop_set(fn, may_skip, find_warps_end(state, keys, end));
    loop_end(fn);
    state->may_skip = loop_get(fn, may_skip);
    end = loop_select(fn, state->may_skip, loop_min(fn, loop_get(fn, end), keys.end), keys.end);
    return block_reduce(fn, fn->threads, IR_MAX, end, 0);
}

loop_value *attention_visible_start(const attention_rows *state, span keys)
{
    loop_function *fn = state->nest->lower.fn;
    if (!state->may_skip)
        return keys.begin;
    loop_value *start = loop_variable(fn, loop_select(fn, state->may_skip, keys.end, keys.begin));
    loop_if(fn, loop_binary(fn, LOOP_LT, warps_first_row(state), state->rows.end));
    loop_value *first = loop_for(fn, LOOP_SERIAL, keys.begin, keys.end, WARP_THREADS);
    loop_if(fn, loop_binary(fn, LOOP_LT, first, loop_get(fn, start)));
    loop_value *is_hidden =
        loop_with_int(fn, LOOP_LE, read_columns(state, first, keys.end), ALL_ROWS);
    loop_set(fn, start, loop_select(fn, is_hidden, keys.end, first));
    loop_end(fn);
    loop_end(fn);
    loop_end(fn);
    loop_synchronise(fn, LOOP_BARRIER); /* Finding the end used the same shared memory. */
    return block_reduce(fn, fn->threads, IR_MIN, loop_get(fn, start), 0);
}
