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

/* A stage for which fused_reduces_columns holds. Returns the number of tasks, like the others. */
sym columns_emit(schedule *plan, const fused_stage *stage);

/* A scan, a sort or a scatter. */
sym lines_emit(schedule *plan, const fused_stage *stage);

/* Whether the stage is a map that transposes enough to be worth a schedule of its own. */
bool transposing_map_suits(schedule *plan, const fused_stage *stage);
sym transposing_map_emit(schedule *plan, const fused_stage *stage);

#endif
