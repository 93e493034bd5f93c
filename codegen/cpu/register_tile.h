/* What the microkernels of matmuls and of convolutions share: the sums that stay in registers, and
 * the loop that takes the rows a tile of them at a time. */
#ifndef DIMGUARD_CODEGEN_CPU_REGISTER_TILE_H
#define DIMGUARD_CODEGEN_CPU_REGISTER_TILE_H

#include "codegen/formats/formats.h"

/* Each row takes a general register for its address. */
#define TILE_MOST_ROWS 8
#define TILE_MOST_VECTORS 4
#define TILE_UNROLL 4

/* A loop that takes this many vectors at a time overlaps their chains of dependent instructions. */
#define WIDE_VECTORS 4

/* Of an operand that is read row by row, as it lies: the rows that a loop adds up at a time. */
#define DEPTH_AT_A_TIME 8

/* All that decides a microkernel's code. Its bytes identify it, so it must have no padding. */
typedef struct microkernel_form {
    void (*build)(loop_function *fn, const struct microkernel_form *form);
    const weight_format *format; /* NULL if it pools: the inputs themselves are combined. */
    dg_dtype source;
    dg_dtype weight;
    dg_dtype sum;
    ir_op combine;
    int rows; /* Of the sums that stay in registers. */
    int lanes;
    int vectors;
    int run;          /* The format's, or 1. */
    int is_depthwise; /* Each output reads one input, the one at its own place. */
    int leftover; /* The inputs after the last whole run; if depthwise, whether a vector is cut. */
    block_form blocks;
} microkernel_form;

/* The part of the product that stays in registers. The right operand is packed in panels of that
 * many columns, each holding its rows one after the other. */
typedef struct register_tile {
    int rows;
    int lanes;
    int columns;
} register_tile;

register_tile register_tile_of(const codegen_target *target, dg_dtype dtype);

/* Blocks of at most `most` units, all about the same size, so that none is a sliver. */
sym tiling_even_block(sym extent, sym unit, sym most);

/* Rows are shared evenly among the tiles, since a low tile waits on its own sums: 8 rows go as 4
 * and 4. */
typedef struct row_tiles {
    loop_function *fn;
    int most_rows;
    loop_value *count;
    loop_value *low_height;
    loop_value *high_count; /* The first so many have one more row. */

    /* Of the current tile. */
    loop_value *index;
    loop_value *first_row;
    loop_value *height;
} row_tiles;

/* `rows` is at least 1, and fits 32 bits. */
row_tiles row_tiles_new(loop_function *fn, loop_value *rows, int most_rows);

/* `amount` over the number of tiles, rounded up. */
loop_value *row_tiles_share(const row_tiles *tiles, int64_t amount);

/* The first opens the loop over the tiles. The second has `emit` write its body for each height,
 * and closes it. */
void row_tiles_open(row_tiles *tiles);
void row_tiles_close(const row_tiles *tiles, void (*emit)(void *context, int height),
                     void *context);

/* Unrolling matters when another thread shares the core's front end. It costs compile time, so only
 * the two heights that large products use get it. LLVM would reorder unrolled sums of integers, and
 * run out of registers. */
static inline bool tile_is_unrolled(int height, int most_rows, dg_dtype sums)
{
    return height >= most_rows - 1 && loop_is_float(sums);
}

#endif
