/* CPU schedules. */
#ifndef DIMGUARD_CODEGEN_CPU_SCHEDULE_H
#define DIMGUARD_CODEGEN_CPU_SCHEDULE_H

#include "codegen/cpu/target.h"
#include "codegen/lower/tile.h"

lowered_kernel *cpu_schedule(const cpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel);

/* For the files of this folder. */

tiling matmul_tiling(const cpu_target *target, const fused_node *product);

/* Computes the tile of the product, as a local value. */
void matmul_emit(schedule *plan, const fused_node *product);

/* A scan, a sort or a scatter. Returns the number of tasks. */
sym lines_emit(schedule *plan, const fused_stage *stage);

#endif
