/* The stages between attention's products, on scores in registers. */
#include "codegen/nvptx/attention.h"

#define MAX_KEYS_PER_SLOT 16

/* One slot's elements of a value over the keys. A per-row value is repeated in each. */
typedef struct held_value {
    const fused_node *node;
    loop_value *elements[MAX_KEYS_PER_SLOT];
} held_value;

typedef struct slot_work {
    const attention_rows *state;
    int slot;
    int count;
    loop_value *is_last;
    loop_value *keys[MAX_KEYS_PER_SLOT];
    loop_value *exists[MAX_KEYS_PER_SLOT];
    VEC(held_value) held;
    loop_value *factor;
} slot_work;

static void enter_element(const slot_work *work, int element)
{
    loop_nest *nest = work->state->nest;
    lower_set_index(&nest->lower, nest->sched->kernel->softmax.keys->index, work->keys[element]);
    lower_forget_elements(&nest->lower);
    for (int i = 0; i < work->held.count; i++)
        lower_hold(&nest->lower, work->held.items[i].node, work->held.items[i].elements[element]);
}

static void run_map(slot_work *work, const kernel_operand *mapped)
{
    lowering *lower = &work->state->nest->lower;
    held_value result = {.node = mapped->node};
    for (int i = 0; i < work->count; i++) {
        enter_element(work, i);
        result.elements[i] = lower_compute(lower, mapped->node, &mapped->pos);
    }
    VEC_PUSH(lower->arena, &work->held, result);
}

/* Reduces over the keys of this block. All threads of the quad get bit-identical results. */
static loop_value *reduce(const slot_work *work, const kernel_stage *stage)
{
    lowering *lower = &work->state->nest->lower;
    loop_function *fn = lower->fn;
    ir_op combine = stage_combine(stage);
    loop_value *identity = primitive_identity(fn, combine, DG_FLOAT32);
    loop_value *total = NULL;
    for (int i = 0; i < work->count; i++) {
        enter_element(work, i);
        loop_value *value = lower_element(lower, stage->operands[0].node, &stage->operands[0].pos);
        value = loop_select(fn, work->exists[i], value, identity);
        total = total ? loop_binary(fn, combine == IR_MAX ? LOOP_MAXIMUM : LOOP_ADD, total, value)
                      : value;
    }
    return warp_reduce(fn, QUAD_THREADS, combine, total);
}

static void run_reduction(slot_work *work, const kernel_stage *stage)
{
    const attention_rows *state = work->state;
    loop_function *fn = state->nest->lower.fn;
    bool is_sum = stage == state->nest->sched->kernel->softmax.sum;
    loop_value *carried = (is_sum ? state->sums : state->maxima)[work->slot];
    loop_value *earlier = loop_get(fn, carried);
    loop_value *value = reduce(work, stage);
    if (is_sum) {
        earlier = loop_binary(fn, LOOP_MUL, earlier, work->factor);
        value = loop_binary(fn, LOOP_ADD, earlier, value);
        work->factor = softmax_share(fn, earlier, value);
        work->factor = loop_select(
            fn, work->is_last, loop_binary(fn, LOOP_ADD, work->factor, work->factor), work->factor);
    } else {
        value = primitive_binary(fn, IR_MAX, earlier, value);
        work->factor = softmax_factor(fn, earlier, value);
    }
    loop_set(fn, carried, value);
    held_value result = {.node = stage->result.node};
    for (int i = 0; i < work->count; i++)
        result.elements[i] =
            loop_select(fn, work->is_last, value, softmax_early_value(fn, value, is_sum));
    VEC_PUSH(state->nest->lower.arena, &work->held, result);
}

static void run_stages(slot_work *work, const warp_tile *scores)
{
    lowering *lower = &work->state->nest->lower;
    const kernel_ir *kernel = work->state->nest->sched->kernel;
    for (kernel_stage *const *next = kernel->stages.items; (*next)->op != KERNEL_RESCALE; next++) {
        const kernel_stage *stage = *next;
        if (stage->axes[ROLE_COLUMN] != kernel->softmax.keys)
            continue;
        if (stage->op == KERNEL_PRODUCT) {
            held_value result = {.node = stage->result.node};
            for (int i = 0; i < work->count; i++)
                result.elements[i] = loop_get(lower->fn, scores->sums[work->slot][i]);
            VEC_PUSH(lower->arena, &work->held, result);
        }
        if (stage->mapped.node)
            run_map(work, &stage->mapped);
        if (stage->op == KERNEL_REDUCE)
            run_reduction(work, stage);
    }
}

/* Past the end, a thread computes the last row or key again, so that it needs no branch. */
static loop_value *clamped(loop_function *fn, span over, coordinate at, loop_value **exists)
{
    loop_value *last =
        loop_with_int(fn, LOOP_SUB, loop_convert(fn, span_length(fn, over), DG_INT32), 1);
    loop_value *offset =
        loop_with_int(fn, LOOP_ADD, loop_convert(fn, at.per_thread, DG_INT32), at.fixed);
    *exists = loop_binary(fn, LOOP_LE, offset, last);
    return loop_binary(fn, LOOP_ADD, over.begin,
                       loop_convert(fn, loop_select(fn, *exists, offset, last), DG_INT64));
}

static void weigh(const attention_rows *state, const attention_config *config,
                  const warp_tile *scores, span keys, loop_value *is_last, bool is_full)
{
    lowering *lower = &state->nest->lower;
    loop_function *fn = lower->fn;
    kernel_operand weights = packing_source(
        &state->nest->sched->kernel->softmax.product->operands[0], config->value_dtype);
    for (int slot = 0; slot < QUERY_SLOTS; slot++) {
        slot_work work = {state, slot, scores->slot_length, .is_last = is_last};
        lower_set_index(lower, state->rows.index,
                        clamped(fn, state->rows, tile_row(scores, slot), work.exists));
        for (int i = 0; i < work.count; i++) {
            coordinate column = tile_column(scores, i);
            work.exists[i] = loop_int(fn, DG_BOOL, 1);
            work.keys[i] =
                is_full ? loop_with_int(fn, LOOP_ADD,
                                        loop_binary(fn, LOOP_ADD, keys.begin, column.per_thread),
                                        column.fixed)
                        : clamped(fn, keys, column, &work.exists[i]);
        }
        run_stages(&work, scores);
        for (int i = 0; i < work.count; i++) {
            enter_element(&work, i);
            loop_value *weight =
                primitive_cast(fn, lower_element(lower, weights.node, &weights.pos), DG_FLOAT32);
            loop_set(fn, scores->sums[slot][i],
                     loop_select(fn, work.exists[i], weight, loop_number(fn, DG_FLOAT32, 0)));
        }
        for (int i = 0; i < state->results.slot_length; i++) {
            loop_value *result = state->results.sums[slot][i];
            loop_set(fn, result, loop_binary(fn, LOOP_MUL, loop_get(fn, result), work.factor));
        }
    }
    lower_forget_elements(lower);
}

/* Checking for the end of the keys takes a third of the work, so full blocks get separate code. */
void attention_weigh(const attention_rows *state, const attention_config *config,
                     const warp_tile *scores, span keys, loop_value *is_last)
{
    loop_function *fn = scores->fn;
    int64_t max = sym_range_of(state->nest->sched->kernel->softmax.keys->extent).max;
    for (int is_full = 0; is_full <= (max >= config->keys); is_full++) {
        loop_if(fn, loop_with_int(fn, is_full ? LOOP_EQ : LOOP_NE, span_length(fn, keys),
                                  config->keys));
        weigh(state, config, scores, keys, is_last, is_full);
        loop_end(fn);
    }
}
