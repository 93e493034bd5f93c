/* Writes out a tile's sums: through the kernel's last stage, or as partial results for a later
 * launch. */
#include "codegen/nvptx/warp_tile.h"

typedef struct epilogue {
    loop_nest *nest;
    const fused_node *product;
    bool takes_vectors;
} epilogue;

static void emit_element(void *nest)
{
    nest_emit_element(nest);
}

static void finish_run(void *context, loop_value *row, loop_value *column, loop_value *run)
{
    const epilogue *last = context;
    lowering *lower = &last->nest->lower;
    loop_function *fn = lower->fn;
    span rows = nest_span(last->nest, ROLE_ROW);
    span columns = nest_span(last->nest, ROLE_COLUMN);
    row = loop_binary(fn, LOOP_ADD, rows.begin, row);
    column = loop_binary(fn, LOOP_ADD, columns.begin, column);
    loop_if(fn, loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_LT, row, rows.end),
                            loop_binary(fn, LOOP_LT, column, columns.end)));
    lower_set_index(lower, rows.index, row);
    if (last->takes_vectors) {
        lower_hold(lower, last->product, run);
        span_emit_vector(lower, columns.index, column, RUN_LENGTH, emit_element, last->nest);
    } else {
        loop_value *count = loop_min(fn, loop_binary(fn, LOOP_SUB, columns.end, column),
                                     loop_index(fn, RUN_LENGTH));
        loop_value *lane = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), count, 1);
        loop_value *value = loop_shuffle(fn, LOOP_EXTRACT, run, 0);
        for (int i = 1; i < RUN_LENGTH; i++)
            value = loop_select(fn, loop_with_int(fn, LOOP_EQ, lane, i),
                                loop_shuffle(fn, LOOP_EXTRACT, run, i), value);
        lower_hold(lower, last->product, value);
        lower_set_index(lower, columns.index, loop_binary(fn, LOOP_ADD, column, lane));
        nest_emit_element(last->nest);
        loop_end(fn);
    }
    loop_end(fn);
}

void tile_finish(loop_nest *nest, const warp_tile *tile, const fused_node *product)
{
    const kernel_ir *kernel = nest->sched->kernel;
    nest->stage = kernel->stages.items[kernel->stages.count - 1];
    epilogue last = {nest, product, gpu_column_lanes(kernel, nest->stage, false) == RUN_LENGTH};
    tile_visit(tile, finish_run, &last);
}

loop_value *partial_address(loop_function *fn, dg_dtype dtype, loop_value *record, int count,
                            int value)
{
    loop_value *offset = loop_fma(fn, record, loop_index(fn, (int64_t)count * fn->threads),
                                  team_member(fn, fn->threads));
    return loop_address(fn, loop_address(fn, gpu_partials(fn), dtype, offset), dtype,
                        loop_index(fn, (int64_t)value * fn->threads));
}
