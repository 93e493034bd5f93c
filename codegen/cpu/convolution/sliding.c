#include "codegen/cpu/convolution/sliding.h"

#include "base/integer.h"
#include "codegen/cpu/convolution/epilogue.h"
#include "codegen/loop/primitive.h"

#define MAX_SLIDE_TAPS 9
#define MAX_SLIDE_STRIDE 2

/* The inputs along a line that a tile reads. */
static int tile_reach(const microkernel_config *config)
{
    return (SLIDING_TILE - 1) * config->slide_stride + config->slide_taps;
}

typedef struct sliding_loops {
    loop_function *fn;
    const microkernel_config *config;
    loop_value *first_row;
    loop_value *channel; /* Counted from DIRECT_FIRST_INPUT. */
    loop_value *mask;
    loop_value *sums[SLIDING_TILE];
} sliding_loops;

/* Adds one line of the filter. Each sum takes its taps in order. */
static void add_filter_line(const sliding_loops *loops, loop_value *line)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    loop_value *const *arguments = fn->parameters.items;
    loop_value *first_entry = loop_with_int(fn, LOOP_MUL, loops->first_row, config->slide_stride);
    loop_value *entries =
        loop_address(fn, arguments[DIRECT_TABLE], DG_INT64,
                     loop_fma(fn, line, arguments[DIRECT_TABLE_STRIDE], first_entry));
    loop_value *line_start = loop_fma(fn, loops->channel, arguments[DIRECT_TAPS],
                                      loop_with_int(fn, LOOP_MUL, line, config->lanes));
    loop_value *filters = loop_address(fn, arguments[DIRECT_FILTERS], config->weight,
                                       loop_with_int(fn, LOOP_MUL, line_start, config->slide_taps));
    loop_value *channel = loop_binary(fn, LOOP_ADD, arguments[DIRECT_FIRST_INPUT], loops->channel);
    for (int x = 0; x < tile_reach(config); x++) {
        loop_value *pixel = loop_load(fn, loop_address(fn, entries, DG_INT64, loop_index(fn, x)),
                                      LOOP_POINTER, 1, NULL);
        loop_value *input = loop_load(fn, loop_address(fn, pixel, config->source, channel),
                                      config->source, config->lanes, loops->mask);
        for (int r = 0; r < SLIDING_TILE; r++) {
            int tap = x - r * config->slide_stride;
            if (tap < 0 || tap >= config->slide_taps)
                continue;
            loop_value *sum = loop_get(fn, loops->sums[r]);
            loop_value *weights = loop_address(fn, filters, config->weight,
                                               loop_index(fn, (int64_t)tap * config->lanes));
            loop_set(fn, loops->sums[r],
                     config->format
                         ? config->format->multiply_add(
                               fn, input,
                               loop_load(fn, weights, config->weight, config->lanes, NULL), sum)
                         : primitive_binary(fn, config->combine, sum, input));
        }
    }
}

static void store_tile(const sliding_loops *loops)
{
    loop_function *fn = loops->fn;
    loop_value *const *arguments = fn->parameters.items;
    loop_value *remaining = loop_binary(fn, LOOP_SUB, arguments[DIRECT_ROWS], loops->first_row);
    loop_value *address =
        loop_address(fn, arguments[DIRECT_SUMS], loops->config->sum,
                     loop_fma(fn, loops->first_row, arguments[DIRECT_SUMS_STRIDE], loops->channel));
    for (int r = 0; r < SLIDING_TILE; r++) {
        loop_store(fn, address, loop_get(fn, loops->sums[r]), loops->mask);
        if (r + 1 == SLIDING_TILE)
            break;
        loop_if(fn, loop_binary(fn, LOOP_LT, loop_index(fn, r + 1), remaining));
        address = loop_address(fn, address, loops->config->sum, arguments[DIRECT_SUMS_STRIDE]);
    }
    for (int r = 1; r < SLIDING_TILE; r++)
        loop_end(fn);
}

/* It takes the direct microkernel's parameters, for rows that lie in one line. The table has a row
 * for each line of the filter, which DIRECT_TAPS counts, and in it an address for each input that
 * whole tiles reach. */
static void sliding_microkernel(loop_function *fn, const microkernel_config *config)
{
    loop_value *const *arguments = direct_declare_parameters(fn);
    sliding_loops loops = {.fn = fn, .config = config};
    loop_value *channels =
        loop_binary(fn, LOOP_SUB, arguments[DIRECT_END_INPUT], arguments[DIRECT_FIRST_INPUT]);
    loops.first_row =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[DIRECT_ROWS], SLIDING_TILE);
    loops.channel = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), channels, config->lanes);
    if (config->is_masked)
        loops.mask = loop_binary(
            fn, LOOP_LT, loop_lane(fn, DG_INT32, config->lanes),
            loop_convert(fn, loop_binary(fn, LOOP_SUB, channels, loops.channel), DG_INT32));
    loop_value *start =
        loop_splat(fn, primitive_identity(fn, config->combine, config->sum), config->lanes);
    for (int r = 0; r < SLIDING_TILE; r++)
        loops.sums[r] = loop_variable(fn, start);
    add_filter_line(&loops,
                    loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[DIRECT_TAPS], 1));
    loop_end(fn);
    epilogue_apply(fn, config, loops.channel, loops.sums, SLIDING_TILE);
    store_tile(&loops);
    loop_end(fn);
    loop_end(fn);
}

void sliding_adapt_config(const fused_node *product, microkernel_config *config)
{
    const window_parts *parts = &product->windows->parts;
    if (!config->is_depthwise || config->source != DG_FLOAT32 || product->windows->taps.rank == 0)
        return;
    int line_axis = direct_line_axis(product);
    int tap_axis = parts->sizes.rank - 2;
    int64_t taps = parts->sizes.sizes[tap_axis].value;
    sym stride = parts->view.steps[line_axis];
    if (parts->view.axes[line_axis] < 0 ||
        parts->view.axes[line_axis] != parts->view.axes[tap_axis] ||
        !sym_is(parts->view.steps[tap_axis], 1) || !sym_is_const(stride) || stride.value < 1 ||
        stride.value > MAX_SLIDE_STRIDE || taps < 2 || taps > MAX_SLIDE_TAPS)
        return;
    config->build = sliding_microkernel;
    config->slide_taps = (int)taps;
    config->slide_stride = (int)stride.value;
    config->rows = SLIDING_TILE;
    config->vectors = 1;
}

/* Lists the inputs of a run of outputs. A last tile that is partial repeats the line's last input,
 * so that it reads nothing outside the source. */
static void list_inputs(const address_table *table, const microkernel_config *config, line_run run,
                        int lanes)
{
    lowering *lower = &table->nest->lower;
    loop_function *fn = lower->fn;
    const windowed_product *windows = table->node->windows;
    int tap_axis = windows->parts.sizes.rank - 2;
    dg_shape lines = shape_of(windows->taps.rank - 1, windows->taps.sizes);
    sym line = direct_open_taps(lower, &lines, run.pos.at + tap_axis - lines.rank);

    sym outputs = table->node->shape.sizes[direct_line_axis(table->node)];
    sym reach =
        sym_offset(sym_scale(sym_offset(outputs, -1), config->slide_stride), config->slide_taps);
    loop_value *count = loop_fma(fn, loop_binary(fn, LOOP_SUB, run.end, run.begin),
                                 loop_index(fn, config->slide_stride),
                                 loop_index(fn, tile_reach(config) - config->slide_stride));
    loop_value *entry = loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), count, lanes);
    loop_value *first = loop_fma(fn, run.begin, loop_index(fn, config->slide_stride), entry);
    loop_value *input =
        loop_min(fn, loop_binary(fn, LOOP_ADD, first, loop_lane(fn, DG_INT64, lanes)),
                 lower_scalar(lower, sym_offset(reach, -1)));
    run.pos.at[tap_axis] = lower_bind(lower, "along", input, reach);
    loop_value *entries = loop_address(fn, table->entries.element.base, DG_INT64, entry);
    loop_store(fn, lower_address(lower, entries, DG_INT64, sym_mul(line, table->entries.stride)),
               loop_splat(fn, direct_address_of(table, &run.pos), lanes), NULL);
    loop_end(fn);
    direct_close_taps(lower, &lines);
}

static void slide_along_lines(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    direct_layout layout = direct_layout_of(nest->sched->target, nest->stage);
    const microkernel_config *config = &layout.config;
    int64_t filter_lines = layout.filters.taps / config->slide_taps;
    span rows = nest_span(nest, ROLE_ROW);
    address_table table = direct_begin_addresses(nest);
    table.entries.stride = sym_offset(sym_scale(span_max_length(rows), config->slide_stride),
                                      tile_reach(config) + step->lanes);
    table.entries.element.base =
        lower_scratch(lower, DG_INT64, sym_scale(table.entries.stride, filter_lines));
    loop_value *arguments[DIRECT_PARAMETER_COUNT];
    direct_set_parameters(nest, step->stage, &layout, table.entries, arguments);

    line_run run = direct_open_lines(&table, rows);
    list_inputs(&table, config, run, step->lanes);
    arguments[DIRECT_SUMS] =
        loop_address(fn, arguments[DIRECT_SUMS], config->sum,
                     loop_binary(fn, LOOP_MUL, loop_binary(fn, LOOP_ADD, run.first_row, run.begin),
                                 arguments[DIRECT_SUMS_STRIDE]));
    arguments[DIRECT_ROWS] = loop_binary(fn, LOOP_SUB, run.end, run.begin);
    arguments[DIRECT_TAPS] = loop_index(fn, filter_lines);
    direct_call(lower, &layout, arguments, loop_index(fn, 0), nest_span(nest, ROLE_COLUMN));
    loop_end(fn);
}

const step_routine sliding_tiles = {"tiles that slide along lines", slide_along_lines};
