/* The process's worker threads. They spin briefly between jobs and then sleep, start on demand, and
 * start again after a fork. */
#ifndef DIMGUARD_RUNTIME_POOL_H
#define DIMGUARD_RUNTIME_POOL_H

#include <stdbool.h>
#include <stdint.h>

#define RT_MAX_THREADS 256

/* `thread` counts from 0, the caller. It must not raise. */
typedef void (*rt_task_fn)(void *context, int64_t task, int thread);

/* From 1 to RT_MAX_THREADS. A request of 0 means the cores that the process may use. */
int rt_thread_count(int requested);

/* Has the next such request count them again, which is too slow for every call. So does a fork. */
void rt_recount_cores(void);

/* While a thread is between these two, other threads' jobs leave it a core. They may nest. */
void rt_pool_enter_call(void);
void rt_pool_leave_call(void);

/* Runs every task, on at most `threads` threads. Each thread works through a contiguous share and
 * then helps the others. A caller that finds the workers taken runs its tasks itself. If its work
 * is cancelled, this raises once the tasks that have begun are over. */
void rt_parallel_for(int threads, int64_t tasks, rt_task_fn run, void *context);

/* Has the workers start a task each while the caller goes on, unless they are taken. If it returns
 * true, call the next, which runs the tasks that no worker took and waits for the others. */
bool rt_pool_start(int threads, rt_task_fn run, void *context);
void rt_pool_join(void);

/* For a long task on a worker: whether the job is cancelled, so that it need not be finished. */
bool rt_pool_is_cancelled(void);

#endif
