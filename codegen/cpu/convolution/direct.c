/* A direct convolution's tasks, and the table of addresses that each makes for the microkernel. */
#include "codegen/cpu/convolution/direct.h"

#include "base/integer.h"
#include "codegen/rewrite/windows.h"
#include "ir/elements.h"

#define FEWEST_BLOCK_TILES 4
#define MOST_BLOCK_TILES 16
#define BLOCK_COLUMNS 64
#define DEPTHWISE_BLOCK_COLUMNS 256

typedef struct direct_task {
    schedule *plan;
    lowering *lower;
    const fused_node *node;
    direct_layout layout;
    window_parts windows;
    loop_value *source;  /* Addresses as integers, like the next. */
    loop_value *padding; /* A pixel of it; NULL if there is none. */
    loop_value *filters;
    loop_value *table;
    sym table_stride;
} direct_task;

static int64_t least_common_multiple(int64_t a, int64_t b)
{
    return int_checked_mul(a / int_gcd(a, b), b);
}

/* Whole panels, whole groups and whole vectors of the epilogue. */
static int64_t column_block(const cpu_target *target, const direct_layout *layout, int64_t wanted)
{
    int64_t unit = layout->groups > 1 ? layout->outputs : layout->panel_width;
    unit = least_common_multiple(unit, cpu_lanes(target));
    int64_t units = (layout->groups * layout->outputs + unit - 1) / unit;
    int64_t blocks = (units * unit + wanted - 1) / wanted;
    return (units + blocks - 1) / blocks * unit;
}

/* The sums should stay in the first cache, and the table must stay in the second. */
static int64_t count_row_tiles(const cpu_target *target, const direct_layout *layout,
                               int64_t columns)
{
    int64_t by_sums =
        target->l1_bytes / columns / (int64_t)dg_dtype_size(layout->form.sum) / layout->form.rows;
    int64_t by_table =
        target->l2_bytes / 4 / layout->taps / (int64_t)sizeof(int64_t) / layout->form.rows;
    int64_t tiles = int_min(int_max(by_sums, FEWEST_BLOCK_TILES), MOST_BLOCK_TILES);
    return int_max(int_min(tiles, by_table), 1);
}

/* Filters that overflow the second cache are shared out among the threads in narrow blocks, each of
 * which meets all rows in turn. So are those that the threads must pack. Otherwise the threads
 * share out the rows. */
tiling direct_tiling(const cpu_target *target, const fused_node *convolution)
{
    direct_layout layout = direct_layout_of(target, convolution);
    int64_t panel_bytes = layout.panel_elements * (int64_t)dg_dtype_size(layout.form.filter);
    int64_t wanted = layout.form.is_depthwise ? DEPTHWISE_BLOCK_COLUMNS : BLOCK_COLUMNS;
    if (panel_bytes > target->l2_bytes / 8)
        wanted /= 2;
    int64_t columns = column_block(target, &layout, wanted);
    sym rows = shape_span(&convolution->shape, 0, convolution->shape.rank - 1);
    return (tiling){
        .batches = sym_const(1),
        .rows = rows,
        .row_block = tiling_even_block(rows, layout.form.rows,
                                       sym_const(count_row_tiles(target, &layout, columns))),
        .splits_columns = true,
        .columns = sym_const(layout.groups * layout.outputs),
        .column_block = sym_const(columns),
        .rows_first = convolution->weights
                          ? direct_packed_bytes(target, convolution) > target->l2_bytes / 2
                          : layout.form.has_filters};
}

static loop_value *fill_padding(const direct_task *task)
{
    loop_function *fn = task->lower->fn;
    const direct_layout *layout = &task->layout;
    int lanes = layout->form.lanes;
    int64_t channels =
        layout->form.is_depthwise ? layout->outputs : layout->groups * layout->inputs;
    sym count = lower_round_up(sym_const(channels), lanes);
    loop_value *padding = lower_scratch(task->lower, layout->form.source, count);
    const void *element = ir_constant_value(task->windows.pad->operands[1])->data;
    dg_dtype dtype = layout->form.source;
    loop_value *fill = loop_is_float(dtype)
                           ? loop_number(fn, dtype, element_load_float(dtype, element))
                           : loop_int(fn, dtype, element_load_int(dtype, element));
    loop_value *offset =
        loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), loop_index(fn, count.value), lanes);
    loop_store(fn, loop_address(fn, padding, layout->form.source, offset),
               loop_splat(fn, fill, lanes), NULL);
    loop_end(fn);
    return loop_convert(fn, padding, DG_INT64);
}

/* Of the first channel at that place in the windows. */
static loop_value *address_of(const direct_task *task, const position *place)
{
    lowering *lower = task->lower;
    loop_function *fn = lower->fn;
    const window_parts *windows = &task->windows;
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
    loop_value *address = loop_binary(fn, LOOP_ADD, task->source, lower_scalar(lower, bytes));
    return windows->pad ? loop_select(fn, is_inside, address, task->padding) : address;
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

/* Fills in every tap of a vector of rows, which are at that entry and place. */
static void list_taps(const direct_task *task, position place, loop_value *entry, int lanes)
{
    lowering *lower = task->lower;
    shape taps = taps_of(task->node->ir);
    sym tap = direct_open_taps(lower, &taps, place.at + task->windows.sizes.rank - 1 - taps.rank);
    loop_store(lower->fn, lower_address(lower, entry, DG_INT64, sym_mul(tap, task->table_stride)),
               loop_splat(lower->fn, address_of(task, &place), lanes), NULL);
    direct_close_taps(lower, &taps);
}

/* The tile's rows are taken a line of the image at a time, since only lines need divisions. What a
 * vector writes beyond its line, the next line overwrites. */
static void list_rows(const direct_task *task, int lanes)
{
    lowering *lower = task->lower;
    loop_function *fn = lower->fn;
    const span *rows = &task->plan->rows;
    const shape *sizes = &task->node->shape;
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
    list_taps(task, place,
              loop_address(fn, task->table, DG_INT64, loop_binary(fn, LOOP_SUB, along, begin)),
              lanes);
    loop_end(fn);
    loop_end(fn);
}

static void make_table(direct_task *task)
{
    lowering *lower = task->lower;
    int lanes = task->plan->target->vector_bytes / (int)sizeof(int64_t);
    task->source = loop_convert(
        lower->fn, lower_argument(lower, ARGUMENT_BUFFER, task->node->operands[0]), DG_INT64);
    task->padding = task->windows.pad ? fill_padding(task) : NULL;
    task->table_stride = sym_offset(tile_most_rows(task->plan), lanes);
    task->table = lower_scratch(lower, DG_INT64, sym_scale(task->table_stride, task->layout.taps));
    list_rows(task, lanes);
}

/* Sets what the microkernel needs for the columns, which lie in one group, and calls it. */
static void multiply_columns(const direct_task *task, loop_value **given, loop_value *group,
                             loop_value *begin, loop_value *end)
{
    loop_function *fn = task->lower->fn;
    const direct_layout *layout = &task->layout;
    loop_value *panel = loop_fma(fn, group, loop_index(fn, layout->panels),
                                 loop_with_int(fn, LOOP_DIV, begin, layout->panel_width));
    given[DIRECT_FILTERS] =
        loop_address(fn, task->filters, layout->form.filter,
                     loop_binary(fn, LOOP_MUL, panel, loop_index(fn, layout->panel_elements)));
    loop_value *inputs = loop_index(fn, layout->inputs);
    given[DIRECT_FIRST_INPUT] =
        layout->form.is_depthwise ? begin : loop_binary(fn, LOOP_MUL, group, inputs);
    given[DIRECT_END_INPUT] = layout->form.is_depthwise
                                  ? end
                                  : loop_binary(fn, LOOP_ADD, given[DIRECT_FIRST_INPUT], inputs);
    given[DIRECT_PANELS] = loop_with_int(
        fn, LOOP_DIV,
        loop_with_int(fn, LOOP_ADD, loop_binary(fn, LOOP_SUB, end, begin), layout->panel_width - 1),
        layout->panel_width);
    loop_call(fn, lower_argument(task->lower, ARGUMENT_MICROKERNEL, task->node), given,
              DIRECT_PARAMETER_COUNT);
}

loop_value *direct_open_groups(schedule *plan, const direct_layout *layout)
{
    loop_function *fn = plan->lower.fn;
    return loop_for(fn, LOOP_SERIAL,
                    loop_with_int(fn, LOOP_DIV, plan->columns.begin, layout->outputs),
                    loop_with_int(fn, LOOP_DIV, plan->columns.end, layout->outputs), 1);
}

/* In order, since what a group's last panel has to spare lands on the next group's columns. */
static void multiply_groups(const direct_task *task, loop_value **given)
{
    loop_function *fn = task->lower->fn;
    const span *columns = &task->plan->columns;
    loop_value *outputs = loop_index(fn, task->layout.outputs);
    loop_value *group = direct_open_groups(task->plan, &task->layout);
    given[DIRECT_SUMS] = loop_address(
        fn, given[DIRECT_SUMS], task->node->dtype,
        loop_binary(fn, LOOP_SUB, loop_binary(fn, LOOP_MUL, group, outputs), columns->begin));
    multiply_columns(task, given, group, loop_index(fn, 0), outputs);
    loop_end(fn);
}

static loop_value *find_filters(const direct_task *task)
{
    if (task->node->weights)
        return lower_argument(task->lower, ARGUMENT_WEIGHTS, task->node);
    if (task->layout.form.has_filters)
        return direct_pack_varying(task->plan, task->node, &task->layout);
    return task->lower->scratch; /* Any address will do. */
}

void direct_emit(schedule *plan, const fused_node *convolution)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    direct_task task = {plan, lower, convolution, direct_layout_of(plan->target, convolution),
                        .windows = windows_in_memory(convolution->ir->operands[0])};
    const direct_layout *layout = &task.layout;
    bool has_spare = layout->groups > 1 && layout->outputs % layout->panel_width != 0;
    sym width = sym_offset(plan->tiles.column_block, has_spare ? layout->panel_width : 0);
    loop_value *given[DIRECT_PARAMETER_COUNT] = {0};
    given[DIRECT_SUMS] = lower_declare_local(lower, convolution, convolution->shape.rank - 1,
                                             tile_most_rows(plan), width);
    task.filters = find_filters(&task);
    make_table(&task);
    given[DIRECT_TABLE] = task.table;
    given[DIRECT_TABLE_STRIDE] = lower_scalar(lower, task.table_stride);
    given[DIRECT_SUMS_STRIDE] = lower_scalar(lower, width);
    given[DIRECT_ROWS] = loop_binary(fn, LOOP_SUB, plan->rows.end, plan->rows.begin);
    given[DIRECT_TAPS] = loop_index(fn, layout->taps);
    if (layout->groups > 1)
        multiply_groups(&task, given);
    else
        multiply_columns(&task, given, loop_index(fn, 0), plan->columns.begin, plan->columns.end);
}
