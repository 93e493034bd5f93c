/* A warp's part of a product, in registers. Each four neighbouring threads, a quad, share every
 * eighth row of it. Those are the thread's slots, and it has a quarter of the columns of each. */
#ifndef DIMGUARD_CODEGEN_NVPTX_WARP_TILE_H
#define DIMGUARD_CODEGEN_NVPTX_WARP_TILE_H

#include "codegen/nvptx/panel.h"

#define QUAD_THREADS 4
#define SLOT_ROWS (WARP_THREADS / QUAD_THREADS)
#define RUN_LENGTH 4
#define PIECE 16 /* A tile's sides are multiples of it. */
#define MOST_SLOTS 8
#define MOST_IN_SLOT 32

typedef struct warp_tile {
    loop_function *fn;
    bool on_tensor_cores;
    int slots;
    int in_slot;
    loop_value *first_row; /* Within the block's tile, like the next. */
    loop_value *first_column;
    loop_value *sums[MOST_SLOTS][MOST_IN_SLOT]; /* Variables. */
} warp_tile;

/* Of zeros. The block's warps lie so many across, and the rest below them. */
warp_tile tile_new(loop_function *fn, bool on_tensor_cores, dg_dtype dtype, int rows, int columns,
                   int warps_across);

/* Within the block's tile. */
coordinate tile_row(const warp_tile *tile, int slot);
coordinate tile_column(const warp_tile *tile, int element);

/* Adds the products over that much of the panels' depth. The right one's starts at an offset. */
void tile_multiply(const warp_tile *tile, const panel *left, const panel *right, int depth,
                   int right_offset);

/* The same on tensor cores over one PIECE of the depth, for one piece of rows whose left operand is
 * a thread's four words of an mma. */
void tile_multiply_words(const warp_tile *tile, loop_value *const *words, const panel *right,
                         int right_offset);

/* Trades four of a slot's elements within the quad for a vector of neighbouring columns. Those of
 * elements 4 * n on start at PIECE * n + tile_run_column. */
loop_value *tile_run(const warp_tile *tile, loop_value *const *elements);
loop_value *tile_run_column(const warp_tile *tile);

typedef void (*run_visitor)(void *context, loop_value *row, loop_value *column, loop_value *run);

/* Has code emitted for each run, in a loop over the slots. It uses up the sums. */
void tile_visit(const warp_tile *tile, run_visitor visit, void *context);

/* Runs the kernel's last stage on the sums of the product, and uses them up. */
void tile_finish(loop_nest *nest, const warp_tile *tile, const fused_node *product);

/* Where the thread keeps value number `value` of the `count` that each has in that record of the
 * partial results. */
loop_value *partial_address(loop_function *fn, dg_dtype dtype, loop_value *record, int count,
                            int value);

#endif
