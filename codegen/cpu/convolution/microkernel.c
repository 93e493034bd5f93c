/* The inner loops of direct convolutions. There is one function for each configuration. */
#include "base/error.h"
#include "codegen/cpu/convolution/epilogue.h"
#include "codegen/loop/primitive.h"

typedef struct direct_loops {
    loop_function *fn;
    const microkernel_config *config;
    loop_value *const *arguments;
    int width;             /* Of a panel. */
    loop_value *tap_depth; /* The inputs that a panel has for each tap. */

    /* Of the current panel and tile. */
    loop_value *first_output;
    loop_value *panel;
    /* The byte offset from a position in the panel to this tile's share of the next. */
    loop_value *prefetch_offset;
    loop_value *first_row;
    int height;
    loop_value *sums[TILE_MAX_ROWS][TILE_MAX_VECTORS];

    /* Of the current tap. */
    loop_value *filters;
    loop_value *rows[TILE_MAX_ROWS];
} direct_loops;

static loop_value *offset_by(loop_function *fn, loop_value *pointer, dg_dtype dtype, int64_t count)
{
    return loop_address(fn, pointer, dtype, loop_index(fn, count));
}

static void accumulate(const direct_loops *loops, loop_value *sum, loop_value *a, loop_value *b)
{
    loop_set(loops->fn, sum,
             loops->config->format->multiply_add(loops->fn, a, b, loop_get(loops->fn, sum)));
}

static loop_value *filter_vector(const direct_loops *loops, loop_value *address, int vector)
{
    int count = loops->config->lanes * loops->config->run;
    return loop_load(loops->fn,
                     offset_by(loops->fn, address, loops->config->weight, (int64_t)vector * count),
                     loops->config->weight, count, NULL);
}

static loop_value *filters_at(const direct_loops *loops, loop_value *input)
{
    return loop_address(loops->fn, loops->filters, loops->config->weight,
                        loop_with_int(loops->fn, LOOP_MUL, input, loops->width));
}

/* Loads one input, or a word of `count` inputs. Nothing past them is read. */
static loop_value *load_inputs(const direct_loops *loops, loop_value *address, int count)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    if (count == config->run)
        return loop_load(fn, address, count > 1 ? DG_INT32 : config->source, 1, NULL);
    loop_value *word = loop_int(fn, DG_INT32, 0);
    for (int i = 0; i < count * (int)dg_dtype_size(config->source); i++) {
        loop_value *byte = loop_load(fn, offset_by(fn, address, DG_UINT8, i), DG_UINT8, 1, NULL);
        word = loop_binary(
            fn, LOOP_OR, word,
            loop_with_int(fn, LOOP_SHL, loop_convert(fn, byte, DG_INT32), INT64_C(8) * i));
    }
    return word;
}

/* Adds the products of `count` inputs from `input + offset`. */
static void multiply_step(const direct_loops *loops, loop_value *input, int offset, int count)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    loop_value *filters =
        offset_by(fn, filters_at(loops, input), config->weight, (int64_t)offset * loops->width);
    for (int r = 0; r < loops->height; r++) {
        loop_value *address = loop_address(fn, loops->rows[r], config->source, input);
        loop_value *a = load_inputs(loops, offset_by(fn, address, config->source, offset), count);
        for (int v = 0; v < config->vectors; v++)
            accumulate(loops, loops->sums[r][v], a, filter_vector(loops, filters, v));
    }
}

/* Takes `count` steps at a time while that many are left. Returns where it stopped. */
static loop_value *multiply_steps(const direct_loops *loops, loop_value *begin, loop_value *inputs,
                                  int count)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    int stride = count * config->run;
    loop_value *end = loop_with_int(fn, LOOP_AND, inputs, -stride);
    loop_value *input = loop_for(fn, LOOP_SERIAL, begin, end, stride);
    if (count > 1)
        loop_prefetch(fn,
                      loop_address(fn, filters_at(loops, input), DG_UINT8, loops->prefetch_offset));
    for (int i = 0; i < count; i++)
        multiply_step(loops, input, i * config->run, config->run);
    loop_end(fn);
    return end;
}

static void multiply_dense(const direct_loops *loops)
{
    loop_function *fn = loops->fn;
    loop_value *inputs = loop_binary(fn, LOOP_SUB, loops->arguments[DIRECT_END_INPUT],
                                     loops->arguments[DIRECT_FIRST_INPUT]);
    loop_value *done = loop_index(fn, 0);
    if (loops->config->few_inputs) {
        for (int i = 0; i < loops->config->few_inputs; i++)
            multiply_step(loops, done, i, 1);
        return;
    }
    if (tile_is_unrolled(loops->height, loops->config->rows, loops->config->sum))
        done = multiply_steps(loops, done, inputs, TILE_UNROLL);
    done = multiply_steps(loops, done, inputs, 1);
    if (loops->config->leftover)
        multiply_step(loops, done, 0, loops->config->leftover);
}

/* Which lanes hold channels that exist, if a lane has `unit` of them. NULL if all always do. */
static loop_value *channel_mask(const direct_loops *loops, int unit)
{
    loop_function *fn = loops->fn;
    if (!loops->config->is_masked)
        return NULL;
    loop_value *first =
        loop_binary(fn, LOOP_ADD, loops->arguments[DIRECT_FIRST_INPUT], loops->first_output);
    loop_value *remaining = loop_binary(fn, LOOP_SUB, loops->arguments[DIRECT_END_INPUT], first);
    return loop_binary(
        fn, LOOP_LT,
        loop_with_int(fn, LOOP_MUL, loop_lane(fn, DG_INT32, loops->config->lanes), unit),
        loop_convert(fn, remaining, DG_INT32));
}

static void multiply_depthwise(const direct_loops *loops)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    loop_value *mask = channel_mask(loops, 1);
    for (int r = 0; r < loops->height; r++)
        for (int v = 0; v < config->vectors; v++) {
            loop_value *address =
                offset_by(fn, loops->rows[r], config->source, (int64_t)v * config->lanes);
            loop_value *inputs = loop_load(fn, address, config->source, config->lanes, mask);
            loop_value *sum = loops->sums[r][v];
            if (config->format)
                accumulate(loops, sum, inputs, filter_vector(loops, loops->filters, v));
            else
                loop_set(fn, sum, primitive_binary(fn, config->combine, loop_get(fn, sum), inputs));
        }
}

/* Sets the rows' inputs and the filters to those of the tap. */
static void find_tap(direct_loops *loops, loop_value *tap)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    loop_value *entries =
        loop_address(fn, loops->arguments[DIRECT_TABLE], DG_INT64,
                     loop_fma(fn, tap, loops->arguments[DIRECT_TABLE_STRIDE], loops->first_row));
    loop_value *first = loops->arguments[DIRECT_FIRST_INPUT];
    if (config->is_depthwise)
        first = loop_binary(fn, LOOP_ADD, first, loops->first_output);
    for (int r = 0; r < loops->height; r++)
        loops->rows[r] = loop_address(
            fn, loop_load(fn, offset_by(fn, entries, DG_INT64, r), LOOP_POINTER, 1, NULL),
            config->source, first);
    loops->filters =
        loop_address(fn, loops->panel, config->weight,
                     loop_binary(fn, LOOP_MUL, tap,
                                 loop_with_int(fn, LOOP_MUL, loops->tap_depth, loops->width)));
}

/* One of the tile's vectors, with the `run` taps of a channel in each lane. */
static loop_value *zip_taps(const direct_loops *loops, loop_value *const *taps, int vector)
{
    loop_function *fn = loops->fn;
    int halves = loops->config->vectors > 1 ? 2 : 1;
    if (loops->config->run == 2)
        return loop_zip(fn, taps[0], taps[1], vector, halves);
    int parts = loops->config->vectors / halves;
    loop_value *low = loop_zip(fn, taps[0], taps[1], vector / halves, parts);
    loop_value *high = loop_zip(fn, taps[2], taps[3], vector / halves, parts);
    return loop_zip(fn, loop_bitcast(fn, low, DG_INT16), loop_bitcast(fn, high, DG_INT16),
                    vector % halves, halves);
}

static loop_value *load_channels(const direct_loops *loops, int row)
{
    const microkernel_config *config = loops->config;
    if (config->vectors < config->run)
        return loop_load(loops->fn, loops->rows[row], config->source, loops->width,
                         channel_mask(loops, 1));
    return loop_bitcast(loops->fn,
                        loop_load(loops->fn, loops->rows[row], DG_INT32, config->lanes,
                                  channel_mask(loops, config->run)),
                        config->source);
}

/* Adds `count` taps of a depthwise filter in one dot product. Zeros fill the run. */
static void multiply_zipped(direct_loops *loops, loop_value *first, int count)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    for (int r = 0; r < loops->height; r++) {
        loop_value *zeros = loop_splat(fn, loop_int(fn, config->source, 0), loops->width);
        loop_value *taps[] = {zeros, zeros, zeros, zeros};
        for (int i = 0; i < count; i++) {
            find_tap(loops, loop_with_int(fn, LOOP_ADD, first, i));
            taps[i] = load_channels(loops, r);
        }
        find_tap(loops, first);
        for (int v = 0; v < config->vectors; v++) {
            /* LLVM would merge the shuffles into the product, and then miss pmaddwd. */
            loop_value *words =
                loop_unary(fn, LOOP_OPAQUE, loop_bitcast(fn, zip_taps(loops, taps, v), DG_INT32));
            accumulate(loops, loops->sums[r][v], words, filter_vector(loops, loops->filters, v));
        }
    }
}

static void multiply_taps(direct_loops *loops)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    int step = direct_is_zipped(config) ? config->run : 1;
    loop_value *end = loop_with_int(fn, LOOP_AND, loops->arguments[DIRECT_TAPS], -step);
    loop_value *tap = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                               step > 1 ? end : loops->arguments[DIRECT_TAPS], step);
    if (step > 1) {
        multiply_zipped(loops, tap, step);
    } else {
        find_tap(loops, tap);
        (config->is_depthwise ? multiply_depthwise : multiply_dense)(loops);
    }
    loop_end(fn);
    if (step > 1 && config->leftover)
        multiply_zipped(loops, end, config->leftover);
}

static void multiply_tile(void *context, int height)
{
    direct_loops *loops = context;
    loops->height = height;
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    loop_value *start =
        loop_splat(fn, primitive_identity(fn, config->combine, config->sum), config->lanes);
    loop_value *sums[TILE_MAX_ROWS * TILE_MAX_VECTORS];
    for (int i = 0; i < height * config->vectors; i++)
        loops->sums[i / config->vectors][i % config->vectors] = sums[i] = loop_variable(fn, start);
    multiply_taps(loops);
    epilogue_apply(fn, config, loops->first_output, sums, height * config->vectors);

    loop_value *stride = loops->arguments[DIRECT_SUMS_STRIDE];
    loop_value *row = loop_address(fn, loops->arguments[DIRECT_SUMS], config->sum,
                                   loop_fma(fn, loops->first_row, stride, loops->first_output));
    int piece = direct_is_zipped(config) && config->vectors > 1 ? ZIPPED_PIECE : config->lanes;
    for (int r = 0; r < loops->height; r++, row = loop_address(fn, row, config->sum, stride))
        for (int i = 0; i < loops->width / piece; i++) {
            loop_value *sum = loop_get(fn, loops->sums[r][i % config->vectors]);
            loop_store(fn, offset_by(fn, row, config->sum, (int64_t)i * piece),
                       piece < sum->lanes ? loop_part(fn, sum, i / config->vectors * piece, piece)
                                          : sum,
                       NULL);
        }
}

/* Each tile prefetches a different cache line of the next panel. */
static void multiply_panel(direct_loops *loops, loop_value *panel_bytes)
{
    loop_function *fn = loops->fn;
    const microkernel_config *config = loops->config;
    int64_t cache_lines = (int64_t)TILE_UNROLL * config->run * loops->width *
                          (int64_t)dg_dtype_size(config->weight) / CACHE_LINE_BYTES;
    row_tiles tiles = row_tiles_new(fn, loops->arguments[DIRECT_ROWS], config->rows);
    row_tiles_open(&tiles);
    loop_value *cache_line =
        loop_with_int(fn, LOOP_AND, tiles.index, cache_lines > 0 ? cache_lines - 1 : 0);
    loops->prefetch_offset =
        loop_fma(fn, cache_line, loop_index(fn, CACHE_LINE_BYTES), panel_bytes);
    loops->first_row = loop_unary(fn, LOOP_OPAQUE, tiles.first_row);
    row_tiles_close(&tiles, multiply_tile, loops);
}

loop_value *const *direct_declare_parameters(loop_function *fn)
{
    for (int i = 0; i < DIRECT_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i <= DIRECT_EPILOGUE ? LOOP_POINTER : DG_INT64);
    return fn->parameters.items;
}

void direct_microkernel(loop_function *fn, const microkernel_config *config)
{
    ENSURE(config->rows <= TILE_MAX_ROWS && config->vectors <= TILE_MAX_VECTORS);
    loop_value *const *arguments = direct_declare_parameters(fn);
    direct_loops loops = {fn, config, arguments, config->vectors * config->lanes,
                          .tap_depth = loop_index(fn, 1)};
    if (!config->is_depthwise)
        loops.tap_depth = loop_with_int(
            fn, LOOP_ADD,
            loop_binary(fn, LOOP_SUB, arguments[DIRECT_END_INPUT], arguments[DIRECT_FIRST_INPUT]),
            config->leftover ? config->run - config->leftover : 0);
    loop_value *taps = arguments[DIRECT_TAPS];
    if (direct_is_zipped(config) && config->leftover)
        taps = loop_with_int(fn, LOOP_ADD, taps, config->run - config->leftover);
    loop_value *panel_bytes =
        loop_with_int(fn, LOOP_MUL, loop_binary(fn, LOOP_MUL, taps, loops.tap_depth),
                      loops.width * (int64_t)dg_dtype_size(config->weight));

    loop_value *panel = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[DIRECT_PANELS], 1);
    loops.first_output = loop_with_int(fn, LOOP_MUL, panel, loops.width);
    loops.panel = loop_address(fn, arguments[DIRECT_FILTERS], DG_UINT8,
                               loop_binary(fn, LOOP_MUL, panel, panel_bytes));
    multiply_panel(&loops, panel_bytes);
    loop_end(fn);
}
