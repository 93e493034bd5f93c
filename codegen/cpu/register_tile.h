/* Shared by the matmul and convolution microkernels: the register tile of accumulators, and the
 * loop over tiles of rows. */
#ifndef DIMGUARD_CODEGEN_CPU_REGISTER_TILE_H
#define DIMGUARD_CODEGEN_CPU_REGISTER_TILE_H

#include "codegen/formats/formats.h"
#include "codegen/lower/lower.h"

/* Each row takes a general register for its address. */
#define TILE_MAX_ROWS 8
#define TILE_MAX_VECTORS 4
#define TILE_UNROLL 4

/* A loop that takes this many vectors at a time hides the latency of dependent instructions. */
#define WIDE_VECTORS 4

/* For an unpacked operand that is read row by row: how many rows a loop adds up at a time. */
#define DEPTH_AT_A_TIME 8

/* All parameters that decide a microkernel's code. Compared bytewise, so it must have no
 * padding. */
typedef struct microkernel_config {
    void (*build)(loop_function *fn, const struct microkernel_config *config);
    const weight_format *format; /* NULL for pooling, which combines the inputs themselves. */
    dg_dtype source;
    dg_dtype weight;
    dg_dtype sum;
    ir_op combine;
    int rows; /* `rows`, `lanes` and `vectors` give the size of the register tile. */
    int lanes;
    int vectors;
    int run;          /* The format's, or 1. */
    int is_depthwise; /* Each output channel reads only its own input channel. */
    int is_masked;    /* The last vector is partial. */
    int leftover;     /* How many inputs, or if depthwise taps, follow the last whole run. */
    int few_inputs;   /* The number of inputs, if they are too few for a loop; otherwise 0. */
    int slide_taps;   /* This and the stride are along a line, for the sliding microkernel. */
    int slide_stride;
    block_quantization blocks;
} microkernel_config;

/* The part of the product that stays in registers. The right operand is packed in panels of
 * `columns` columns, each stored row by row. */
typedef struct register_tile {
    int rows;
    int lanes;
    int columns;
} register_tile;

register_tile register_tile_of(const codegen_target *target, dg_dtype dtype);

/* Where the depth of a right operand is: its axes from `first` up to `end`, flattened. */
typedef struct depth_axes {
    int first;
    int end;
} depth_axes;

/* An int32 that holds the run of elements from that depth on; or for a run of 1, the element. The
 * last element fills a partial run, so the left operand must have zeros there. */
loop_value *tile_read_run(lowering *lower, const fused_node *node, position pos, depth_axes axes,
                          sym depth, int run);

/* A block size of at most `max` units that splits the extent evenly, so no block is a sliver. */
sym tiling_even_block(sym extent, sym unit, sym max);

/* Rows are shared evenly among the tiles, so 8 rows become 4 and 4, because a short tile stalls on
 * the latency of its own sums. */
typedef struct row_tiles {
    loop_function *fn;
    int max_rows;
    loop_value *count;
    loop_value *low_height;
    loop_value *high_count; /* This many leading tiles have one more row. */

    /* Of the current tile. */
    loop_value *index;
    loop_value *first_row;
    loop_value *height;
} row_tiles;

/* `rows` must be at least 1, and fit 32 bits. */
row_tiles row_tiles_new(loop_function *fn, loop_value *rows, int max_rows);

/* `amount` divided by the number of tiles, rounded up. */
loop_value *row_tiles_share(const row_tiles *tiles, int64_t amount);

/* row_tiles_open opens the loop over the tiles. row_tiles_close has `emit` write the loop's body
 * for each height, and closes it. */
void row_tiles_open(row_tiles *tiles);
void row_tiles_close(const row_tiles *tiles, void (*emit)(void *context, int height),
                     void *context);

/* Unrolling matters when another thread shares the core's front end. It costs compile time, so only
 * the two heights that large products use are unrolled. Integer sums are not, because LLVM would
 * reorder them and run out of registers. */
static inline bool tile_is_unrolled(int height, int max_rows, dg_dtype sums)
{
    return height >= max_rows - 1 && loop_is_float(sums);
}

#endif
