/* Builds a task's table of addresses, and calls the microkernel on it. */
#include "codegen/cpu/convolution/direct.h"

#include "base/error.h"
#include "base/integer.h"
#include "codegen/cpu/convolution/epilogue.h"
#include "codegen/formats/winograd.h"
#include "codegen/schedule/line_buffer.h"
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
    const fused_node *node = nest->stage->result.node;
    const ir_node *pad = node->windows->parts.pad;
    return (address_table){nest, node,
                           .padding = pad ? direct_fill_pixel(nest, pad->operands[1]) : NULL};
}

loop_value *direct_address_of(const address_table *table, const position *pos)
{
    lowering *lower = &table->nest->lower;
    loop_function *fn = lower->fn;
    const window_parts *windows = &table->node->windows->parts;
    const dg_shape *stored = &windows->source->shape;
    position at = position_through(&windows->view, windows->sizes.rank, stored->rank, pos);
    sym padded_line = at.at[1];
    loop_value *is_inside = loop_int(fn, DG_BOOL, 1);
    for (int axis = 0; windows->pad && axis < stored->rank; axis++) {
        if (!windows_are_padded(windows, axis))
            continue;
        at.at[axis] = sym_sub(at.at[axis], windows->pad->pad_before[axis]);
        loop_value *index = loop_convert(fn, lower_scalar(lower, at.at[axis]), DG_UINT64);
        loop_value *size = loop_convert(fn, lower_scalar(lower, stored->sizes[axis]), DG_UINT64);
        is_inside = loop_binary(fn, LOOP_AND, is_inside, loop_binary(fn, LOOP_LT, index, size));
    }
    const fused_node *source = table->node->operands[0];
    memory_ref pixel = source->storage == STORAGE_LOCAL
                           ? line_buffer_locate(table->nest, table->node, padded_line, &at)
                           : (memory_ref){lower_argument(lower, ARGUMENT_BUFFER, source),
                                          position_flatten(&at, stored, 0, stored->rank)};
    sym bytes = sym_scale(pixel.offset, (int64_t)dg_dtype_size(windows->source->dtype));
    loop_value *address = loop_binary(fn, LOOP_ADD, loop_convert(fn, pixel.base, DG_INT64),
                                      lower_scalar(lower, bytes));
    return windows->pad ? loop_select(fn, is_inside, address, table->padding) : address;
}

sym direct_open_taps(lowering *lower, const dg_shape *taps, sym *indices)
{
    sym tap = sym_const(0);
    for (int axis = 0; axis < taps->rank; axis++) {
        indices[axis] = lower_loop(lower, "tap", taps->sizes[axis]);
        tap = sym_add(sym_mul(tap, taps->sizes[axis]), indices[axis]);
    }
    return tap;
}

void direct_close_taps(lowering *lower, const dg_shape *taps)
{
    for (int axis = 0; axis < taps->rank; axis++)
        lower_loop_end(lower, taps->sizes[axis]);
}

/* Fills in every tap for a vector of rows, which starts at that table entry and position. */
static void list_taps(const address_table *table, position pos, loop_value *entry, int lanes)
{
    lowering *lower = &table->nest->lower;
    const windowed_product *windows = table->node->windows;
    dg_shape taps = windows->taps;
    sym tap = direct_open_taps(lower, &taps, pos.at + windows->parts.sizes.rank - 1 - taps.rank);
    loop_store(lower->fn,
               lower_address(lower, entry, DG_INT64, sym_mul(tap, table->entries.stride)),
               loop_splat(lower->fn, direct_address_of(table, &pos), lanes), NULL);
    direct_close_taps(lower, &taps);
}

int direct_line_axis(const fused_node *product)
{
    return (int)int_max(shape_previous_axis(&product->shape, product->shape.rank - 1), 0);
}

line_run direct_open_lines(const address_table *table, span rows)
{
    lowering *lower = &table->nest->lower;
    loop_function *fn = lower->fn;
    const dg_shape *sizes = &table->node->shape;
    int line_axis = direct_line_axis(table->node);
    loop_value *length = lower_scalar(lower, sizes->sizes[line_axis]);
    loop_value *last_line =
        loop_binary(fn, LOOP_DIV, loop_with_int(fn, LOOP_SUB, rows.end, 1), length);
    loop_value *line = loop_for(fn, LOOP_SERIAL, loop_binary(fn, LOOP_DIV, rows.begin, length),
                                loop_with_int(fn, LOOP_ADD, last_line, 1), 1);
    line_run run = {0};
    position_unflatten(&run.pos, sizes, 0, line_axis,
                       lower_bind(lower, "line", line, shape_product(sizes, 0, line_axis)));
    loop_value *start = loop_binary(fn, LOOP_MUL, line, length);
    run.first_row = loop_binary(fn, LOOP_SUB, start, rows.begin);
    run.begin = loop_max(fn, loop_binary(fn, LOOP_SUB, rows.begin, start), loop_index(fn, 0));
    run.end = loop_min(fn, loop_binary(fn, LOOP_SUB, rows.end, start), length);
    return run;
}

/* Takes the tile's rows one image line at a time, so that only lines need divisions. A vector may
 * write past its line, which the next line then overwrites. */
static void list_rows(const address_table *table, span rows, int lanes)
{
    lowering *lower = &table->nest->lower;
    loop_function *fn = lower->fn;
    int line_axis = direct_line_axis(table->node);
    line_run run = direct_open_lines(table, rows);
    loop_value *along = loop_for(fn, LOOP_VECTOR, run.begin, run.end, lanes);
    run.pos.at[line_axis] =
        lower_bind(lower, "along", loop_binary(fn, LOOP_ADD, along, loop_lane(fn, DG_INT64, lanes)),
                   table->node->shape.sizes[line_axis]);
    list_taps(table, run.pos,
              loop_address(fn, table->entries.element.base, DG_INT64,
                           loop_binary(fn, LOOP_ADD, along, run.first_row)),
              lanes);
    loop_end(fn);
    loop_end(fn);
}

/* A pointwise convolution's rows lie evenly apart, in an array or in an earlier stage's buffer. */
static void list_even_rows(loop_nest *nest, memory_block entries, int lanes)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *source = nest->stage->operands[0].node;
    span rows = nest_span(nest, ROLE_ROW);
    memory_ref start = lower_locate(lower, source, &(position){0});
    sym stride = stage_extent(nest->stage, ROLE_DEPTH);
    bool is_local = source->storage == STORAGE_LOCAL;
    start.offset = is_local ? sym_const(0) : sym_mul(rows.first, stride);
    /* The result of the layer before overwrites its sums. */
    if (is_local && source->product)
        stride = nest_buffer_of(nest, source->product).stride;
    int64_t bytes = (int64_t)dg_dtype_size(source->dtype);
    loop_value *first =
        loop_convert(fn, lower_address(lower, start.base, source->dtype, start.offset), DG_INT64);
    loop_value *steps = lower_scalar(lower, sym_scale(stride, bytes));
    loop_value *lane_steps = loop_binary(fn, LOOP_MUL, loop_lane(fn, DG_INT64, lanes), steps);
    loop_value *row = loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), span_length(fn, rows), lanes);
    loop_store(fn, loop_address(fn, entries.element.base, DG_INT64, row),
               loop_binary(fn, LOOP_ADD, loop_fma(fn, row, steps, first), lane_steps), NULL);
    loop_end(fn);
}

static void pack_addresses(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    span rows = nest_span(nest, ROLE_ROW);
    memory_block *entries = &nest->packed[0];
    entries->stride = sym_offset(span_max_length(rows), step->lanes);
    entries->element.base = lower_scratch(
        lower, DG_INT64, sym_mul(entries->stride, stage_extent(nest->stage, ROLE_OUTER)));
    if (fused_is_pointwise(nest->stage->result.node)) {
        list_even_rows(nest, *entries, step->lanes);
        return;
    }
    address_table table = direct_begin_addresses(nest);
    table.entries = *entries;
    list_rows(&table, rows, step->lanes);
}

void direct_call(lowering *lower, const direct_layout *layout, loop_value **arguments,
                 loop_value *group, span columns)
{
    loop_function *fn = lower->fn;
    const panel_layout *filters = &layout->filters;
    loop_value *panel = loop_fma(fn, group, loop_index(fn, panel_count(filters)),
                                 loop_with_int(fn, LOOP_DIV, columns.begin, filters->width));
    arguments[DIRECT_FILTERS] =
        loop_address(fn, arguments[DIRECT_FILTERS], layout->config.weight,
                     loop_with_int(fn, LOOP_MUL, panel, panel_elements(filters)));
    loop_value *first = loop_with_int(fn, LOOP_MUL, group, filters->inputs);
    arguments[DIRECT_FIRST_INPUT] = layout->config.is_depthwise ? columns.begin : first;
    arguments[DIRECT_END_INPUT] = layout->config.is_depthwise
                                      ? columns.end
                                      : loop_with_int(fn, LOOP_ADD, first, filters->inputs);
    arguments[DIRECT_PANELS] = loop_with_int(
        fn, LOOP_DIV, loop_with_int(fn, LOOP_ADD, span_length(fn, columns), filters->width - 1),
        filters->width);
    loop_call(fn,
              lower_argument(lower, ARGUMENT_MICROKERNEL,
                             ARENA_COPY(scratch(), microkernel_config, &layout->config, 1)),
              arguments, DIRECT_PARAMETER_COUNT);
}

loop_value *direct_open_groups(loop_nest *nest, const panel_layout *filters)
{
    loop_function *fn = nest->lower.fn;
    span columns = nest_span(nest, ROLE_COLUMN);
    return loop_for(fn, LOOP_SERIAL, loop_with_int(fn, LOOP_DIV, columns.begin, filters->outputs),
                    loop_with_int(fn, LOOP_DIV, columns.end, filters->outputs), 1);
}

void direct_set_parameters(loop_nest *nest, int stage, const direct_layout *layout,
                           memory_block table, loop_value **arguments)
{
    lowering *lower = &nest->lower;
    arguments[DIRECT_TABLE] = table.element.base;
    arguments[DIRECT_TABLE_STRIDE] = lower_scalar(lower, table.stride);
    arguments[DIRECT_ROWS] = span_length(lower->fn, nest_span(nest, ROLE_ROW));
    arguments[DIRECT_TAPS] = loop_index(lower->fn, layout->filters.taps);
    epilogue_set_parameters(nest, stage, arguments);
    /* Pooling reads no filters, so any address will do. */
    arguments[DIRECT_FILTERS] =
        layout->config.format ? nest->packed[1].element.base : lower->scratch;
    packed_weights *weights = nest->stage->operands[1].weights;
    if (weights) {
        weights->layout.width = layout->filters.width;
        weights->layout.zipped_vectors = layout->filters.zipped_vectors;
        arguments[DIRECT_FILTERS] =
            lower_address(lower, lower_argument(lower, ARGUMENT_WEIGHTS, weights),
                          layout->config.weight, sym_const(winograd_plain_start(&weights->layout)));
    }
}

static void call_microkernel(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    direct_layout layout = direct_layout_of(nest->sched->target, nest->stage);
    span columns = nest_span(nest, ROLE_COLUMN);
    loop_value *arguments[DIRECT_PARAMETER_COUNT];
    direct_set_parameters(nest, step->stage, &layout, nest->packed[0], arguments);
    if (layout.filters.groups == 1) {
        direct_call(lower, &layout, arguments, loop_index(fn, 0), columns);
        return;
    }
    /* Groups go in order, since the padding of one's last panel spills into the next one's
     * columns. */
    loop_value *group = direct_open_groups(nest, &layout.filters);
    loop_value *first = loop_with_int(fn, LOOP_MUL, group, layout.filters.outputs);
    arguments[DIRECT_SUMS] = loop_address(fn, arguments[DIRECT_SUMS], layout.config.sum,
                                          loop_binary(fn, LOOP_SUB, first, columns.begin));
    direct_call(lower, &layout, arguments, group,
                span_whole(lower, sym_const(0), sym_const(layout.filters.outputs)));
    loop_end(fn);
}

const step_routine direct_addresses = {"addresses", pack_addresses};
const step_routine direct_register_tiles = {"register tiles through addresses", call_microkernel};
