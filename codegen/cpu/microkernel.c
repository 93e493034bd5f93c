#include "codegen/cpu/microkernel.h"

#include "base/integer.h"

#define MOST_ROWS 8
#define MOST_VECTORS 4
#define UNROLL 4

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
    loop_value *sums[MOST_ROWS][MOST_VECTORS];
} microkernel;

register_tile microkernel_tile(const cpu_target *target, dg_dtype dtype)
{
    int lanes = target->vector_bytes / (int)int_max((int64_t)dg_dtype_size(dtype), sizeof(float));
    int vectors = target->vector_registers > 16 && target->vector_bytes == 16 ? MOST_VECTORS : 2;
    /* Beside the sums, registers hold a row of the panel, a left element and a temporary. */
    int rows = (target->vector_registers - vectors - 2) / vectors;
    return (register_tile){(int)int_min(rows, MOST_ROWS), lanes, lanes * vectors};
}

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

/* Unrolling matters when another thread shares the core's front end. It costs compile time, so only
 * the two heights that large products use get it. */
static void multiply_tile(microkernel *micro, int rows)
{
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
    if (rows >= micro->tile.rows - 1 && dtype_is_float(micro->dtype)) {
        done = loop_with_int(fn, LOOP_AND, depth, -UNROLL);
        multiply_steps(micro, rows, loop_index(fn, 0), done, UNROLL);
    }
    multiply_steps(micro, rows, done, depth, 1);

    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            loop_store(fn, product_at(micro, r, v), loop_get(fn, micro->sums[r][v]), NULL);
}

static loop_value *divide(loop_function *fn, loop_value *a, loop_value *b)
{
    return loop_convert(
        fn,
        loop_binary(fn, LOOP_DIV, loop_convert(fn, a, DG_UINT32), loop_convert(fn, b, DG_UINT32)),
        DG_INT64);
}

/* Rows are shared evenly among the tiles, since a low tile waits on its own sums: 8 rows go as 4
 * and 4. Each tile prefetches its share of the next panel, which keeps memory busy throughout. */
static void multiply_panel(microkernel *micro, loop_value *panel)
{
    loop_function *fn = micro->fn;
    loop_value *const *given = micro->given;
    loop_value *rows = given[MICROKERNEL_ROWS];
    loop_value *tiles = divide(fn, loop_with_int(fn, LOOP_ADD, rows, micro->tile.rows - 1),
                               loop_index(fn, micro->tile.rows));
    loop_value *low_height = divide(fn, rows, tiles);
    loop_value *high_tiles =
        loop_binary(fn, LOOP_SUB, rows, loop_binary(fn, LOOP_MUL, low_height, tiles));
    int64_t row_bytes = micro->tile.columns * (int64_t)dg_dtype_size(micro->dtype);
    micro->ahead_step =
        loop_binary(fn, LOOP_MUL, given[MICROKERNEL_PREFETCHES],
                    divide(fn, loop_with_int(fn, LOOP_ADD, tiles, row_bytes - 1), tiles));
    loop_value *panel_size =
        loop_with_int(fn, LOOP_MUL, given[MICROKERNEL_DEPTH], micro->tile.columns);
    micro->right = advance(micro, given[MICROKERNEL_RIGHT], panel, panel_size);
    loop_value *product =
        advance(micro, given[MICROKERNEL_PRODUCT], panel, loop_index(fn, micro->tile.columns));

    loop_value *tile = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), tiles, 1);
    loop_value *first = loop_fma(fn, tile, low_height, loop_min(fn, tile, high_tiles));
    loop_value *is_high = loop_binary(fn, LOOP_LT, tile, high_tiles);
    loop_value *height = loop_binary(fn, LOOP_ADD, low_height, loop_convert(fn, is_high, DG_INT64));
    micro->left = advance(micro, given[MICROKERNEL_LEFT], first, given[MICROKERNEL_LEFT_STRIDE]);
    micro->product = advance(micro, product, first, given[MICROKERNEL_PRODUCT_STRIDE]);
    loop_value *share = loop_binary(fn, LOOP_MUL, micro->ahead_step, given[MICROKERNEL_DEPTH]);
    micro->ahead = loop_address(fn, loop_address(fn, micro->right, micro->dtype, panel_size),
                                DG_UINT8, loop_binary(fn, LOOP_MUL, tile, share));
    for (int r = micro->tile.rows; r > 0; r--) {
        loop_if(fn, loop_with_int(fn, LOOP_EQ, height, r));
        multiply_tile(micro, r);
        loop_end(fn);
    }
    loop_end(fn);
}

loop_function *microkernel_build(arena *owner, const cpu_target *target, dg_dtype dtype)
{
    loop_function *fn = loop_function_new(owner, LOOP_VOID);
    for (int i = 0; i < MICROKERNEL_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i <= MICROKERNEL_PRODUCT ? LOOP_POINTER : DG_INT64);
    microkernel micro = {fn, dtype, microkernel_tile(target, dtype), .given = fn->parameters.items};
    multiply_panel(
        &micro, loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), micro.given[MICROKERNEL_PANELS], 1));
    loop_end(fn);
    return fn;
}
