/* Chooses the register tile and the blocks of a convolution or pool. */
#include "codegen/cpu/schedule.h"

#include "base/integer.h"
#include "codegen/cpu/convolution/epilogue.h"
#include "codegen/cpu/convolution/sliding.h"
#include "codegen/cpu/convolution/winograd.h"

/* The size of a task: register tiles of rows, and columns. */
#define MIN_BLOCK_TILES 4
#define MAX_BLOCK_TILES 16
#define BLOCK_COLUMNS 64
#define DEPTHWISE_BLOCK_COLUMNS 256

/* A loop over so few inputs, as in a first layer, costs as much as their products. */
#define MAX_UNROLLED_INPUTS 4

#define MAX_ZIPPED_ROWS 4

/* A task that does not follow the thread's previous one must fill its line buffer anew. */
#define LINES_PER_TASK 2

/* Winograd tiles per chunk. A chunk reads all its filters, so large filters need a large chunk. */
#define MIN_CHUNK_TILES 16
#define MAX_CHUNK_TILES 64

/* Winograd aims for this many blocks of columns, since each block transforms the inputs again. */
#define WINOGRAD_COLUMN_BLOCKS 4
#define MAX_WINOGRAD_COLUMNS 128

static int64_t round_up(int64_t a, int64_t multiple)
{
    return (a + multiple - 1) / multiple * multiple;
}

/* Whether to halve the tile's width. A narrower tile loads more per product, so it must save an
 * eighth of the products. A depthwise tile that is too wide would read past its inputs. */
static bool is_too_wide(const windowed_product *windows, int64_t width)
{
    if (windows->is_depthwise)
        return windows->outputs % width != 0;
    return 9 * round_up(windows->outputs, width / 2) < 8 * round_up(windows->outputs, width);
}

/* Whether three vectors cover the outputs with less to spare than two, as with 24 or 72 outputs on
 * AVX2. With sixteen registers, three vectors leave none for a temporary, so they need fused
 * multiply-adds. */
static bool suits_three_vectors(const codegen_target *target, const microkernel_config *config,
                                int64_t outputs)
{
    return config->format && !config->is_depthwise && config->sum == DG_FLOAT32 &&
           config->vectors == 2 && target->vector_bytes >= 32 &&
           round_up(outputs, INT64_C(3) * config->lanes) <
               round_up(outputs, INT64_C(2) * config->lanes);
}

/* Zipping full vectors of inputs gives `run` vectors, and a narrower tile needs slower shuffles. So
 * the tile stays that wide, with its last panel masked by 32-bit words, if the target can do that
 * and the channels fill whole words. */
static void adapt_to_zipping(const codegen_target *target, const windowed_product *windows,
                             microkernel_config *config)
{
    bool masks_words = target->vector_bytes >= 32 && windows->outputs % config->run == 0;
    config->vectors = config->run;
    while (!masks_words && config->vectors > 1 &&
           is_too_wide(windows, (int64_t)config->vectors * config->lanes))
        config->vectors /= 2;
    config->is_masked = windows->outputs % ((int64_t)config->vectors * config->lanes) != 0;
    config->leftover = (int)(shape_numel(&windows->taps).value % config->run);
    /* Rows share little, and each needs registers for its zipping. */
    config->rows = target->vector_registers / 2 / config->run;
    config->rows =
        config->is_masked && !masks_words ? 1 : (int)int_min(config->rows, MAX_ZIPPED_ROWS);
}

direct_layout direct_layout_of(const codegen_target *target, const kernel_stage *stage)
{
    const fused_node *node = stage->result.node;
    const windowed_product *windows = node->windows;
    const packed_weights *weights = stage->operands[1].weights;
    bool is_winograd = weights && weights->layout.format->tile;
    const weight_format *format =
        weights ? weights->layout.format : format_of_varying(target, node);
    format = is_winograd ? plain_format : format;
    register_tile tile = register_tile_of(target, node->dtype);
    microkernel_config config = {direct_microkernel,
                                 stage->operand_count > 1 ? format : NULL,
                                 .source = node->operands[0]->dtype,
                                 .weight = weights ? weights->from.source->dtype
                                                   : node->operands[node->operand_count - 1]->dtype,
                                 .sum = node->dtype,
                                 .combine = windows->combine,
                                 .lanes = tile.lanes,
                                 .vectors = tile.columns / tile.lanes,
                                 .run = format->run,
                                 .is_depthwise = windows->is_depthwise};
    bool has_three = !is_winograd && suits_three_vectors(target, &config, windows->outputs);
    config.vectors = has_three ? 3 : config.vectors;
    while (!is_winograd && !has_three && config.vectors > 1 &&
           is_too_wide(windows, (int64_t)config.vectors * config.lanes))
        config.vectors /= 2;
    /* Beside the sums and the filters: an input, a product, and for bytes a vector of ones. */
    int others = config.vectors + (config.run == 4 ? 3 : 2) - has_three;
    config.rows = (int)int_min((target->vector_registers - others) / config.vectors, TILE_MAX_ROWS);
    config.is_masked = config.is_depthwise && windows->outputs % config.lanes != 0;
    config.leftover = config.is_depthwise ? 0 : (int)(windows->inputs % config.run);
    if (config.run == 1 && !config.is_depthwise && windows->inputs <= MAX_UNROLLED_INPUTS)
        config.few_inputs = (int)windows->inputs;
    if (direct_is_zipped(&config))
        adapt_to_zipping(target, windows, &config);
    sliding_adapt_config(node, &config);
    return (direct_layout){config,
                           {format, windows->groups, shape_numel(&windows->taps).value,
                            windows->inputs, windows->outputs,
                            (int64_t)config.vectors * config.lanes,
                            direct_is_zipped(&config) ? config.vectors : 0}};
}

/* The columns per task: whole panels, whole groups and whole vectors of the epilogue. */
static int64_t column_block(const codegen_target *target, const panel_layout *filters,
                            int64_t preferred)
{
    int64_t unit = filters->groups > 1 ? filters->outputs : filters->width;
    unit = int_checked_mul(unit / int_gcd(unit, target_lanes(target)), target_lanes(target));
    int64_t units = (filters->groups * filters->outputs + unit - 1) / unit;
    int64_t blocks = (units * unit + preferred - 1) / preferred;
    return (units + blocks - 1) / blocks * unit;
}

/* The sums should stay in the L1 cache, and the table must stay in L2. */
static int64_t count_row_tiles(const codegen_target *target, const direct_layout *layout,
                               int64_t columns)
{
    int64_t by_sums = target->l1_bytes / columns / (int64_t)dg_dtype_size(layout->config.sum) /
                      layout->config.rows;
    int64_t by_table = target->l2_bytes / 4 / layout->filters.taps / (int64_t)sizeof(int64_t) /
                       layout->config.rows;
    int64_t tiles = int_min(int_max(by_sums, MIN_BLOCK_TILES), MAX_BLOCK_TILES);
    return int_max(int_min(tiles, by_table), 1);
}

static void add_direct_steps(schedule *sched)
{
    int lanes = sched->target->vector_bytes / (int)sizeof(int64_t);
    if (direct_layout_of(sched->target, schedule_stage(sched)).config.slide_taps > 0) {
        ADD_STEP(sched, MICROKERNEL, .routine = &sliding_tiles, .lanes = lanes);
        return;
    }
    ADD_STEP(sched, PACK, .routine = &direct_addresses, .lanes = lanes);
    ADD_STEP(sched, MICROKERNEL, .routine = &direct_register_tiles);
}

/* Adds the steps of a product and of its epilogue, for blocks of that many columns. */
static void add_layer(schedule *sched, int number, int64_t columns)
{
    const kernel_stage *stage = schedule_begin_stage(sched, number);
    direct_layout layout = direct_layout_of(sched->target, stage);
    const panel_layout *filters = &layout.filters;
    bool is_in_registers = epilogue_fits_registers(sched->kernel, number, &layout);
    bool has_padded_panel = filters->groups > 1 && filters->outputs % filters->width != 0;
    if (!is_in_registers || number + 2 < sched->kernel->stages.count)
        ADD_STEP(sched, BUFFER, .dtype = layout.config.sum,
                 .amount = sym_const(columns + (has_padded_panel ? filters->width : 0)));
    if (layout.config.format && !stage->operands[1].weights)
        ADD_STEP(sched, PACK, .operand = 1, .routine = &direct_panels);
    if (is_in_registers)
        ADD_STEP(sched, PACK, .operand = EPILOGUE_OPERAND, .routine = &epilogue_operands,
                 .lanes = layout.config.lanes);
    add_direct_steps(sched);
    (is_in_registers ? cpu_skip_pass : cpu_add_pass)(sched, number + 1);
}

/* The first layer, of two stages, fills a line buffer for the second. */
static void add_line_tasks(schedule *sched)
{
    sched->stage = 2;
    sym line = sym_max(schedule_stage(sched)->result.node->shape.sizes[2], sym_const(1));
    ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_scale(line, LINES_PER_TASK));
    ADD_STEP(sched, SPLIT, ROLE_ROW, .amount = line);
    ADD_STEP(sched, LINES, .axis = sched->kernel->stages.items[0]->axes[ROLE_ROW]);
}

/* A task takes its rows through every layer of a chain, so they never leave its caches. */
static void chain_schedule(schedule *sched)
{
    const kernel_ir *kernel = sched->kernel;
    int64_t rows = (int64_t)SLIDING_TILE * register_tile_of(sched->target, DG_FLOAT32).rows;
    if (kernel->source->stages.items[0]->fills_lines)
        add_line_tasks(sched);
    else
        ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = sym_const(rows));
    bool starts_with_map = kernel->stages.items[0]->op == KERNEL_MAP;
    if (starts_with_map)
        cpu_add_pass(sched, 0);
    for (int i = starts_with_map; i < kernel->stages.count; i += 2) {
        panel_layout filters = direct_layout_of(sched->target, kernel->stages.items[i]).filters;
        add_layer(sched, i, column_block(sched->target, &filters, INT32_MAX));
    }
}

/* The rows for about `chunk` tiles: whole images if they are small, and otherwise bands of
 * lines. */
static sym rows_of_chunk(const dg_shape *sizes, int tile, int64_t chunk)
{
    sym one = sym_const(1);
    sym height = sym_max(sizes->sizes[1], one);
    sym width = sym_max(sizes->sizes[2], one);
    sym bands = sym_div(sym_const(chunk), sym_max(sym_ceil_div(width, sym_const(tile)), one));
    sym images = sym_div(bands, sym_max(sym_ceil_div(height, sym_const(tile)), one));
    sym lines = sym_min(tiling_even_block(height, sym_const(tile), sym_max(bands, one)), height);
    return sym_mul(width, sym_max(lines, sym_mul(images, height)));
}

static void winograd_schedule(schedule *sched, const packed_weights *weights)
{
    const panel_layout *filters = &weights->layout;
    int64_t preferred = int_min(int_max(filters->outputs / WINOGRAD_COLUMN_BLOCKS, BLOCK_COLUMNS),
                                MAX_WINOGRAD_COLUMNS);
    int64_t columns = column_block(sched->target, filters, preferred);
    int64_t tap_bytes =
        (filters->taps - (int64_t)WINOGRAD_TAPS * WINOGRAD_TAPS) * (int64_t)sizeof(float);
    bool are_large = tap_bytes * filters->inputs * filters->outputs > sched->target->l2_bytes;
    int64_t fitting = sched->target->l2_bytes / 3 / tap_bytes / (filters->inputs + columns);
    int64_t chunk =
        are_large ? MAX_CHUNK_TILES : int_min(int_max(fitting, MIN_CHUNK_TILES), MAX_CHUNK_TILES);
    ADD_STEP(sched, PARALLEL, ROLE_ROW,
             .amount = rows_of_chunk(&weights->product->shape, filters->format->tile, chunk));
    ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = sym_const(columns));
    schedule_begin_stage(sched, 0);
    ADD_STEP(sched, BUFFER, .dtype = DG_FLOAT32, .amount = sym_const(columns));
    const sym *sizes = weights->product->shape.sizes;
    sym tile = sym_const(filters->format->tile);
    sym is_small = sym_lt(sym_mul(sym_ceil_div(sizes[1], tile), sym_ceil_div(sizes[2], tile)),
                          sym_const(MIN_IMAGE_TILES));
    if (!sym_is(is_small, 0)) {
        schedule_step *choice = ADD_STEP(sched, WHEN, .amount = is_small);
        add_direct_steps(sched);
        sched->end = &choice->otherwise;
    }
    ADD_STEP(sched, MICROKERNEL, .routine = &winograd_tiles, .amount = sym_const(chunk));
    cpu_add_pass(sched, 1);
}

/* Filters that overflow the L2 cache, or that the threads must pack, are split among the threads in
 * narrow blocks, each of which is applied to all rows. Otherwise the threads split the rows. */
void direct_schedule(schedule *sched)
{
    const codegen_target *target = sched->target;
    const kernel_stage *stage = sched->kernel->stages.items[0];
    const packed_weights *weights = stage->operands[1].weights;
    if (sched->kernel->stages.count > 2) {
        chain_schedule(sched);
        return;
    }
    if (weights && weights->layout.format->tile) {
        winograd_schedule(sched, weights);
        return;
    }
    direct_layout layout = direct_layout_of(target, stage);
    const panel_layout *filters = &layout.filters;
    int64_t panel_bytes = panel_elements(filters) * (int64_t)dg_dtype_size(layout.config.weight);
    int64_t preferred = layout.config.is_depthwise ? DEPTHWISE_BLOCK_COLUMNS : BLOCK_COLUMNS;
    int64_t columns = column_block(target, filters,
                                   panel_bytes > target->l2_bytes / 8 ? preferred / 2 : preferred);
    sym rows = tiling_even_block(stage_extent(stage, ROLE_ROW), sym_const(layout.config.rows),
                                 sym_const(count_row_tiles(target, &layout, columns)));
    bool varies = layout.config.format && !stage->operands[1].weights;
    int64_t bytes = int_checked_mul(filters->groups * panel_count(filters), panel_bytes);
    bool splits_filters = varies || (layout.config.format && bytes > target->l2_bytes / 2);
    if (splits_filters)
        ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = rows);
    ADD_STEP(sched, PARALLEL, ROLE_COLUMN, .amount = sym_const(columns));
    if (!splits_filters)
        ADD_STEP(sched, PARALLEL, ROLE_ROW, .amount = rows);
    add_layer(sched, 0, columns);
}
