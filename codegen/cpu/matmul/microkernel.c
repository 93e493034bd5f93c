/* The inner loops of every matmul. There is one function for each dtype, which kernels call. */
#include "codegen/cpu/matmul/parts.h"

typedef struct microkernel {
    loop_function *fn;
    dg_dtype dtype;
    register_tile tile;
    loop_value *const *given;

    /* Of the current tile. */
    loop_value *left;
    loop_value *right;
    loop_value *product;
    loop_value *ahead; /* Its share of the next panel, to prefetch. */
    loop_value *ahead_step;
    loop_value *sums[TILE_MOST_ROWS][TILE_MOST_VECTORS];
} microkernel;

static loop_value *advance(const microkernel *micro, loop_value *pointer, loop_value *count,
                           loop_value *stride)
{
    return loop_address(micro->fn, pointer, micro->dtype,
                        loop_binary(micro->fn, LOOP_MUL, count, stride));
}

static loop_value *vector_at(const microkernel *micro, loop_value *row, int vector)
{
    return loop_address(micro->fn, row, micro->dtype,
                        loop_index(micro->fn, vector * micro->tile.lanes));
}

static loop_value *product_at(const microkernel *micro, int row, int vector)
{
    return vector_at(micro,
                     advance(micro, micro->product, loop_index(micro->fn, row),
                             micro->given[MICROKERNEL_PRODUCT_STRIDE]),
                     vector);
}

/* Adds the products at depth `first + offset`. */
static void multiply_step(const microkernel *micro, int rows, loop_value *first, int offset)
{
    loop_function *fn = micro->fn;
    dg_dtype dtype = micro->dtype;
    int vectors = micro->tile.columns / micro->tile.lanes;
    loop_value *right = advance(micro, micro->right, first, loop_index(fn, micro->tile.columns));
    for (int r = 0; r < rows; r++) {
        loop_value *left =
            advance(micro, micro->left, loop_index(fn, r), micro->given[MICROKERNEL_LEFT_STRIDE]);
        left = loop_unary(fn, LOOP_OPAQUE, left);
        left =
            loop_address(fn, loop_address(fn, left, dtype, first), dtype, loop_index(fn, offset));
        loop_value *a = loop_load(fn, left, dtype, 1, NULL);
        for (int v = 0; v < vectors; v++) {
            loop_value *b = loop_load(fn, vector_at(micro, right, offset * vectors + v), dtype,
                                      micro->tile.lanes, NULL);
            loop_set(fn, micro->sums[r][v], loop_fma(fn, a, b, loop_get(fn, micro->sums[r][v])));
        }
    }
}

static void multiply_steps(const microkernel *micro, int rows, loop_value *begin, loop_value *end,
                           int unroll)
{
    loop_function *fn = micro->fn;
    loop_value *step = micro->ahead_step;
    loop_value *next = loop_variable(
        fn, loop_address(fn, micro->ahead, DG_UINT8, loop_binary(fn, LOOP_MUL, begin, step)));
    loop_value *k = loop_for(fn, LOOP_SERIAL, begin, end, unroll);
    loop_value *ahead = loop_get(fn, next);
    for (int i = 0; i < unroll; i++) {
        if (i % 2 == 0)
            loop_prefetch(fn,
                          loop_address(fn, ahead, DG_UINT8, loop_with_int(fn, LOOP_MUL, step, i)));
        multiply_step(micro, rows, k, i);
    }
    loop_set(fn, next,
             loop_address(fn, ahead, DG_UINT8, loop_with_int(fn, LOOP_MUL, step, unroll)));
    loop_end(fn);
}

static void multiply_tile(void *context, int rows)
{
    microkernel *micro = context;
    loop_function *fn = micro->fn;
    int lanes = micro->tile.lanes;
    int vectors = micro->tile.columns / lanes;
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            micro->sums[r][v] =
                loop_variable(fn, loop_splat(fn, loop_int(fn, micro->dtype, 0), lanes));

    loop_if(fn, loop_with_int(fn, LOOP_NE, micro->given[MICROKERNEL_CONTINUES], 0));
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            loop_set(fn, micro->sums[r][v],
                     loop_load(fn, product_at(micro, r, v), micro->dtype, lanes, NULL));
    loop_end(fn);

    loop_value *depth = micro->given[MICROKERNEL_DEPTH];
    loop_value *done = loop_index(fn, 0);
    if (tile_is_unrolled(rows, micro->tile.rows, micro->dtype)) {
        done = loop_with_int(fn, LOOP_AND, depth, -TILE_UNROLL);
        multiply_steps(micro, rows, loop_index(fn, 0), done, TILE_UNROLL);
    }
    multiply_steps(micro, rows, done, depth, 1);

    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            loop_store(fn, product_at(micro, r, v), loop_get(fn, micro->sums[r][v]), NULL);
}

/* Each tile prefetches its share of the next panel, which keeps memory busy throughout. */
static void multiply_panel(microkernel *micro, loop_value *panel)
{
    loop_function *fn = micro->fn;
    loop_value *const *given = micro->given;
    row_tiles tiles = row_tiles_new(fn, given[MICROKERNEL_ROWS], micro->tile.rows);
    int64_t row_bytes = micro->tile.columns * (int64_t)dg_dtype_size(micro->dtype);
    micro->ahead_step = loop_binary(fn, LOOP_MUL, given[MICROKERNEL_PREFETCHES],
                                    row_tiles_share(&tiles, row_bytes));
    loop_value *panel_size =
        loop_with_int(fn, LOOP_MUL, given[MICROKERNEL_DEPTH], micro->tile.columns);
    micro->right = advance(micro, given[MICROKERNEL_RIGHT], panel, panel_size);
    loop_value *product =
        advance(micro, given[MICROKERNEL_PRODUCT], panel, loop_index(fn, micro->tile.columns));

    row_tiles_open(&tiles);
    micro->left =
        advance(micro, given[MICROKERNEL_LEFT], tiles.first_row, given[MICROKERNEL_LEFT_STRIDE]);
    micro->product = advance(micro, product, tiles.first_row, given[MICROKERNEL_PRODUCT_STRIDE]);
    loop_value *share = loop_binary(fn, LOOP_MUL, micro->ahead_step, given[MICROKERNEL_DEPTH]);
    micro->ahead = loop_address(fn, loop_address(fn, micro->right, micro->dtype, panel_size),
                                DG_UINT8, loop_binary(fn, LOOP_MUL, tiles.index, share));
    row_tiles_close(&tiles, multiply_tile, micro);
}

loop_function *matmul_microkernel(arena *owner, const cpu_target *target, dg_dtype dtype)
{
    loop_function *fn = loop_function_new(owner, LOOP_VOID);
    for (int i = 0; i < MICROKERNEL_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i <= MICROKERNEL_PRODUCT ? LOOP_POINTER : DG_INT64);
    microkernel micro = {fn, dtype, register_tile_of(target, dtype), .given = fn->parameters.items};
    multiply_panel(
        &micro, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), micro.given[MICROKERNEL_PANELS], 1));
    loop_end(fn);
    return fn;
}
