/* CPU schedules. */
#ifndef DIMGUARD_CODEGEN_CPU_SCHEDULE_H
#define DIMGUARD_CODEGEN_CPU_SCHEDULE_H

#include "codegen/schedule/schedule.h"

extern const schedule_rule cpu_rules[];

/* The rest is private to codegen/cpu/. */

/* Adds the steps of a pass: a stage that is a map, a reduction of rows, or both. */
void cpu_add_pass(schedule *sched, int number);

/* For an epilogue that its product's microkernel has applied already. */
void cpu_skip_pass(schedule *sched, int number);

/* How many vectors a pass takes at a time. */
int cpu_pass_vectors(const kernel_ir *kernel, const kernel_stage *stage);

/* Schedules a matmul that is alone in its kernel: parallel rows and columns, then its stages. */
void matmul_schedule(schedule *sched);

/* Schedules a whole kernel of convolutions or pools. */
void direct_schedule(schedule *sched);

/* matmul_add_buffer adds the buffer for a product's sums, and matmul_add_steps the rest of its
 * stage's steps. `depth_block` is how much of the depth is packed at a time, or 0 for all of it. */
void matmul_add_buffer(schedule *sched);
void matmul_add_steps(schedule *sched, sym depth_block);

/* A top-k selects candidates in vectors of this many keys, if there are at least k vectors. */
#define SORT_KEY_LANES 8

extern const step_routine merge_sort;

#endif
