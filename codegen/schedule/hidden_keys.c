/* Scans the attention mask, to find the last key that each row sees. */
#include "codegen/loop/primitive.h"
#include "codegen/schedule/nest.h"

/* A key is clearly visible if its mask value is this or more. It then far outweighs a key that is
 * masked with the lowest float. */
#define MIN_VISIBLE_MASK (-1e30)

typedef struct mask_scan {
    loop_nest *nest;
    span keys;
    loop_value *end; /* A variable. */
} mask_scan;

static loop_value *in_any_lane(const lowering *lower, loop_value *holds)
{
    return loop_any(lower->fn,
                    lower->mask ? loop_binary(lower->fn, LOOP_AND, holds, lower->mask) : holds);
}

loop_value *softmax_mask_shows(loop_function *fn, const kernel_mask *mask, loop_value *value,
                               loop_value **is_clearly_visible)
{
    if (value->dtype == DG_BOOL)
        return *is_clearly_visible = mask->hides_if ? primitive_unary(fn, IR_NOT, value) : value;
    loop_value *is_seen =
        primitive_unary(fn, IR_NOT, loop_with_number(fn, LOOP_LE, value, mask->hiding));
    *is_clearly_visible =
        loop_binary(fn, LOOP_LE, loop_number(fn, value->dtype, MIN_VISIBLE_MASK), value);
    return is_seen;
}

static void scan_vector(void *context)
{
    const mask_scan *scan = context;
    lowering *lower = &scan->nest->lower;
    loop_function *fn = lower->fn;
    const kernel_mask *mask = &scan->nest->sched->kernel->softmax.mask;
    loop_value *value = lower_element(lower, mask->operand.node, &mask->operand.pos);
    loop_value *end =
        loop_with_int(fn, LOOP_ADD, lower_scalar(lower, scan->keys.index), lower->lanes);
    loop_value *is_clearly_visible = NULL;
    loop_value *is_seen = softmax_mask_shows(fn, mask, value, &is_clearly_visible);
    /* A key that is neither hidden nor clearly visible rules out skipping any. */
    if (is_clearly_visible != is_seen) {
        loop_value *is_between =
            loop_binary(fn, LOOP_AND, is_seen, primitive_unary(fn, IR_NOT, is_clearly_visible));
        end = loop_select(fn, in_any_lane(lower, is_between), scan->keys.end, end);
    }
    loop_value *so_far = loop_get(fn, scan->end);
    loop_set(fn, scan->end,
             loop_select(fn, in_any_lane(lower, is_seen), loop_max(fn, so_far, end), so_far));
}

static loop_value *address_of_end(loop_nest *nest)
{
    return lower_address(&nest->lower, nest->visible_ends.base, DG_INT64,
                         nest->visible_ends.offset);
}

/* A row that sees no key may attend evenly to all, so none of them is skipped. */
static void find_ends(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    span rows = nest_span(nest, ROLE_ROW);
    nest->visible_ends =
        nest_new_block(nest, DG_INT64, span_max_length(rows), sym_const(1), (span){0}).element;
    span_loop(lower, rows);
    mask_scan scan = {nest, nest_span_of(nest, step->axis), loop_variable(fn, loop_index(fn, 0))};
    span_vector_loop(lower, scan.keys, step->lanes, 1, scan_vector, &scan);
    loop_value *end = loop_get(fn, scan.end);
    loop_store(fn, address_of_end(nest),
               loop_select(fn, loop_with_int(fn, LOOP_EQ, end, 0), scan.keys.end, end), NULL);
    span_loop_end(lower, rows);
}

loop_value *softmax_visible_end(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    if (!nest->visible_ends.base)
        find_ends(nest, step);
    span rows = nest_span(nest, ROLE_ROW);
    loop_value *last = loop_variable(fn, loop_index(fn, 0));
    span_loop(lower, rows);
    loop_set(
        fn, last,
        loop_max(fn, loop_get(fn, last), loop_load_ordered(fn, address_of_end(nest), DG_INT64)));
    span_loop_end(lower, rows);
    int64_t unit = step->amount.value;
    loop_value *end = loop_with_int(
        fn, LOOP_AND, loop_with_int(fn, LOOP_ADD, loop_get(fn, last), unit - 1), -unit);
    return loop_min(fn, end, lower_scalar(lower, step->axis->extent));
}
