/* The thread pool. Workers start on demand, spin briefly between jobs and then sleep, and start
 * again after a fork. */
#ifndef DIMGUARD_RUNTIME_POOL_H
#define DIMGUARD_RUNTIME_POOL_H

#include <stdbool.h>
#include <stdint.h>

#define RT_MAX_THREADS 256

/* `thread` counts from 0, which is the caller. A task must not raise. */
typedef void (*rt_task_fn)(void *context, int64_t task, int thread);

/* From 1 to RT_MAX_THREADS. A request of 0 means the cores that the process may use. */
int rt_thread_count(int requested);

/* Discards the cached count of cores, as a fork does. Counting is too slow for every call. */
void rt_recount_cores(void);

/* Marks this thread as in a call, so that other threads' jobs leave it a core. Pairs may nest. */
void rt_pool_enter_call(void);
void rt_pool_leave_call(void);

/* Runs every task, on at most `threads` threads. Each thread works through a contiguous share and
 * then steals from the others. If the pool is busy, the caller runs all tasks itself. On
 * cancellation, this raises after the running tasks have finished. */
void rt_parallel_for(int threads, int64_t tasks, rt_task_fn run, void *context);

/* Starts one task per thread in the background, or returns false if the pool is busy. After true,
 * call rt_pool_join, which runs the tasks that no worker took and waits for the others. */
bool rt_pool_start(int threads, rt_task_fn run, void *context);
void rt_pool_join(void);

/* For a long task on a worker: whether the job is cancelled, so that it need not be finished. */
bool rt_pool_is_cancelled(void);

#endif
