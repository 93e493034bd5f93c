#include "runtime/parallel.h"

#include "base/error.h"

static _Thread_local bool runs_serially;

void parallel_run_serially_on_this_thread(void)
{
    runs_serially = true;
}

typedef struct catching_job {
    rt_task_fn run;
    void *context;
    int tasks;
    const dg_error **errors; /* By task. */
} catching_job;

static void run_catching(void *context, int64_t task, int thread)
{
    const catching_job *job = context;
    CATCH(frame) {
        job->errors[task] = error_clone(dg_last_error());
        return;
    }
    job->run(job->context, task, thread);
}

static void free_errors(void *context)
{
    const catching_job *job = context;
    for (int i = 0; i < job->tasks; i++)
        error_free(job->errors[i]);
}

void parallel_run(int threads, int tasks, rt_task_fn run, void *context)
{
    catching_job *job = ARENA_NEW(scratch(), catching_job);
    *job = (catching_job){run, context, tasks, ARENA_ARRAY(scratch(), const dg_error *, tasks)};
    arena_defer(scratch(), free_errors, job);
    rt_parallel_for(runs_serially ? 1 : threads, tasks, run_catching, job);
    for (int i = 0; i < tasks; i++)
        if (job->errors[i])
            raise_described(job->errors[i]);
}

bool parallel_start(int threads, rt_task_fn run, void *context)
{
    return !runs_serially && rt_pool_start(threads, run, context);
}
