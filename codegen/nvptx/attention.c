/* A thread block takes its queries through successive blocks of keys. The values load while the
 * keys are being multiplied, and the next keys load while the values are. */
#include "codegen/nvptx/attention.h"

#include <math.h>

/* Weights are at most 1, and in long rows they would be float16 denormals without this scale. */
#define FLOAT16_WEIGHT_SCALE 0x1p15

typedef struct attention {
    attention_rows state;
    const attention_config *config;
    loop_function *fn;
    packed_operand queries;
    packed_operand keys;
    packed_operand values;
    panel weights;         /* For float32 only: the first MMA_SIDE of keys. The others follow it. */
    loop_value *is_active; /* The warp has a row. */
    loop_value *end;       /* One past the last key that is not skipped. */
    loop_value *blocks;
    double weight_scale;
} attention;

static int power_of_two_from(int min)
{
    return 2 << (31 - __builtin_clz((unsigned)min - 1));
}

static void allocate_shared(panel *in, int count)
{
    loop_function *fn = in->fn;
    in->base = loop_address(fn, loop_shared(fn, 0), DG_UINT8, loop_index(fn, fn->shared_bytes));
    fn->shared_bytes += count * panel_bytes_of(in);
}

static void plan_panels(attention *work, const kernel_stage *product)
{
    const attention_config *config = work->config;
    loop_nest *nest = work->state.nest;
    int depth = power_of_two_from(config->key_width);
    work->queries =
        packing_layout(nest, config->scores, false, config->key_dtype, BLOCK_QUERIES, depth);
    work->keys = packing_layout(nest, config->scores, true, config->key_dtype, config->keys, depth);
    work->values = packing_layout(nest, product, true, config->value_dtype,
                                  power_of_two_from(config->value_width), config->keys);
    work->weights = (panel){work->fn,
                            NULL,
                            DG_FLOAT32,
                            BLOCK_QUERIES,
                            MMA_SIDE,
                            .on_tensor_cores = work->values.panel.on_tensor_cores,
                            .is_depth_contiguous = true};
    allocate_shared(&work->queries.panel, 1);
    allocate_shared(&work->keys.panel, 1);
    allocate_shared(&work->values.panel, 1);
    allocate_shared(&work->weights,
                    dtype_is_half(config->value_dtype) ? 0 : config->keys / MMA_SIDE);
}

static attention begin(loop_nest *nest, const attention_config *config)
{
    loop_function *fn = nest->lower.fn;
    const kernel_ir *kernel = nest->sched->kernel;
    const kernel_stage *product = kernel->softmax.product;
    attention work = {{nest, .rows = nest_span(nest, ROLE_ROW)}, config, .fn = fn};
    for (int i = 0; kernel->stages.items[i]->op != KERNEL_RESCALE; i++)
        if (kernel->stages.items[i]->axes[ROLE_COLUMN] != kernel->softmax.keys)
            lower_inline(&nest->lower, kernel->stages.items[i]->mapped.node);
    plan_panels(&work, product);
    fn->has_approx_exp = dtype_is_half(config->value_dtype);
    bool scales = config->value_dtype == DG_FLOAT16 && packing_dtype(product) != DG_FLOAT16;
    work.weight_scale = scales ? FLOAT16_WEIGHT_SCALE : 1;
    work.state.results = tile_new(fn, work.values.panel.on_tensor_cores, DG_FLOAT32, MMA_SIDE,
                                  config->value_width, 1);
    for (int slot = 0; slot < QUERY_SLOTS; slot++) {
        work.state.maxima[slot] = loop_variable(fn, loop_number(fn, DG_FLOAT32, -INFINITY));
        work.state.sums[slot] = loop_variable(fn, loop_number(fn, DG_FLOAT32, 0));
    }
    work.is_active =
        loop_binary(fn, LOOP_LT, work.state.results.first_row, span_length(fn, work.state.rows));
    work.end = attention_visible_end(&work.state);
    work.blocks = loop_with_int(
        fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, work.end, config->keys - 1), config->keys);
    return work;
}

static span keys_of(const attention *work, loop_value *block)
{
    loop_function *fn = work->fn;
    loop_value *begin = loop_with_int(fn, LOOP_MUL, block, work->config->keys);
    return (span){
        .begin = begin,
        .end = loop_min(fn, loop_with_int(fn, LOOP_ADD, begin, work->config->keys), work->end)};
}

static void fetch_keys(const attention *work, loop_value *block)
{
    packing_fill(&work->keys, keys_of(work, block),
                 nest_span_of(work->state.nest, work->keys.depth_axis));
}

static void await_panels(loop_function *fn)
{
    loop_synchronise(fn, LOOP_COMMIT_COPIES);
    loop_await_copies(fn, 0);
    loop_synchronise(fn, LOOP_BARRIER);
}

static panel weights_from(const attention *work, int key)
{
    panel part = work->weights;
    part.base = loop_address(work->fn, part.base, DG_UINT8,
                             loop_index(work->fn, (int64_t)key / MMA_SIDE * panel_bytes_of(&part)));
    return part;
}

static void store_weights(const attention *work, const warp_tile *weights)
{
    for (int slot = 0; slot < QUERY_SLOTS; slot++) {
        for (int first = 0; first < weights->slot_length; first += RUN_LENGTH) {
            loop_value *elements[RUN_LENGTH];
            for (int i = 0; i < RUN_LENGTH; i++)
                elements[i] = loop_get(work->fn, weights->sums[slot][first + i]);
            panel part = weights_from(work, first * QUAD_THREADS);
            loop_store(work->fn,
                       panel_address(&part, tile_row(weights, slot),
                                     (coordinate){tile_run_column(weights), 0}),
                       tile_run(weights, elements), NULL);
        }
    }
}

static loop_value *packed_pair(const attention *work, loop_value *const *weights)
{
    loop_function *fn = work->fn;
    loop_value *scaled[2];
    for (int i = 0; i < 2; i++)
        scaled[i] = loop_with_number(fn, LOOP_MUL, loop_get(fn, weights[i]), work->weight_scale);
    return loop_pack_halves(fn, work->config->value_dtype, scaled[0], scaled[1]);
}

/* The result layout of one mma is already the left operand layout of the next. */
static void add_values(const attention *work, const warp_tile *weights)
{
    for (int key = 0; key < work->config->keys; key += MMA_SIDE) {
        if (dtype_is_half(work->config->value_dtype)) {
            loop_value *words[4];
            for (int i = 0; i < 4; i++)
                words[i] = packed_pair(work, &weights->sums[i % 2][key / QUAD_THREADS + i / 2 * 2]);
            tile_multiply_words(&work->state.results, words, &work->values.panel, key);
        } else {
            panel part = weights_from(work, key);
            tile_multiply(&work->state.results, &part, &work->values.panel, MMA_SIDE, key);
        }
    }
}

static void attend(const attention *work, loop_value *first, loop_value *end)
{
    loop_function *fn = work->fn;
    loop_nest *nest = work->state.nest;
    const attention_config *config = work->config;
    span keys = {.begin = keys_of(work, first).begin,
                 .end = loop_min(fn, keys_of(work, end).begin, work->end)};
    first = loop_with_int(fn, LOOP_DIV, attention_visible_start(&work->state, keys), config->keys);
    loop_if(fn, loop_binary(fn, LOOP_LT, first, end));
    packing_fill(&work->queries, work->state.rows, nest_span_of(nest, work->queries.depth_axis));
    fetch_keys(work, first);
    loop_value *block = loop_for(fn, LOOP_SERIAL, first, end, 1);
    loop_value *next = loop_with_int(fn, LOOP_ADD, block, 1);
    await_panels(fn);
    packing_fill(&work->values, nest_span_of(nest, work->values.fiber_axis), keys_of(work, block));
    warp_tile scores =
        tile_new(fn, work->keys.panel.on_tensor_cores, DG_FLOAT32, MMA_SIDE, config->keys, 1);
    loop_if(fn, work->is_active);
    tile_multiply(&scores, &work->queries.panel, &work->keys.panel, config->key_width, 0);
    attention_weigh(&work->state, config, &scores, keys_of(work, block),
                    loop_binary(fn, LOOP_EQ, next, work->blocks));
    if (!dtype_is_half(config->value_dtype))
        store_weights(work, &scores);
    loop_end(fn);

    await_panels(fn);
    loop_if(fn, loop_binary(fn, LOOP_LT, next, end));
    fetch_keys(work, next);
    loop_end(fn);
    loop_if(fn, work->is_active);
    add_values(work, &scores);
    loop_end(fn);
    loop_end(fn);
    loop_end(fn);
}

/* An address in a partial result. Each slot stores its results, and then its maximum and its
 * sum. */
static loop_value *record_address(const attention *work, loop_value *record, int slot, int value)
{
    int count = attention_record_length(work->config);
    return partial_address(work->fn, DG_FLOAT32, record, count, slot * count / QUERY_SLOTS + value);
}

static loop_value *last_block(const attention *work)
{
    return loop_max(work->fn, loop_with_int(work->fn, LOOP_SUB, work->blocks, 1),
                    loop_index(work->fn, 0));
}

static void emit_part(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    attention work = begin(nest, step->config);
    loop_value *parts = lower_scalar(&nest->lower, step->amount);
    loop_value *part = loop_binary(fn, LOOP_REM, nest->lower.task, parts);
    loop_value *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = loop_binary(
            fn, LOOP_DIV,
            loop_binary(fn, LOOP_MUL, loop_with_int(fn, LOOP_ADD, part, i), last_block(&work)),
            parts);
    attend(&work, ends[0], ends[1]);
    int count = work.state.results.slot_length;
    loop_if(fn, work.is_active);
    for (int slot = 0; slot < QUERY_SLOTS; slot++) {
        loop_value *carried[] = {work.state.maxima[slot], work.state.sums[slot]};
        for (int i = 0; i < count + 2; i++)
            loop_store(
                fn, record_address(&work, nest->lower.task, slot, i),
                loop_get(fn, i < count ? work.state.results.sums[slot][i] : carried[i - count]),
                NULL);
    }
    loop_end(fn);
}

/* Merges one partial result into the slot, as if the slot had processed those blocks itself. */
static void join_part(const attention *work, loop_value *record, int slot)
{
    loop_function *fn = work->fn;
    const attention_rows *state = &work->state;
    int count = state->results.slot_length;
    loop_value *maxima[] = {
        loop_get(fn, state->maxima[slot]),
        loop_load_ordered(fn, record_address(work, record, slot, count), DG_FLOAT32)};
    loop_value *sums[] = {
        loop_get(fn, state->sums[slot]),
        loop_load_ordered(fn, record_address(work, record, slot, count + 1), DG_FLOAT32)};
    loop_value *maximum = primitive_binary(fn, IR_MAX, maxima[0], maxima[1]);
    for (int i = 0; i < 2; i++)
        sums[i] = loop_binary(fn, LOOP_MUL, sums[i], softmax_factor(fn, maxima[i], maximum));
    loop_value *sum = loop_binary(fn, LOOP_ADD, sums[0], sums[1]);
    loop_set(fn, state->maxima[slot], maximum);
    loop_set(fn, state->sums[slot], sum);
    for (int i = 0; i < count; i++) {
        loop_value *result = state->results.sums[slot][i];
        loop_value *more = loop_load_ordered(fn, record_address(work, record, slot, i), DG_FLOAT32);
        more = loop_binary(fn, LOOP_MUL, more, softmax_share(fn, sums[1], sum));
        loop_set(fn, result,
                 loop_fma(fn, loop_get(fn, result), softmax_share(fn, sums[0], sum), more));
    }
}

/* Merges the partial results. Returns the first block of keys that is still to do. */
static loop_value *join_parts(const attention *work, loop_value *parts)
{
    loop_function *fn = work->fn;
    loop_value *is_split = loop_binary(fn, LOOP_LT, loop_index(fn, 1), parts);
    loop_if(fn, loop_binary(fn, LOOP_AND, is_split, work->is_active));
    loop_value *part = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), parts, 1);
    for (int slot = 0; slot < QUERY_SLOTS; slot++)
        join_part(work, loop_fma(fn, work->state.nest->lower.task, parts, part), slot);
    loop_end(fn);
    loop_end(fn);
    return loop_select(fn, is_split, last_block(work), loop_index(fn, 0));
}

/* Always processes the last block, since only that decides what a fully masked row gives. */
static void emit_whole(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    attention work = begin(nest, step->config);
    attend(&work,
           sym_is(step->amount, 0) ? loop_index(fn, 0)
                                   : join_parts(&work, lower_scalar(&nest->lower, step->amount)),
           work.blocks);
    const warp_tile *results = &work.state.results;
    for (int i = 0; work.weight_scale != 1 && i < QUERY_SLOTS * results->slot_length; i++) {
        loop_value *result = results->sums[i % QUERY_SLOTS][i / QUERY_SLOTS];
        loop_set(fn, result,
                 loop_with_number(fn, LOOP_MUL, loop_get(fn, result), 1 / work.weight_scale));
    }
    tile_finish(nest, results, nest->sched->kernel->softmax.product->result.node);
}

const step_routine gpu_partial_attention = {"attention to partial results", emit_part};
const step_routine gpu_attention = {"attention in registers", emit_whole};
