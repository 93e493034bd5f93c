/* The microkernel that multiplies rows by packed panels of floats or integers. There is one
 * function for each configuration, which kernels call. */
#include "codegen/cpu/matmul/matmul.h"

/* Two multipliers with a latency of four cycles need this many independent sums. */
#define LONE_ROW_SUMS 8

typedef struct microkernel {
    loop_function *fn;
    const microkernel_config *config;
    dg_dtype dtype;
    int width; /* Of a panel. */
    loop_value *const *arguments;

    /* Of the current tile. */
    loop_value *left;
    loop_value *right;
    loop_value *product;
    loop_value *first_row;
    loop_value *first_column;
    loop_value *prefetched; /* The tile's share of the next panel, to prefetch. */
    loop_value *prefetch_step;
    loop_value *sums[TILE_MAX_ROWS][TILE_MAX_VECTORS];
} microkernel;

static loop_value *advance(const microkernel *micro, loop_value *pointer, loop_value *count,
                           loop_value *stride)
{
    return loop_address(micro->fn, pointer, micro->dtype,
                        loop_binary(micro->fn, LOOP_MUL, count, stride));
}

static loop_value *weights_at(const microkernel *micro, loop_value *start, loop_value *offset)
{
    return loop_address(micro->fn, start, micro->config->weight, offset);
}

static loop_value *product_at(const microkernel *micro, int row, int vector)
{
    loop_value *start = advance(micro, micro->product, loop_index(micro->fn, row),
                                micro->arguments[MICROKERNEL_PRODUCT_STRIDE]);
    return loop_address(micro->fn, start, micro->dtype,
                        loop_index(micro->fn, (int64_t)vector * micro->config->lanes));
}

/* Adds the products at depth `first + offset`. */
static void multiply_step(const microkernel *micro, int rows, loop_value *first, int offset)
{
    loop_function *fn = micro->fn;
    dg_dtype dtype = micro->dtype;
    const microkernel_config *config = micro->config;
    loop_value *right =
        weights_at(micro, micro->right, loop_with_int(fn, LOOP_MUL, first, micro->width));
    for (int r = 0; r < rows; r++) {
        loop_value *left = advance(micro, micro->left, loop_index(fn, r),
                                   micro->arguments[MICROKERNEL_LEFT_STRIDE]);
        left = loop_unary(fn, LOOP_OPAQUE, left);
        left =
            loop_address(fn, loop_address(fn, left, dtype, first), dtype, loop_index(fn, offset));
        loop_value *a = loop_load(fn, left, dtype, 1, NULL);
        for (int v = 0; v < config->vectors; v++) {
            loop_value *element =
                loop_index(fn, (int64_t)offset * micro->width + (int64_t)v * config->lanes);
            loop_value *b = loop_load(fn, weights_at(micro, right, element), config->weight,
                                      config->lanes, NULL);
            loop_set(fn, micro->sums[r][v],
                     config->format->multiply_add(fn, a, b, loop_get(fn, micro->sums[r][v])));
        }
    }
}

static void multiply_steps(const microkernel *micro, int rows, loop_value *begin, loop_value *end,
                           int unroll)
{
    loop_function *fn = micro->fn;
    loop_value *step = micro->prefetch_step;
    loop_value *next = loop_variable(
        fn, loop_address(fn, micro->prefetched, DG_UINT8, loop_binary(fn, LOOP_MUL, begin, step)));
    loop_value *k = loop_for(fn, LOOP_SERIAL, begin, end, unroll);
    loop_value *prefetched = loop_get(fn, next);
    for (int i = 0; i < unroll; i++) {
        if (i % 2 == 0)
            loop_prefetch(
                fn, loop_address(fn, prefetched, DG_UINT8, loop_with_int(fn, LOOP_MUL, step, i)));
        multiply_step(micro, rows, k, i);
    }
    loop_set(fn, next,
             loop_address(fn, prefetched, DG_UINT8, loop_with_int(fn, LOOP_MUL, step, unroll)));
    loop_end(fn);
}

/* The tile's first element in an array that is laid out as the result is. */
static loop_value *tile_start(const microkernel *micro, loop_value *array)
{
    return advance(micro, loop_address(micro->fn, array, micro->dtype, micro->first_column),
                   micro->first_row, micro->arguments[MICROKERNEL_RESULT_STRIDE]);
}

static void prefetch_tile(const microkernel *micro, loop_value *array, int rows)
{
    loop_function *fn = micro->fn;
    loop_value *stride = micro->arguments[MICROKERNEL_RESULT_STRIDE];
    loop_value *start = tile_start(micro, array);
    int step = CACHE_LINE_BYTES / (int)dg_dtype_size(micro->dtype);
    for (int r = 0; r < rows; r++, start = loop_address(fn, start, micro->dtype, stride))
        for (int column = 0; column < micro->width; column += step)
            loop_prefetch(fn, loop_address(fn, start, micro->dtype, loop_index(fn, column)));
}

/* The epilogue touches a few cache lines of each row, too few for the CPU's own prefetcher. Fetched
 * from here, they arrive while the multipliers are busy. */
static void prefetch_for_epilogue(const microkernel *micro, int rows)
{
    loop_function *fn = micro->fn;
    loop_value *result = micro->arguments[MICROKERNEL_RESULT];
    loop_value *residual = micro->arguments[MICROKERNEL_RESIDUAL];
    loop_if(fn, loop_with_int(fn, LOOP_NE, micro->arguments[MICROKERNEL_RESULT_STRIDE], 0));
    prefetch_tile(micro, result, rows);
    loop_if(fn, loop_binary(fn, LOOP_NE, loop_convert(fn, residual, DG_INT64),
                            loop_convert(fn, result, DG_INT64)));
    prefetch_tile(micro, residual, rows);
    loop_end(fn);
    loop_end(fn);
}

/* Adds the elements from `start` on to the sums, whose rows are `stride` apart there. */
static void add_to_sums(const microkernel *micro, int rows, loop_value *start, loop_value *stride)
{
    loop_function *fn = micro->fn;
    int lanes = micro->config->lanes;
    for (int r = 0; r < rows; r++, start = loop_address(fn, start, micro->dtype, stride)) {
        for (int v = 0; v < micro->config->vectors; v++) {
            loop_value *address =
                loop_address(fn, start, micro->dtype, loop_index(fn, (int64_t)v * lanes));
            loop_set(fn, micro->sums[r][v],
                     loop_binary(fn, LOOP_ADD, loop_get(fn, micro->sums[r][v]),
                                 loop_load(fn, address, micro->dtype, lanes, NULL)));
        }
    }
}

static void apply_epilogue(const microkernel *micro, int rows, loop_value *bias_stride,
                           loop_value *residual_stride)
{
    loop_function *fn = micro->fn;
    loop_value *const *arguments = micro->arguments;
    if (!loop_is_float(micro->dtype))
        return;
    loop_if(fn, loop_with_int(fn, LOOP_NE, arguments[MICROKERNEL_ADDS_BIAS], 0));
    add_to_sums(micro, rows,
                loop_address(fn, arguments[MICROKERNEL_BIAS], micro->dtype, micro->first_column),
                bias_stride);
    loop_end(fn);
    loop_if(fn, loop_with_int(fn, LOOP_NE, arguments[MICROKERNEL_ADDS_RESIDUAL], 0));
    add_to_sums(micro, rows, tile_start(micro, arguments[MICROKERNEL_RESIDUAL]), residual_stride);
    loop_end(fn);
}

static void multiply_tile(void *context, int rows)
{
    microkernel *micro = context;
    loop_function *fn = micro->fn;
    int lanes = micro->config->lanes;
    int vectors = micro->config->vectors;
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            micro->sums[r][v] =
                loop_variable(fn, loop_splat(fn, loop_int(fn, micro->dtype, 0), lanes));

    loop_if(fn, loop_with_int(fn, LOOP_NE, micro->arguments[MICROKERNEL_CONTINUES], 0));
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            loop_set(fn, micro->sums[r][v],
                     loop_load(fn, product_at(micro, r, v), micro->dtype, lanes, NULL));
    loop_end(fn);

    loop_value *depth = micro->arguments[MICROKERNEL_DEPTH];
    loop_value *done = loop_index(fn, 0);
    if (tile_is_unrolled(rows, micro->config->rows, micro->dtype)) {
        prefetch_for_epilogue(micro, rows);
        done = loop_with_int(fn, LOOP_AND, depth, -TILE_UNROLL);
        multiply_steps(micro, rows, loop_index(fn, 0), done, TILE_UNROLL);
    }
    multiply_steps(micro, rows, done, depth, 1);

    apply_epilogue(micro, rows, loop_index(fn, 0), micro->arguments[MICROKERNEL_RESULT_STRIDE]);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            loop_store(fn, product_at(micro, r, v), loop_get(fn, micro->sums[r][v]), NULL);
}

/* Each tile prefetches its share of the next panel, which keeps memory busy throughout. */
static void multiply_panel(microkernel *micro, loop_value *panel)
{
    loop_function *fn = micro->fn;
    loop_value *const *arguments = micro->arguments;
    row_tiles tiles = row_tiles_new(fn, arguments[MICROKERNEL_ROWS], micro->config->rows);
    int64_t row_bytes = micro->width * (int64_t)dg_dtype_size(micro->config->weight);
    micro->prefetch_step = loop_binary(fn, LOOP_MUL, arguments[MICROKERNEL_PREFETCHES],
                                       row_tiles_share(&tiles, row_bytes));
    loop_value *panel_size =
        loop_with_int(fn, LOOP_MUL, arguments[MICROKERNEL_PANEL_DEPTH], micro->width);
    micro->right = weights_at(micro, arguments[MICROKERNEL_RIGHT],
                              loop_binary(fn, LOOP_MUL, panel, panel_size));
    micro->first_column = loop_with_int(fn, LOOP_MUL, panel, micro->width);
    loop_value *product =
        loop_address(fn, arguments[MICROKERNEL_PRODUCT], micro->dtype, micro->first_column);

    row_tiles_open(&tiles);
    micro->first_row = tiles.first_row;
    micro->left = advance(micro, arguments[MICROKERNEL_LEFT], tiles.first_row,
                          arguments[MICROKERNEL_LEFT_STRIDE]);
    micro->product =
        advance(micro, product, tiles.first_row, arguments[MICROKERNEL_PRODUCT_STRIDE]);
    loop_value *share =
        loop_binary(fn, LOOP_MUL, micro->prefetch_step, arguments[MICROKERNEL_DEPTH]);
    micro->prefetched = loop_address(fn, weights_at(micro, micro->right, panel_size), DG_UINT8,
                                     loop_binary(fn, LOOP_MUL, tiles.index, share));
    row_tiles_close(&tiles, multiply_tile, micro);
}

/* One row has too few sums in a panel to keep the multipliers busy, so it takes several panels at
 * once. The first index of `sums` is then the panel, and not the row. The CPU's own prefetcher
 * follows these sequential reads, and prefetch instructions only slow it. */
static void multiply_row_by_panels(microkernel *micro, loop_value *first_panel, int panels)
{
    loop_function *fn = micro->fn;
    const microkernel_config *config = micro->config;
    loop_value *const *arguments = micro->arguments;
    loop_value *panel_size =
        loop_with_int(fn, LOOP_MUL, arguments[MICROKERNEL_PANEL_DEPTH], micro->width);
    for (int i = 0; i < panels * config->vectors; i++)
        micro->sums[i / config->vectors][i % config->vectors] =
            loop_variable(fn, loop_splat(fn, loop_int(fn, micro->dtype, 0), config->lanes));

    loop_value *k = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[MICROKERNEL_DEPTH], 1);
    loop_value *a = loop_load(fn, loop_address(fn, arguments[MICROKERNEL_LEFT], micro->dtype, k),
                              micro->dtype, 1, NULL);
    for (int p = 0; p < panels; p++) {
        loop_value *panel = weights_at(
            micro, arguments[MICROKERNEL_RIGHT],
            loop_binary(fn, LOOP_MUL, loop_with_int(fn, LOOP_ADD, first_panel, p), panel_size));
        loop_value *right = weights_at(micro, panel, loop_with_int(fn, LOOP_MUL, k, micro->width));
        for (int v = 0; v < config->vectors; v++) {
            loop_value *address =
                weights_at(micro, right, loop_index(fn, (int64_t)v * config->lanes));
            loop_value *b = loop_load(fn, address, config->weight, config->lanes, NULL);
            loop_set(fn, micro->sums[p][v],
                     config->format->multiply_add(fn, a, b, loop_get(fn, micro->sums[p][v])));
        }
    }
    loop_end(fn);

    micro->first_row = loop_index(fn, 0);
    micro->first_column = loop_with_int(fn, LOOP_MUL, first_panel, micro->width);
    micro->product =
        loop_address(fn, arguments[MICROKERNEL_PRODUCT], micro->dtype, micro->first_column);
    apply_epilogue(micro, panels, loop_index(fn, micro->width), loop_index(fn, micro->width));
    for (int i = 0; i < panels * config->vectors; i++)
        loop_store(fn, product_at(micro, 0, i),
                   loop_get(fn, micro->sums[i / config->vectors][i % config->vectors]), NULL);
}

/* Returns how many panels it has multiplied. */
static loop_value *multiply_lone_row(microkernel *micro)
{
    loop_function *fn = micro->fn;
    loop_value *const *arguments = micro->arguments;
    int panels = LONE_ROW_SUMS / micro->config->vectors;
    loop_value *applies =
        loop_binary(fn, LOOP_AND, loop_with_int(fn, LOOP_EQ, arguments[MICROKERNEL_ROWS], 1),
                    loop_with_int(fn, LOOP_EQ, arguments[MICROKERNEL_CONTINUES], 0));
    loop_value *end = loop_select(
        fn, applies, loop_with_int(fn, LOOP_AND, arguments[MICROKERNEL_PANELS], -panels),
        loop_index(fn, 0));
    multiply_row_by_panels(micro, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), end, panels),
                           panels);
    loop_end(fn);
    return end;
}

void matmul_microkernel(loop_function *fn, const microkernel_config *config)
{
    for (int i = 0; i < MICROKERNEL_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i <= MICROKERNEL_BIAS ? LOOP_POINTER : DG_INT64);
    microkernel micro = {fn, config, config->sum, config->vectors * config->lanes,
                         .arguments = fn->parameters.items};
    loop_value *done = multiply_lone_row(&micro);
    multiply_panel(&micro, loop_for(fn, LOOP_SERIAL, done, micro.arguments[MICROKERNEL_PANELS], 1));
    loop_end(fn);
}
