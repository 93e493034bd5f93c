/* CPU schedules. */
#ifndef DIMGUARD_CODEGEN_CPU_SCHEDULE_H
#define DIMGUARD_CODEGEN_CPU_SCHEDULE_H

#include "codegen/schedule/schedule.h"

extern const schedule_rule cpu_rules[];

/* For the files of this folder. */

/* Adds the steps that share out a lone product's rows and columns, and then its stage's. */
void matmul_schedule(schedule *plan);
void direct_schedule(schedule *plan);

/* The first is where a product's sums are kept. The second adds the rest of its stage's steps. */
void matmul_add_buffer(schedule *plan);
void matmul_add_steps(schedule *plan, sym depth_block);

extern const step_routine merge_sort;

#endif
