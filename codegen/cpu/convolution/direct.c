/* Builds a task's table of addresses, and calls the microkernel on it. */
#include "codegen/cpu/convolution/direct.h"

#include "base/error.h"
#include "base/integer.h"
#include "codegen/formats/winograd.h"
#include "ir/elements.h"

loop_value *direct_fill_pixel(loop_nest *nest, const ir_node *constant)
{
    loop_function *fn = nest->lower.fn;
    const windowed_product *windows = nest->stage->result.node->windows;
    int lanes = target_lanes(nest->sched->target);
    int64_t channels = windows->is_depthwise ? windows->outputs : windows->groups * windows->inputs;
    sym count = lower_round_up(sym_const(channels), lanes);
    dg_dtype dtype = windows->parts.source->dtype;
    loop_value *padding = lower_scratch(&nest->lower, dtype, count);
    const void *element = constant ? ir_constant_value(constant)->data : &(int64_t){0};
    loop_value *fill = loop_is_float(dtype)
                           ? loop_number(fn, dtype, element_load_float(dtype, element))
                           : loop_int(fn, dtype, element_load_int(dtype, element));
    loop_value *offset =
        loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), loop_index(fn, count.value), lanes);
    loop_store(fn, loop_address(fn, padding, dtype, offset), loop_splat(fn, fill, lanes), NULL);
    loop_end(fn);
    return loop_convert(fn, padding, DG_INT64);
}

address_table direct_begin_addresses(loop_nest *nest)
{
    lowering *lower = &nest->lower;
    const fused_node *node = nest->stage->result.node;
    const ir_node *pad = node->windows->parts.pad;
    loop_value *source = lower_argument(lower, ARGUMENT_BUFFER, node->operands[0]);
    return (address_table){lower, node, loop_convert(lower->fn, source, DG_INT64),
                           .padding = pad ? direct_fill_pixel(nest, pad->operands[1]) : NULL};
}

loop_value *direct_address_of(const address_table *table, const position *place)
{
    lowering *lower = table->lower;
    loop_function *fn = lower->fn;
    const window_parts *windows = &table->node->windows->parts;
    const shape *stored = &windows->source->shape;
    position at = position_through(&windows->view, windows->sizes.rank, stored->rank, place);
    loop_value *is_inside = loop_int(fn, DG_BOOL, 1);
    for (int axis = 0; windows->pad && axis < stored->rank; axis++) {
        if (!windows_are_padded(windows, axis))
            continue;
        at.at[axis] = sym_sub(at.at[axis], windows->pad->pad_before[axis]);
        loop_value *index = loop_convert(fn, lower_scalar(lower, at.at[axis]), DG_UINT64);
        loop_value *size = loop_convert(fn, lower_scalar(lower, stored->sizes[axis]), DG_UINT64);
        is_inside = loop_binary(fn, LOOP_AND, is_inside, loop_binary(fn, LOOP_LT, index, size));
    }
    sym bytes = sym_scale(position_flatten(&at, stored, 0, stored->rank),
                          (int64_t)dg_dtype_size(windows->source->dtype));
    loop_value *address = loop_binary(fn, LOOP_ADD, table->source, lower_scalar(lower, bytes));
    return windows->pad ? loop_select(fn, is_inside, address, table->padding) : address;
}

sym direct_open_taps(lowering *lower, const shape *taps, sym *indices)
{
    sym tap = sym_const(0);
    for (int axis = 0; axis < taps->rank; axis++) {
        indices[axis] = lower_loop(lower, "tap", taps->sizes[axis]);
        tap = sym_add(sym_mul(tap, taps->sizes[axis]), indices[axis]);
    }
    return tap;
}

void direct_close_taps(lowering *lower, const shape *taps)
{
    for (int axis = 0; axis < taps->rank; axis++)
        lower_loop_end(lower, taps->sizes[axis]);
}

/* Fills in every tap for a vector of rows, which starts at that table entry and position. */
static void list_taps(const address_table *table, position place, loop_value *entry, int lanes)
{
    lowering *lower = table->lower;
    const windowed_product *windows = table->node->windows;
    shape taps = windows->taps;
    sym tap = direct_open_taps(lower, &taps, place.at + windows->parts.sizes.rank - 1 - taps.rank);
    loop_store(lower->fn,
               lower_address(lower, entry, DG_INT64, sym_mul(tap, table->entries.stride)),
               loop_splat(lower->fn, direct_address_of(table, &place), lanes), NULL);
    direct_close_taps(lower, &taps);
}

/* Takes the tile's rows one image line at a time, so that only lines need divisions. A vector may
 * write past its line, which the next line then overwrites. */
static void list_rows(const address_table *table, const span *rows, int lanes)
{
    lowering *lower = table->lower;
    loop_function *fn = lower->fn;
    const shape *sizes = &table->node->shape;
    int line_axis = (int)int_max(shape_previous_axis(sizes, sizes->rank - 1), 0);
    loop_value *length = lower_scalar(lower, sizes->sizes[line_axis]);
    loop_value *last_line =
        loop_binary(fn, LOOP_DIV, loop_with_int(fn, LOOP_SUB, rows->end, 1), length);
    loop_value *line = loop_for(fn, LOOP_SERIAL, loop_binary(fn, LOOP_DIV, rows->begin, length),
                                loop_with_int(fn, LOOP_ADD, last_line, 1), 1);
    position place = {0};
    position_unflatten(&place, sizes, 0, line_axis,
                       lower_bind(lower, "line", line, shape_span(sizes, 0, line_axis)));
    loop_value *start = loop_binary(fn, LOOP_MUL, line, length);
    loop_value *begin = loop_binary(fn, LOOP_SUB, rows->begin, start);
    loop_value *along =
        loop_for(fn, LOOP_VECTOR, loop_max(fn, begin, loop_index(fn, 0)),
                 loop_min(fn, loop_binary(fn, LOOP_SUB, rows->end, start), length), lanes);
    place.at[line_axis] =
        lower_bind(lower, "along", loop_binary(fn, LOOP_ADD, along, loop_lane(fn, DG_INT64, lanes)),
                   sizes->sizes[line_axis]);
    list_taps(table, place,
              loop_address(fn, table->entries.element.base, DG_INT64,
                           loop_binary(fn, LOOP_SUB, along, begin)),
              lanes);
    loop_end(fn);
    loop_end(fn);
}

static void stage_addresses(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    address_table table = direct_begin_addresses(nest);
    span rows = nest_span(nest, ROLE_ROW);
    table.entries.stride = sym_offset(span_most(rows), step->lanes);
    table.entries.element.base = lower_scratch(
        lower, DG_INT64, sym_mul(table.entries.stride, stage_extent(nest->stage, ROLE_LINE)));
    nest->staged[0] = table.entries;
    list_rows(&table, &rows, step->lanes);
}

/* Calls the microkernel on the columns, which must be in one group. */
static void multiply_columns(lowering *lower, const direct_layout *layout, loop_value **given,
                             loop_value *group, span columns)
{
    loop_function *fn = lower->fn;
    const panel_layout *filters = &layout->filters;
    loop_value *panel = loop_fma(fn, group, loop_index(fn, panel_count(filters)),
                                 loop_with_int(fn, LOOP_DIV, columns.begin, filters->width));
    given[DIRECT_FILTERS] =
        loop_address(fn, given[DIRECT_FILTERS], layout->form.weight,
                     loop_with_int(fn, LOOP_MUL, panel, panel_elements(filters)));
    loop_value *first = loop_with_int(fn, LOOP_MUL, group, filters->inputs);
    given[DIRECT_FIRST_INPUT] = layout->form.is_depthwise ? columns.begin : first;
    given[DIRECT_END_INPUT] = layout->form.is_depthwise
                                  ? columns.end
                                  : loop_with_int(fn, LOOP_ADD, first, filters->inputs);
    given[DIRECT_PANELS] = loop_with_int(
        fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, span_length(fn, columns), filters->width - 1),
        filters->width);
    loop_call(fn,
              lower_argument(lower, ARGUMENT_MICROKERNEL,
                             ARENA_COPY(scratch(), microkernel_config, &layout->form, 1)),
              given, DIRECT_PARAMETER_COUNT);
}

loop_value *direct_open_groups(loop_nest *nest, const panel_layout *filters)
{
    loop_function *fn = nest->lower.fn;
    span columns = nest_span(nest, ROLE_COLUMN);
    return loop_for(fn, LOOP_SERIAL, loop_with_int(fn, LOOP_DIV, columns.begin, filters->outputs),
                    loop_with_int(fn, LOOP_DIV, columns.end, filters->outputs), 1);
}

static void call_microkernel(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    direct_layout layout = direct_layout_of(nest->sched->target, nest->stage);
    packed_weights *weights = nest->stage->operands[1].weights;
    memory_block sums = nest->buffers[step->stage];
    span columns = nest_span(nest, ROLE_COLUMN);
    loop_value *given[DIRECT_PARAMETER_COUNT] = {
        [DIRECT_TABLE] = nest->staged[0].element.base,
        /* Pooling reads no filters, so any address will do. */
        [DIRECT_FILTERS] = layout.form.format ? nest->staged[1].element.base : lower->scratch,
        [DIRECT_SUMS] = nest_block_start(nest, sums, ROLE_COLUMN),
        [DIRECT_TABLE_STRIDE] = lower_scalar(lower, nest->staged[0].stride),
        [DIRECT_SUMS_STRIDE] = lower_scalar(lower, sums.stride),
        [DIRECT_ROWS] = span_length(fn, nest_span(nest, ROLE_ROW)),
        [DIRECT_TAPS] = loop_index(fn, layout.filters.taps),
    };
    if (weights) {
        weights->layout.width = layout.filters.width;
        given[DIRECT_FILTERS] =
            lower_address(lower, lower_argument(lower, ARGUMENT_WEIGHTS, weights),
                          layout.form.weight, sym_const(winograd_plain_start(&weights->layout)));
    }
    if (layout.filters.groups == 1) {
        multiply_columns(lower, &layout, given, loop_index(fn, 0), columns);
        return;
    }
    /* Groups go in order, since the padding of one's last panel spills into the next one's
     * columns. */
    loop_value *group = direct_open_groups(nest, &layout.filters);
    loop_value *first = loop_with_int(fn, LOOP_MUL, group, layout.filters.outputs);
    given[DIRECT_SUMS] = loop_address(fn, given[DIRECT_SUMS], sums.dtype,
                                      loop_binary(fn, LOOP_SUB, first, columns.begin));
    multiply_columns(lower, &layout, given, group,
                     span_whole(lower, sym_const(0), sym_const(layout.filters.outputs)));
    loop_end(fn);
}

const step_routine direct_addresses = {"addresses", stage_addresses};
const step_routine direct_register_tiles = {"register tiles through addresses", call_microkernel};
