/* GPU schedules. A task is a block of RT_GPU_THREADS threads. */
#ifndef DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H
#define DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H

#include "codegen/lower/pass.h"
#include "codegen/nvptx/target.h"
#include "runtime/abi.h"

lowered_kernel *gpu_schedule(arena *owner, const gpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel);

/* For the files of this folder. */

#define WARP_THREADS 32
#define BLOCK_WARPS (RT_GPU_THREADS / WARP_THREADS)

/* Of the part of a product that a block computes at a time. It has this many rows, or half. */
#define PRODUCT_TILE 64

/* A thread's place in the team of that many threads which it belongs to, and that team's number. */
loop_value *team_member(loop_function *fn, int team);
loop_value *team_number(loop_function *fn, int team);

/* Opens the loop of a thread that takes every `step`th index from `first`. Nothing is read unless
 * it runs. Returns the index. */
loop_value *thread_loop(loop_function *fn, loop_value *first, loop_value *end, int step);
void thread_loop_end(loop_function *fn);

/* Gives each team of threads one of `count` items, and opens a block for those that got one, which
 * loop_end closes. Returns the item, and sets the number of tasks. */
sym team_take_item(lowering *lower, int team, sym count, sym *tasks);

/* The value that another thread of the warp has. All its threads must ask together. */
loop_value *warp_exchange(loop_function *fn, loop_value *value, loop_value *member);

/* Combines the values of a warp, or of the whole block. Its first thread gets the result. */
loop_value *team_reduce(loop_function *fn, int team, ir_op combine, loop_value *value);

/* Computes the tile of the product, as a local value that all threads can then read. */
void gpu_matmul_emit(schedule *plan, const gpu_target *target, const fused_node *product);

/* A scan, a sort or a scatter. Returns the number of tasks. */
sym gpu_lines_emit(lowering *lower, const fused_stage *stage);

/* Spells out, for scalars, what the CPU calls the C library for. */
loop_value *gpu_library(loop_function *fn, const char *name, loop_value *a, loop_value *b);

#endif
