#include "guards/survey/tracing.h"

#include "base/clock.h"
#include "base/progress.h"

/* Each trace rebuilds a declared list of sizes, so a long list with a path for each size would take
 * quadratic time. After this many paths, a trace assumes only the range and step of such a list. It
 * may then record conditions that the list implies, which the survey and guard minimisation
 * remove. */
#define MAX_PATHS_WITH_LISTS 32

path *tracing_interpret(tracing *job, bool bare, const reused_capture *capture)
{
    double start = clock_seconds();
    trace_task task = job->task;
    task.capture = capture;
    task.is_bare = bare;
    task.skips_long_lists = job->complete_count > MAX_PATHS_WITH_LISTS;
    progress_note(PROGRESS_TRACING);
    path *traced = job->model.trace(&task, job->model.context);
    progress_note(PROGRESS_PROVING);
    job->complete_count += !bare && !traced->error;
    job->seconds += clock_seconds() - start;
    return traced;
}

path *tracing_run(bool bare, void *context)
{
    return tracing_interpret(context, bare, NULL);
}
