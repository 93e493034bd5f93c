/* The fields of an rt_program, for the files that make and run one. */
#ifndef DIMGUARD_RUNTIME_PROGRAM_PARTS_H
#define DIMGUARD_RUNTIME_PROGRAM_PARTS_H

#include "runtime/cuda/launch.h"
#include "runtime/program.h"

typedef struct launch_timer {
    _Atomic int64_t calls;
    _Atomic int64_t nanoseconds;
} launch_timer;

static inline void launch_timer_add(launch_timer *timer, double seconds)
{
    atomic_fetch_add(&timer->nanoseconds, (int64_t)(seconds * 1e9));
    atomic_fetch_add(&timer->calls, 1);
}

struct rt_program {
    arena *owner;
    const rt_host_program *host;
    const void *const *resources;
    const rt_bodies *bodies;
    rt_buffer *buffer_pool;
    launch_timer *timers;
    const char *missing_feature; /* A required feature that this CPU lacks, or NULL. */
    cuda_program *gpu;           /* NULL if its kernels run on the CPU. */
    const dg_op **ops;           /* By op call. */
    _Atomic int64_t skipped_positions;
};

#endif
