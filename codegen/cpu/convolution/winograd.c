/* Emits the code that finds a task's tiles, fills a table with their pixels' addresses, and calls
 * the microkernels. A tap here is a position in a transformed tile or filter, a row is one output
 * pixel, a column is one output channel, and a line is a horizontal run of pixels in an image. */
#include "codegen/cpu/convolution/winograd.h"

#include "base/error.h"
#include "codegen/cpu/matmul/matmul.h"

/* Added to strides, to avoid cache set conflicts between a tile's taps. */
#define SKEW 16

enum {
    IMAGE,
    HEIGHT,
    WIDTH
};

/* [taps, tiles, channels] in scratch memory. */
typedef struct transformed_block {
    loop_value *start;
    loop_value *channels;
    int64_t tile_stride;
    int64_t tap_stride;
} transformed_block;

typedef struct tiled_task {
    loop_nest *nest;
    const packed_weights *weights;
    const dg_shape *sizes; /* Of the result. */
    int tile;              /* The side of an output tile. */
    int side;              /* The side of an input tile. */
    sym bands;             /* Rows of tiles per image. */
    sym tiles_across;
    address_table pixels;
    /* Dummy addresses: `zeros` for inputs past the image, and `discarded` for outputs past the
     * image or outside the task's rows. */
    loop_value *zeros;
    loop_value *discarded;
    loop_value *table;
    transformed_block inputs;
    transformed_block products;
} tiled_task;

static transformed_block new_block(tiled_task *task, int64_t tiles, int64_t max_channels,
                                   loop_value *channels)
{
    transformed_block block = {.channels = channels, .tile_stride = max_channels + SKEW};
    block.tap_stride = tiles * block.tile_stride + SKEW;
    block.start = lower_scratch(&task->nest->lower, DG_FLOAT32,
                                sym_const(block.tap_stride * task->side * task->side));
    return block;
}

/* The first tile of the band that holds that row of the product. */
static loop_value *first_tile_at(const tiled_task *task, loop_value *row)
{
    lowering *lower = &task->nest->lower;
    loop_function *fn = lower->fn;
    loop_value *height = lower_scalar(lower, task->sizes->sizes[HEIGHT]);
    loop_value *line =
        loop_binary(fn, LOOP_DIV, row, lower_scalar(lower, task->sizes->sizes[WIDTH]));
    loop_value *in_image =
        loop_with_int(fn, LOOP_DIV, loop_binary(fn, LOOP_REM, line, height), task->tile);
    loop_value *band = loop_fma(fn, loop_binary(fn, LOOP_DIV, line, height),
                                lower_scalar(lower, task->bands), in_image);
    return loop_binary(fn, LOOP_MUL, band, lower_scalar(lower, task->tiles_across));
}

/* Opens loops over a square that starts at `corner`. Returns the row-major index within it. */
static sym open_square(const tiled_task *task, int side, const position *corner, position *pos)
{
    sym steps[2];
    dg_shape square = {2, {sym_const(side), sym_const(side)}};
    sym number = direct_open_taps(&task->nest->lower, &square, steps);
    *pos = *corner;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        pos->at[axis] = sym_add(corner->at[axis], steps[axis - HEIGHT]);
    return number;
}

/* Stores `address` as entry `number`, and closes open_square's loops. */
static void close_square(const tiled_task *task, int side, loop_value *entries, sym number,
                         loop_value *address)
{
    lowering *lower = &task->nest->lower;
    loop_store(lower->fn, lower_address(lower, entries, DG_INT64, number), address, NULL);
    direct_close_taps(lower, &(dg_shape){2, {sym_const(side), sym_const(side)}});
}

/* Whether the position is inside the result, extended by `margin` at the bottom and right. */
static loop_value *is_within(const tiled_task *task, const position *pos, int margin)
{
    lowering *lower = &task->nest->lower;
    loop_value *within[2];
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        within[axis - HEIGHT] =
            loop_binary(lower->fn, LOOP_LT, lower_scalar(lower, pos->at[axis]),
                        lower_scalar(lower, sym_offset(task->sizes->sizes[axis], margin)));
    return loop_binary(lower->fn, LOOP_AND, within[0], within[1]);
}

static void list_inputs(const tiled_task *task, const position *corner, loop_value *entries)
{
    position pos;
    sym number = open_square(task, task->side, corner, &pos);
    close_square(task, task->side, entries, number,
                 loop_select(task->nest->lower.fn, is_within(task, &pos, WINOGRAD_TAPS - 1),
                             direct_address_of(&task->pixels, &pos), task->zeros));
}

/* A tile may reach into the rows of another task, which computes it too. */
static void list_outputs(const tiled_task *task, const position *corner, loop_value *entries)
{
    loop_nest *nest = task->nest;
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    position pos;
    sym number = open_square(task, task->tile, corner, &pos);
    span rows = nest_span(nest, ROLE_ROW);
    loop_value *row = loop_binary(
        fn, LOOP_SUB, lower_scalar(lower, position_flatten(&pos, task->sizes, 0, WIDTH + 1)),
        rows.begin);
    loop_value *is_in_task = loop_binary(fn, LOOP_LT, loop_convert(fn, row, DG_UINT64),
                                         loop_convert(fn, span_length(fn, rows), DG_UINT64));
    memory_block sums = nest->buffers[0];
    loop_value *address =
        loop_address(fn, nest_block_start(nest, sums, ROLE_COLUMN), DG_FLOAT32,
                     loop_binary(fn, LOOP_MUL, row, lower_scalar(lower, sums.stride)));
    close_square(task, task->tile, entries, sym_offset(number, (int64_t)task->side * task->side),
                 loop_select(fn, loop_binary(fn, LOOP_AND, is_in_task, is_within(task, &pos, 0)),
                             loop_convert(fn, address, DG_INT64), task->discarded));
}

static void list_tiles(const tiled_task *task, loop_value *first, loop_value *count)
{
    lowering *lower = &task->nest->lower;
    loop_function *fn = lower->fn;
    loop_value *index = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), count, 1);
    dg_shape grid = {3, {task->sizes->sizes[IMAGE], task->bands, task->tiles_across}};
    loop_value *rest = loop_binary(fn, LOOP_ADD, first, index);
    position corner = {0};
    for (int axis = WIDTH; axis > IMAGE; axis--) {
        loop_value *extent = lower_scalar(lower, grid.sizes[axis]);
        sym offset =
            lower_bind(lower, "tile", loop_binary(fn, LOOP_REM, rest, extent), grid.sizes[axis]);
        corner.at[axis] = sym_scale(offset, task->tile);
        rest = loop_binary(fn, LOOP_DIV, rest, extent);
    }
    corner.at[IMAGE] = lower_bind(lower, "image", rest, grid.sizes[IMAGE]);
    loop_value *entries =
        loop_address(fn, task->table, DG_INT64,
                     loop_with_int(fn, LOOP_MUL, index, winograd_table_stride(task->tile)));
    list_inputs(task, &corner, entries);
    list_outputs(task, &corner, entries);
    loop_end(fn);
}

/* The address of the filters for the task's first column. The packed filters begin at element
 * `start` of the weights, and each of their panels holds `taps` taps. */
static loop_value *filters_at(const tiled_task *task, loop_value *start, int64_t taps)
{
    lowering *lower = &task->nest->lower;
    loop_function *fn = lower->fn;
    loop_value *offset = loop_fma(fn, nest_span(task->nest, ROLE_COLUMN).begin,
                                  loop_index(fn, taps * task->weights->layout.inputs), start);
    return loop_address(fn, lower_argument(lower, ARGUMENT_WEIGHTS, task->weights), DG_FLOAT32,
                        offset);
}

static microkernel_config config_of(const tiled_task *task,
                                    void (*build)(loop_function *fn,
                                                  const microkernel_config *config))
{
    register_tile registers = register_tile_of(task->nest->sched->target, DG_FLOAT32);
    return (microkernel_config){build,
                                plain_format,
                                DG_FLOAT32,
                                DG_FLOAT32,
                                DG_FLOAT32,
                                IR_ADD,
                                build == matmul_microkernel ? registers.rows : task->tile,
                                registers.lanes,
                                registers.columns / registers.lanes,
                                .run = 1};
}

static void call_transform(const tiled_task *task, const transformed_block *block,
                           loop_value *count)
{
    loop_function *fn = task->nest->lower.fn;
    loop_value *arguments[] = {
        [WINOGRAD_TABLE] = task->table,
        [WINOGRAD_TRANSFORMED] = block->start,
        [WINOGRAD_FILTERS] =
            filters_at(task, loop_index(fn, winograd_plain_start(&task->weights->layout)),
                       (int64_t)WINOGRAD_TAPS * WINOGRAD_TAPS),
        [WINOGRAD_INPUT_CHANNELS] = task->inputs.channels,
        [WINOGRAD_TILES] = count,
        [WINOGRAD_CHANNELS] = block->channels,
        [WINOGRAD_TILE_STRIDE] = loop_index(fn, block->tile_stride),
        [WINOGRAD_TAP_STRIDE] = loop_index(fn, block->tap_stride),
    };
    microkernel_config config = config_of(
        task, block == &task->inputs ? winograd_transform_inputs : winograd_transform_products);
    matmul_call(task->nest, &config, arguments, WINOGRAD_PARAMETER_COUNT);
}

static loop_value *at_tap(loop_function *fn, const transformed_block *block, loop_value *tap)
{
    return loop_address(fn, block->start, DG_FLOAT32,
                        loop_with_int(fn, LOOP_MUL, tap, block->tap_stride));
}

static void multiply_taps(const tiled_task *task, loop_value *count)
{
    loop_function *fn = task->nest->lower.fn;
    loop_value *tap = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                               loop_index(fn, (int64_t)task->side * task->side), 1);
    loop_value *arguments[] = {
        [MICROKERNEL_LEFT] = at_tap(fn, &task->inputs, tap),
        [MICROKERNEL_RIGHT] = filters_at(
            task, loop_with_int(fn, LOOP_MUL, tap, winograd_tap_elements(&task->weights->layout)),
            1),
        [MICROKERNEL_PRODUCT] = at_tap(fn, &task->products, tap),
        [MICROKERNEL_LEFT_STRIDE] = loop_index(fn, task->inputs.tile_stride),
        [MICROKERNEL_PRODUCT_STRIDE] = loop_index(fn, task->products.tile_stride),
        [MICROKERNEL_ROWS] = count,
        [MICROKERNEL_DEPTH] = task->inputs.channels,
        [MICROKERNEL_PANEL_DEPTH] = task->inputs.channels,
        [MICROKERNEL_PANELS] =
            loop_with_int(fn, LOOP_DIV, task->products.channels, task->weights->layout.width),
        [MICROKERNEL_CONTINUES] = loop_index(fn, 0),
        [MICROKERNEL_PREFETCHES] = loop_index(fn, 1),
    };
    matmul_set_no_epilogue(fn, arguments);
    microkernel_config config = config_of(task, matmul_microkernel);
    matmul_call(task->nest, &config, arguments, MICROKERNEL_PARAMETER_COUNT);
    loop_end(fn);
}

static tiled_task begin_task(loop_nest *nest, int64_t chunk)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const packed_weights *weights = nest->stage->operands[1].weights;
    const panel_layout *layout = &weights->layout;
    const dg_shape *sizes = &nest->stage->result.node->shape;
    int tile = layout->format->tile;
    tiled_task task = {nest,
                       weights,
                       sizes,
                       tile,
                       tile + WINOGRAD_TAPS - 1,
                       sym_ceil_div(sizes->sizes[HEIGHT], sym_const(tile)),
                       sym_ceil_div(sizes->sizes[WIDTH], sym_const(tile)),
                       .pixels = direct_begin_addresses(nest)};
    int64_t max_columns = nest->buffers[0].stride.value;
    task.zeros = direct_fill_pixel(nest, NULL);
    task.discarded =
        loop_convert(fn, lower_scratch(lower, DG_FLOAT32, sym_const(max_columns)), DG_INT64);
    task.table = lower_scratch(lower, DG_INT64, sym_const(chunk * winograd_table_stride(tile)));
    loop_value *columns = loop_with_int(fn, LOOP_ADD, span_length(fn, nest_span(nest, ROLE_COLUMN)),
                                        layout->width - 1);
    task.inputs = new_block(&task, chunk, layout->inputs, loop_index(fn, layout->inputs));
    task.products =
        new_block(&task, chunk, max_columns, loop_with_int(fn, LOOP_AND, columns, -layout->width));
    return task;
}

static loop_value *emit_ceil_div(loop_function *fn, loop_value *a, loop_value *b)
{
    return loop_binary(fn, LOOP_DIV,
                       loop_with_int(fn, LOOP_SUB, loop_binary(fn, LOOP_ADD, a, b), 1), b);
}

static void emit_tiles(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    tiled_task task = begin_task(nest, step->amount.value);
    span rows = nest_span(nest, ROLE_ROW);
    loop_value *begin = first_tile_at(&task, rows.begin);
    loop_value *end =
        loop_binary(fn, LOOP_ADD, first_tile_at(&task, loop_with_int(fn, LOOP_SUB, rows.end, 1)),
                    lower_scalar(&nest->lower, task.tiles_across));
    loop_value *tiles = loop_binary(fn, LOOP_SUB, end, begin);
    loop_value *chunks = emit_ceil_div(fn, tiles, loop_index(fn, step->amount.value));
    loop_value *per_chunk = emit_ceil_div(fn, tiles, chunks);
    loop_value *chunk = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), chunks, 1);
    loop_value *first = loop_fma(fn, chunk, per_chunk, begin);
    loop_value *count = loop_min(fn, per_chunk, loop_binary(fn, LOOP_SUB, end, first));
    list_tiles(&task, first, count);
    call_transform(&task, &task.inputs, count);
    multiply_taps(&task, count);
    call_transform(&task, &task.products, count);
    loop_end(fn);
}

const step_routine winograd_tiles = {"Winograd's tiles", emit_tiles};
