#include "codegen/cpu/convolution/sliding.h"

#include "base/integer.h"
#include "codegen/cpu/convolution/epilogue.h"
#include "codegen/loop/primitive.h"

#define MAX_SLIDE_TAPS 9
#define MAX_SLIDE_STRIDE 2

/* The inputs along a line that a tile reads. */
static int tile_reach(const microkernel_config *form)
{
    return (SLIDING_TILE - 1) * form->slide_stride + form->slide_taps;
}

typedef struct sliding_loops {
    loop_function *fn;
    const microkernel_config *form;
    loop_value *first_row;
    loop_value *channel; /* Counted from DIRECT_FIRST_INPUT. */
    loop_value *mask;
    loop_value *sums[SLIDING_TILE];
} sliding_loops;

/* Adds one line of the filter. Each sum takes its taps in order. */
static void add_filter_line(const sliding_loops *loops, loop_value *line)
{
    loop_function *fn = loops->fn;
    const microkernel_config *form = loops->form;
    loop_value *const *given = fn->parameters.items;
    loop_value *first_entry = loop_with_int(fn, LOOP_MUL, loops->first_row, form->slide_stride);
    loop_value *entries = loop_address(fn, given[DIRECT_TABLE], DG_INT64,
                                       loop_fma(fn, line, given[DIRECT_TABLE_STRIDE], first_entry));
    loop_value *line_start = loop_fma(fn, loops->channel, given[DIRECT_TAPS],
                                      loop_with_int(fn, LOOP_MUL, line, form->lanes));
    loop_value *filters = loop_address(fn, given[DIRECT_FILTERS], form->weight,
                                       loop_with_int(fn, LOOP_MUL, line_start, form->slide_taps));
    loop_value *channel = loop_binary(fn, LOOP_ADD, given[DIRECT_FIRST_INPUT], loops->channel);
    for (int x = 0; x < tile_reach(form); x++) {
        loop_value *pixel = loop_load(fn, loop_address(fn, entries, DG_INT64, loop_index(fn, x)),
                                      LOOP_POINTER, 1, NULL);
        loop_value *input = loop_load(fn, loop_address(fn, pixel, form->source, channel),
                                      form->source, form->lanes, loops->mask);
        for (int r = 0; r < SLIDING_TILE; r++) {
            int tap = x - r * form->slide_stride;
            if (tap < 0 || tap >= form->slide_taps)
                continue;
            loop_value *sum = loop_get(fn, loops->sums[r]);
            loop_value *weights =
                loop_address(fn, filters, form->weight, loop_index(fn, (int64_t)tap * form->lanes));
            loop_set(
                fn, loops->sums[r],
                form->format
                    ? form->format->multiply_add(
                          fn, input, loop_load(fn, weights, form->weight, form->lanes, NULL), sum)
                    : primitive_binary(fn, form->combine, sum, input));
        }
    }
}

static void store_tile(const sliding_loops *loops)
{
    loop_function *fn = loops->fn;
    loop_value *const *given = fn->parameters.items;
    loop_value *left = loop_binary(fn, LOOP_SUB, given[DIRECT_ROWS], loops->first_row);
    loop_value *place =
        loop_address(fn, given[DIRECT_SUMS], loops->form->sum,
                     loop_fma(fn, loops->first_row, given[DIRECT_SUMS_STRIDE], loops->channel));
    for (int r = 0; r < SLIDING_TILE; r++) {
        loop_store(fn, place, loop_get(fn, loops->sums[r]), loops->mask);
        if (r + 1 == SLIDING_TILE)
            break;
        loop_if(fn, loop_binary(fn, LOOP_LT, loop_index(fn, r + 1), left));
        place = loop_address(fn, place, loops->form->sum, given[DIRECT_SUMS_STRIDE]);
    }
    for (int r = 1; r < SLIDING_TILE; r++)
        loop_end(fn);
}

/* It takes the direct microkernel's parameters, for rows that lie in one line. The table has a row
 * for each line of the filter, which DIRECT_TAPS counts, and in it an address for each input that
 * whole tiles reach. */
static void sliding_microkernel(loop_function *fn, const microkernel_config *form)
{
    loop_value *const *given = direct_declare_parameters(fn);
    sliding_loops loops = {.fn = fn, .form = form};
    loop_value *channels =
        loop_binary(fn, LOOP_SUB, given[DIRECT_END_INPUT], given[DIRECT_FIRST_INPUT]);
    loops.first_row =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), given[DIRECT_ROWS], SLIDING_TILE);
    loops.channel = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), channels, form->lanes);
    if (form->is_masked)
        loops.mask = loop_binary(
            fn, LOOP_LT, loop_lane(fn, DG_INT32, form->lanes),
            loop_convert(fn, loop_binary(fn, LOOP_SUB, channels, loops.channel), DG_INT32));
    loop_value *start =
        loop_splat(fn, primitive_identity(fn, form->combine, form->sum), form->lanes);
    for (int r = 0; r < SLIDING_TILE; r++)
        loops.sums[r] = loop_variable(fn, start);
    add_filter_line(&loops, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), given[DIRECT_TAPS], 1));
    loop_end(fn);
    epilogue_apply(fn, form, loops.channel, loops.sums, SLIDING_TILE);
    store_tile(&loops);
    loop_end(fn);
    loop_end(fn);
}

void sliding_adapt_form(const fused_node *product, microkernel_config *form)
{
    const window_parts *parts = &product->windows->parts;
    if (!form->is_depthwise || form->source != DG_FLOAT32 || product->windows->taps.rank == 0)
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
    form->build = sliding_microkernel;
    form->slide_taps = (int)taps;
    form->slide_stride = (int)stride.value;
    form->rows = SLIDING_TILE;
    form->vectors = 1;
}

/* Lists the inputs of a run of outputs. A last tile that is partial repeats the line's last input,
 * so that it reads nothing outside the source. */
static void list_inputs(const address_table *table, const microkernel_config *form, line_run run,
                        int lanes)
{
    lowering *lower = table->lower;
    loop_function *fn = lower->fn;
    const windowed_product *windows = table->node->windows;
    int tap_axis = windows->parts.sizes.rank - 2;
    shape lines = shape_of(windows->taps.rank - 1, windows->taps.sizes);
    sym line = direct_open_taps(lower, &lines, run.place.at + tap_axis - lines.rank);

    sym outputs = table->node->shape.sizes[direct_line_axis(table->node)];
    sym reach =
        sym_offset(sym_scale(sym_offset(outputs, -1), form->slide_stride), form->slide_taps);
    loop_value *count = loop_fma(fn, loop_binary(fn, LOOP_SUB, run.end, run.begin),
                                 loop_index(fn, form->slide_stride),
                                 loop_index(fn, tile_reach(form) - form->slide_stride));
    loop_value *entry = loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), count, lanes);
    loop_value *first = loop_fma(fn, run.begin, loop_index(fn, form->slide_stride), entry);
    loop_value *input =
        loop_min(fn, loop_binary(fn, LOOP_ADD, first, loop_lane(fn, DG_INT64, lanes)),
                 lower_scalar(lower, sym_offset(reach, -1)));
    run.place.at[tap_axis] = lower_bind(lower, "along", input, reach);
    loop_value *entries = loop_address(fn, table->entries.element.base, DG_INT64, entry);
    loop_store(fn, lower_address(lower, entries, DG_INT64, sym_mul(line, table->entries.stride)),
               loop_splat(fn, direct_address_of(table, &run.place), lanes), NULL);
    loop_end(fn);
    direct_close_taps(lower, &lines);
}

static void slide_along_lines(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    direct_layout layout = direct_layout_of(nest->sched->target, nest->stage);
    const microkernel_config *form = &layout.form;
    int64_t filter_lines = layout.filters.taps / form->slide_taps;
    span rows = nest_span(nest, ROLE_ROW);
    address_table table = direct_begin_addresses(nest);
    table.entries.stride =
        sym_offset(sym_scale(span_most(rows), form->slide_stride), tile_reach(form) + step->lanes);
    table.entries.element.base =
        lower_scratch(lower, DG_INT64, sym_scale(table.entries.stride, filter_lines));
    loop_value *given[DIRECT_PARAMETER_COUNT];
    direct_set_parameters(nest, step->stage, &layout, table.entries, given);

    line_run run = direct_open_lines(&table, rows);
    list_inputs(&table, form, run, step->lanes);
    given[DIRECT_SUMS] =
        loop_address(fn, given[DIRECT_SUMS], form->sum,
                     loop_binary(fn, LOOP_MUL, loop_binary(fn, LOOP_ADD, run.first_row, run.begin),
                                 given[DIRECT_SUMS_STRIDE]));
    given[DIRECT_ROWS] = loop_binary(fn, LOOP_SUB, run.end, run.begin);
    given[DIRECT_TAPS] = loop_index(fn, filter_lines);
    direct_call(lower, &layout, given, loop_index(fn, 0), nest_span(nest, ROLE_COLUMN));
    loop_end(fn);
}

const step_routine sliding_tiles = {"tiles that slide along lines", slide_along_lines};
