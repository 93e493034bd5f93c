/* Work of the compiler's own on the pool's threads. */
#ifndef DIMGUARD_RUNTIME_PARALLEL_H
#define DIMGUARD_RUNTIME_PARALLEL_H

#include "runtime/pool.h"

/* As rt_parallel_for, but each task has a scratch arena and may raise. Once all have ended, this
 * raises the error of the first that did. */
void parallel_run(int threads, int tasks, rt_task_fn run, void *context);

/* As rt_pool_start. The tasks must not raise. */
bool parallel_start(int threads, rt_task_fn run, void *context);

/* From now on this thread does such work alone, so that calls keep the pool to themselves. */
void parallel_leave_workers_to_calls(void);

#endif
