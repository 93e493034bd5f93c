/* A thread block's tile of a product, software-pipelined: while one pair of panels is multiplied,
 * the next few are loading. */
#include "codegen/nvptx/tiles.h"
#include "codegen/nvptx/warp_tile.h"

#define PANEL_DEPTH_BYTES 64

static warp_tile new_sums(loop_nest *nest, const kernel_stage *product, const gpu_tile *config)
{
    int warps_down = config->threads / WARP_THREADS / config->warps_across;
    return tile_new(nest->lower.fn,
                    packing_suits_tensor_cores(nest->sched->target, packing_dtype(product)),
                    product->result.node->dtype, config->rows / warps_down,
                    config->columns / config->warps_across, config->warps_across);
}

static int pair_bytes(const gpu_tile *config)
{
    return (config->rows + config->columns) * PANEL_DEPTH_BYTES;
}

static void place_pair(packed_operand pair[2], loop_value *base)
{
    loop_function *fn = pair->panel.fn;
    pair[0].panel.base = base;
    pair[1].panel.base =
        loop_address(fn, base, DG_UINT8, loop_index(fn, panel_bytes_of(&pair->panel)));
}

/* The pairs of panels form a ring buffer. Each iteration refills the pair that the previous one
 * multiplied, and multiplies the pair that was filled longest ago. */
static warp_tile multiply(loop_nest *nest, const kernel_stage *product, const gpu_tile *config,
                          loop_value *ring)
{
    loop_function *fn = nest->lower.fn;
    dg_dtype dtype = packing_dtype(product);
    int depth = PANEL_DEPTH_BYTES / (int)dg_dtype_size(dtype);
    packed_operand pair[] = {packing_layout(nest, product, false, dtype, config->rows, depth),
                             packing_layout(nest, product, true, dtype, config->columns, depth)};
    warp_tile sums = new_sums(nest, product, config);
    span depths = nest_span_of(nest, product->axes[ROLE_DEPTH]);
    int64_t lead = (int64_t)(config->pipeline_depth - 1) * depth;
    loop_value *start = depths.begin;
    loop_value *ring_slot = loop_variable(fn, loop_index(fn, 0));
    depths.begin =
        loop_for(fn, LOOP_SERIAL, start, loop_with_int(fn, LOOP_ADD, depths.end, lead), depth);
    loop_await_copies(fn, config->pipeline_depth - 2);
    loop_synchronise(fn, LOOP_BARRIER);
    loop_value *filled = loop_get(fn, ring_slot);
    loop_if(fn, loop_binary(fn, LOOP_LT, depths.begin, depths.end));
    loop_value *stride = loop_index(fn, pair_bytes(config));
    place_pair(pair, loop_address(fn, ring, DG_UINT8, loop_binary(fn, LOOP_MUL, filled, stride)));
    for (int i = 0; i < 2; i++)
        packing_fill(&pair[i], nest_span_of(nest, pair[i].fiber_axis), depths);
    loop_end(fn);
    loop_synchronise(fn, LOOP_COMMIT_COPIES);

    loop_value *next =
        loop_select(fn, loop_with_int(fn, LOOP_EQ, filled, config->pipeline_depth - 1),
                    loop_index(fn, 0), loop_with_int(fn, LOOP_ADD, filled, 1));
    loop_set(fn, ring_slot, next);
    loop_if(fn, loop_binary(fn, LOOP_LE, loop_with_int(fn, LOOP_ADD, start, lead), depths.begin));
    place_pair(pair, loop_address(fn, ring, DG_UINT8, loop_binary(fn, LOOP_MUL, next, stride)));
    tile_multiply(&sums, &pair[0].panel, &pair[1].panel, depth, 0);
    loop_end(fn);
    loop_end(fn);
    return sums;
}

static warp_tile multiply_alone(loop_nest *nest, const gpu_tile *config)
{
    nest->lower.fn->shared_bytes = config->pipeline_depth * pair_bytes(config);
    return multiply(nest, nest->sched->kernel->stages.items[0], config, nest->lower.scratch);
}

static const fused_node *product_of(const loop_nest *nest)
{
    return nest->sched->kernel->stages.items[0]->result.node;
}

static void emit_whole(loop_nest *nest, const schedule_step *step)
{
    warp_tile sums = multiply_alone(nest, step->config);
    tile_finish(nest, &sums, product_of(nest));
}

static loop_value *address_of_part(const warp_tile *sums, loop_value *record, int number)
{
    return partial_address(sums->fn, sums->sums[0][0]->dtype, record,
                           sums->slots * sums->slot_length, number);
}

static void emit_part(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    warp_tile sums = multiply_alone(nest, step->config);
    for (int i = 0; i < sums.slots * sums.slot_length; i++)
        loop_store(fn, address_of_part(&sums, nest->lower.task, i),
                   loop_get(fn, sums.sums[i / sums.slot_length][i % sums.slot_length]), NULL);
}

static void emit_joined(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    warp_tile sums = new_sums(nest, nest->sched->kernel->stages.items[0], step->config);
    loop_value *parts = lower_scalar(&nest->lower, step->amount);
    loop_value *part = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), parts, 1);
    loop_value *record = loop_fma(fn, nest->lower.task, parts, part);
    for (int i = 0; i < sums.slots * sums.slot_length; i++) {
        loop_value *sum = sums.sums[i / sums.slot_length][i % sums.slot_length];
        loop_value *more = loop_load_ordered(fn, address_of_part(&sums, record, i), sum->dtype);
        loop_set(fn, sum, loop_binary(fn, LOOP_ADD, loop_get(fn, sum), more));
    }
    loop_end(fn);
    tile_finish(nest, &sums, product_of(nest));
}

typedef struct buffered {
    loop_function *fn;
    loop_value *start;
    loop_value *stride;
    loop_value *adds; /* A condition, or NULL if it never holds. */
} buffered;

static void store_run(void *context, loop_value *row, loop_value *column, loop_value *run)
{
    const buffered *to = context;
    loop_function *fn = to->fn;
    loop_value *address =
        loop_address(fn, to->start, run->dtype, loop_fma(fn, row, to->stride, column));
    if (to->adds) {
        loop_value *earlier = loop_load_vector_ordered(fn, address, run->dtype, run->lanes);
        run = loop_select(fn, to->adds, loop_binary(fn, LOOP_ADD, earlier, run), run);
    }
    loop_store(fn, address, run, NULL);
}

static void emit_buffered(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    const gpu_tile *config = step->config;
    memory_block buffer = nest->buffers[step->stage];
    span columns = nest_span(nest, ROLE_COLUMN);
    span depth = nest_span(nest, ROLE_DEPTH);
    loop_if(fn, loop_binary(fn, LOOP_LT, columns.begin, columns.end));
    warp_tile sums = multiply(nest, nest->stage, config,
                              loop_shared(fn, config->pipeline_depth * pair_bytes(config)));
    buffered to = {fn, nest_block_start(nest, buffer, ROLE_COLUMN),
                   lower_scalar(&nest->lower, buffer.stride),
                   sym_is(depth.block, 0) ? NULL : loop_with_int(fn, LOOP_NE, depth.begin, 0)};
    tile_visit(&sums, store_run, &to);
    loop_end(fn);
}

const step_routine gpu_whole_product = {"product and epilogue", emit_whole};
const step_routine gpu_partial_product = {"product to partial results", emit_part};
const step_routine gpu_joined_product = {"partial results and epilogue", emit_joined};
const step_routine gpu_buffered_product = {"product to the buffer", emit_buffered};
