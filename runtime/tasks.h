/* Runs the tasks of a launch on the CPU. `launch` holds the operands of an RT_LAUNCH. */
#ifndef DIMGUARD_RUNTIME_TASKS_H
#define DIMGUARD_RUNTIME_TASKS_H

#include <stdbool.h>
#include <stdint.h>

/* Indices into those operands. */
enum {
    RT_LAUNCH_CODE,
    RT_LAUNCH_TASKS,
    RT_LAUNCH_SCRATCH_BYTES,
    RT_LAUNCH_ARGUMENTS
};

/* On the pool, with scratch memory for each of the threads. Raises if the call is cancelled. */
void rt_tasks_run_on_pool(const int64_t *launch, int threads, char *const *scratches,
                          bool may_be_cancelled);

/* From inside a task of the pool, on its thread alone. Returns false if the call is cancelled. */
bool rt_tasks_run_inline(const int64_t *launch, int thread, char *scratch, bool may_be_cancelled);

#endif
