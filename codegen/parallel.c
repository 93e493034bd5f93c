#include "codegen/parallel.h"

#include "base/error.h"
#include "codegen/codegen.h"

static _Thread_local bool works_alone;

void codegen_leave_workers_to_calls(void)
{
    works_alone = true;
}

typedef struct guarded_job {
    rt_task_fn run;
    void *context;
    const dg_error **errors; /* By task. */
} guarded_job;

static void run_guarded(void *context, int64_t task, int thread)
{
    const guarded_job *job = context;
    CATCH(frame) {
        job->errors[task] = error_clone(dg_last_error());
        return;
    }
    job->run(job->context, task, thread);
}

void parallel_run(int threads, int tasks, rt_task_fn run, void *context)
{
    guarded_job job = {run, context, ARENA_ARRAY(scratch(), const dg_error *, tasks)};
    rt_parallel_for(works_alone ? 1 : threads, tasks, run_guarded, &job);
    bool failed = false;
    for (int i = tasks - 1; i >= 0; i--) {
        if (job.errors[i]) {
            failed = true;
            (void)error_set(job.errors[i]);
            error_free(job.errors[i]);
        }
    }
    if (failed)
        raise_again();
}
