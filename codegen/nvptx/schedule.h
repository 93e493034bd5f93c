/* GPU schedules. A task is a thread block. */
#ifndef DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H
#define DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H

#include "codegen/schedule/nest.h"
#include "codegen/schedule/threads.h"
#include "runtime/abi.h"

extern const schedule_rule gpu_rules[];

/* As schedule_apply, with the parameters that runtime/abi.h gives a GPU's kernel. */
lowered_kernel *gpu_apply(const schedule *sched);

/* The rest is private to codegen/nvptx/. */

/* If the kernel is in a loop over single batch rows, how many of them share a launch. Otherwise
 * 0. */
sym gpu_loop_rows(const schedule *sched);

/* How many adjacent columns a thread can take as a vector. Unless `has_tail`, the columns must be a
 * multiple of that. */
int gpu_column_lanes(const kernel_ir *kernel, const kernel_stage *stage, bool has_tail);

/* Into how many parts to split each task to keep the GPU busy: at least 1, and at most `max` and
 * `static_max`. If tasks are split, all their parts together number at most MAX_PARTIAL_TASKS. */
#define MAX_PARTIAL_TASKS 224
sym gpu_parts(const schedule *sched, sym tasks, sym max, int static_max);

/* The RT_GPU_PARTIAL_BYTES that one launch leaves for the next. */
loop_value *gpu_partials(loop_function *fn);

/* Each team of that many threads takes one row and one vector of columns. */
void gpu_add_items(schedule *sched, int team, int lanes);

/* For reductions and scans along rows, or down columns: these add the launches for when the fibers
 * are few and long. They return the schedule for all other sizes, or NULL if there are none. */
schedule *gpu_spread_long_rows(schedule *first);
schedule *gpu_spread_long_columns(schedule *first);

/* As gpu_parts, for those two. Their launches are bound by memory, and so need more blocks. */
#define FIBER_PART_FACTOR 4
#define MAX_FIBER_TASKS (FIBER_PART_FACTOR * MAX_PARTIAL_TASKS)
sym gpu_fiber_parts(const schedule *sched, sym tasks, sym max);

/* gpu_begin_total starts the nest's total, for that many terms. gpu_partial_total is the address of
 * total `number` in the partial results, and gpu_join_total adds that total to the nest's. */
void gpu_begin_total(loop_nest *nest, sym terms, int lanes);
loop_value *gpu_partial_total(loop_nest *nest, loop_value *number);
void gpu_join_total(loop_nest *nest, loop_value *number);

void gpu_add_sort(schedule *first);

extern const step_routine gpu_warp_scan;

/* Emits inline scalar code for a function that CPU kernels call in the C library. */
loop_value *gpu_library(loop_function *fn, const char *name, loop_value *a, loop_value *b);

#endif
