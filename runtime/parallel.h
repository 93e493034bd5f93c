/* Runs the compiler's own work on the thread pool. */
#ifndef DIMGUARD_RUNTIME_PARALLEL_H
#define DIMGUARD_RUNTIME_PARALLEL_H

#include "runtime/pool.h"

/* As rt_parallel_for, but each task has a scratch arena and may raise. After all have finished,
 * this raises the error of the lowest-numbered task that failed. */
void parallel_run(int threads, int tasks, rt_task_fn run, void *context);

/* As rt_pool_start. The tasks must not raise. */
bool parallel_start(int threads, rt_task_fn run, void *context);

/* Makes this thread run such work serially from now on, to leave the thread pool to calls. */
void parallel_run_serially_on_this_thread(void);

#endif
