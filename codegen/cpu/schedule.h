/* CPU schedules. */
#ifndef DIMGUARD_CODEGEN_CPU_SCHEDULE_H
#define DIMGUARD_CODEGEN_CPU_SCHEDULE_H

#include "codegen/cpu/target.h"
#include "codegen/lower/tile.h"

lowered_kernel *cpu_schedule(arena *owner, const cpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel);

/* For the files of this folder. */

/* A vector's lanes, or 1 for so few columns that most would be idle. */
int cpu_lanes_for(const cpu_target *target, sym columns);

tiling matmul_tiling(const cpu_target *target, const fused_node *product);

/* Computes the tile of the product, as a local value. */
void matmul_emit(schedule *plan, const fused_node *product);

/* A stage for which fused_reduces_columns holds. Returns the number of tasks, like the next. */
sym columns_emit(schedule *plan, const fused_stage *stage);

/* A scan, a sort or a scatter. */
sym lines_emit(schedule *plan, const fused_stage *stage);

#endif
