#include "runtime/tasks.h"

#include <string.h>

#include "base/cancel.h"
#include "runtime/abi.h"
#include "runtime/pool.h"

typedef struct launch_job {
    rt_kernel_fn kernel;
    const int64_t *arguments;
    char *const *scratches; /* By thread. */
} launch_job;

static launch_job job_of(const int64_t *launch, char *const *scratches)
{
    launch_job job = {.arguments = launch + RT_LAUNCH_ARGUMENTS, .scratches = scratches};
    memcpy((void *)&job.kernel, &launch[RT_LAUNCH_CODE], sizeof job.kernel);
    return job;
}

static void run_task(void *context, int64_t task, int thread)
{
    const launch_job *job = context;
    job->kernel(job->arguments, task, job->scratches[thread]);
}

static void set_cancel_flag(void *header, bool is_cancelled)
{
    ((int64_t *)header)[RT_CHECKPOINT_WORD + 1] = is_cancelled;
}

static void checkpoint_of_caller(void *header)
{
    set_cancel_flag(header, cancel_is_due());
}

static void checkpoint_of_worker(void *header)
{
    set_cancel_flag(header, rt_pool_is_cancelled());
}

static void start_scratch(char *header, int thread, bool may_be_cancelled)
{
    memset(header, 0, RT_SCRATCH_HEADER_BYTES);
    void (*checkpoint)(void *) = thread == 0 ? checkpoint_of_caller : checkpoint_of_worker;
    if (may_be_cancelled)
        memcpy(header + RT_CHECKPOINT_WORD * sizeof(int64_t), (const void *)&checkpoint,
               sizeof checkpoint);
}

void rt_tasks_run_on_pool(const int64_t *launch, int threads, char *const *scratches,
                          bool may_be_cancelled)
{
    for (int i = 0; launch[RT_LAUNCH_SCRATCH_BYTES] > 0 && i < threads; i++)
        start_scratch(scratches[i], i, may_be_cancelled);
    launch_job job = job_of(launch, scratches);
    rt_parallel_for(threads, launch[RT_LAUNCH_TASKS], run_task, &job);
    if (may_be_cancelled)
        cancel_point(); /* A cancelled task may have returned early. */
}

bool rt_tasks_run_inline(const int64_t *launch, int thread, char *scratch, bool may_be_cancelled)
{
    if (launch[RT_LAUNCH_SCRATCH_BYTES] > 0)
        start_scratch(scratch, thread, may_be_cancelled);
    launch_job job = job_of(launch, NULL);
    for (int64_t task = 0; task < launch[RT_LAUNCH_TASKS]; task++) {
        job.kernel(job.arguments, task, scratch);
        if (may_be_cancelled && (thread == 0 ? cancel_is_due() : rt_pool_is_cancelled()))
            return false;
    }
    return true;
}
