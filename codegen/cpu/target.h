/* What schedules and the emitter know of a CPU. */
#ifndef DIMGUARD_CODEGEN_CPU_TARGET_H
#define DIMGUARD_CODEGEN_CPU_TARGET_H

#include "base/dtype.h"
#include "codegen/llvm/llvm.h"

typedef struct cpu_target {
    const char *name;
    llvm_target machine;
    int vector_bytes;
    int vector_registers;
    int64_t l1_bytes; /* Of data, for each core, like the next. */
    int64_t l2_bytes;
    int products_per_lane; /* The most that LOOP_DOT sums quickly: 1, 2 or 4. */
    bool converts_float16;
    bool is_native; /* It has this machine's instruction set, though perhaps more extensions. */
    bool runs_here;
} cpu_target;

/* Adds the targets' names, in the scratch arena. */
void cpu_target_list(string_vec *names);

/* `name` is one of those, or NULL for the host. */
cpu_target cpu_target_find(arena *owner, const char *name);

/* What a CPU must have to run its code, as runtime/cpu.h takes it. In the scratch arena. */
const char *cpu_target_needs(const cpu_target *target);

/* Every dtype is handled this many at a time, so that masks fit all values of a loop. */
static inline int cpu_lanes(const cpu_target *target)
{
    return target->vector_bytes / (int)sizeof(float);
}

/* A loop that takes this many vectors at a time overlaps their chains of dependent instructions. */
#define WIDE_VECTORS 4

#define CACHE_LINE_BYTES 64

#endif
