/* GPU schedules. A task is a block of threads. */
#ifndef DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H
#define DIMGUARD_CODEGEN_NVPTX_SCHEDULE_H

#include "codegen/schedule/nest.h"
#include "codegen/schedule/threads.h"
#include "runtime/abi.h"

extern const schedule_rule gpu_rules[];

/* As schedule_apply, with the parameters that runtime/abi.h gives a GPU's kernel. */
lowered_kernel *gpu_apply(const schedule *plan);

/* For the files of this folder. */

/* How many neighbouring columns a thread can take as a vector. Unless it `has_tail`, they must fill
 * whole vectors. */
int gpu_column_lanes(const kernel_ir *kernel, const kernel_stage *stage, bool has_tail);

/* Into how many parts each of so few tasks is split, for the GPU to be busy: from 1 to both bounds.
 * If there is more than one, the parts of all tasks number at most MOST_PARTIAL_TASKS. */
#define MOST_PARTIAL_TASKS 224
sym gpu_parts(const schedule *plan, sym tasks, sym most, int ever_most);

/* The RT_GPU_PARTIAL_BYTES that one launch leaves for the next. */
loop_value *gpu_partials(loop_function *fn);

/* For a kernel of rows, or a scan along them: adds the launches for when they are few and long.
 * Returns the schedule for all other sizes, or NULL if there are none. */
schedule *gpu_spread_long_rows(schedule *first);

extern const step_routine gpu_warp_scan;
extern const step_routine gpu_block_sort;

/* Spells out, for scalars, what the CPU calls the C library for. */
loop_value *gpu_library(loop_function *fn, const char *name, loop_value *a, loop_value *b);

#endif
