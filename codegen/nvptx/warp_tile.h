/* A warp's part of a product, in registers. Each group of four adjacent threads (a quad) shares
 * every eighth row. Those rows are a thread's slots, and it holds a quarter of the columns of
 * each. */
#ifndef DIMGUARD_CODEGEN_NVPTX_WARP_TILE_H
#define DIMGUARD_CODEGEN_NVPTX_WARP_TILE_H

#include "codegen/nvptx/panel.h"

#define QUAD_THREADS 4
#define SLOT_ROWS (WARP_THREADS / QUAD_THREADS)
#define RUN_LENGTH 4 /* The adjacent columns that a thread writes as one vector. */
#define MMA_SIDE 16  /* The rows of one mma. A tile's sides are multiples of it. */
#define MAX_SLOTS 8
#define MAX_SLOT_LENGTH 32

typedef struct warp_tile {
    loop_function *fn;
    bool on_tensor_cores;
    int slots;
    int slot_length;       /* The elements that a thread holds in each slot. */
    loop_value *first_row; /* This and `first_column` are within the block's tile. */
    loop_value *first_column;
    loop_value *sums[MAX_SLOTS][MAX_SLOT_LENGTH]; /* Variables. */
} warp_tile;

/* A tile of zeros. The block's warps form a grid that is `warps_across` wide. */
warp_tile tile_new(loop_function *fn, bool on_tensor_cores, dg_dtype dtype, int rows, int columns,
                   int warps_across);

/* These two coordinates are within the block's tile. */
coordinate tile_row(const warp_tile *tile, int slot);
coordinate tile_column(const warp_tile *tile, int element);

/* Accumulates the products over `depth` of the panels. The right panel starts at `right_offset`. */
void tile_multiply(const warp_tile *tile, const panel *left, const panel *right, int depth,
                   int right_offset);

/* As tile_multiply, on tensor cores over one mma's depth. The left operand is the thread's four mma
 * words for each MMA_SIDE rows. */
void tile_multiply_words(const warp_tile *tile, loop_value *const *words, const panel *right,
                         int right_offset);

/* Shuffles four of a slot's elements within the quad into a run: a vector of adjacent columns. The
 * run for elements 4 * n on starts at column MMA_SIDE * n + tile_run_column. */
loop_value *tile_run(const warp_tile *tile, loop_value *const *elements);
loop_value *tile_run_column(const warp_tile *tile);

typedef void (*run_visitor)(void *context, loop_value *row, loop_value *column, loop_value *run);

/* Emits `visit` for each run, in a loop over the slots. Destroys the sums. */
void tile_visit(const warp_tile *tile, run_visitor visit, void *context);

/* Runs the kernel's last stage on the product's sums. Destroys the sums. */
void tile_finish(loop_nest *nest, const warp_tile *tile, const fused_node *product);

/* The address of this thread's value number `value`, of `count` per thread, in one record of the
 * partial results. */
loop_value *partial_address(loop_function *fn, dg_dtype dtype, loop_value *record, int count,
                            int value);

#endif
