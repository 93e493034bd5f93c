/* GPU schedules. A task is a block of RT_GPU_THREADS threads. */
#ifndef DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H
#define DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H

#include "codegen/schedule/nest.h"
#include "codegen/schedule/threads.h"
#include "runtime/abi.h"

extern const schedule_rule gpu_rules[];

/* As schedule_apply, with the parameters that runtime/abi.h gives a GPU's kernel. */
lowered_kernel *gpu_apply(const schedule *plan);

/* For the files of this folder. */

/* Of the part of a product that a block computes at a time. It has this many rows, or half. */
#define PRODUCT_TILE 64

/* The step's `lanes` are the tile's rows. */
extern const step_routine gpu_thread_tiles;
extern const step_routine gpu_tensor_cores;

extern const step_routine gpu_warp_scan;
extern const step_routine gpu_block_sort;

/* Spells out, for scalars, what the CPU calls the C library for. */
loop_value *gpu_library(loop_function *fn, const char *name, loop_value *a, loop_value *b);

#endif
