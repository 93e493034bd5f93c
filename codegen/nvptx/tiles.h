/* The tile of a product that one thread block computes. */
#ifndef DIMGUARD_CODEGEN_NVPTX_TILES_H
#define DIMGUARD_CODEGEN_NVPTX_TILES_H

#include "codegen/nvptx/schedule.h"

typedef struct gpu_tile {
    int rows;
    int columns;
    int threads;
    int warps_across;   /* How many warps share the columns. */
    int pipeline_depth; /* How many pairs of panels are in shared memory. */
} gpu_tile;

/* Each takes a gpu_tile as its step's `config`. gpu_whole_product does all of a matmul's stages.
 * gpu_partial_product and gpu_joined_product do them in two launches (split-K): a task of the
 * second adds up `amount` adjacent tasks of the first. */
extern const step_routine gpu_whole_product;
extern const step_routine gpu_partial_product;
extern const step_routine gpu_joined_product;
extern const step_routine gpu_buffered_product;

/* The rule for a product with its epilogue. */
bool gpu_choose_tiles(schedule *sched);

#endif
