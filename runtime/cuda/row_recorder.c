#include "runtime/cuda/row_recorder.h"

#include "base/integer.h"
#include "runtime/tasks.h"

int64_t cuda_row_recorder_allocate(cuda_row_recorder *recorder, int64_t bytes)
{
    int64_t start = recorder->workspace_used;
    recorder->workspace_used =
        int_checked_add(start, bytes + RT_GPU_ALIGNMENT - 1) & -RT_GPU_ALIGNMENT;
    return recorder->workspace + start;
}

void cuda_row_recorder_add(cuda_row_recorder *recorder, int launch_index, const int64_t *operands,
                           int count)
{
    int64_t tasks = operands[RT_LAUNCH_TASKS];
    if (tasks == 0 || !recorder->launches)
        return;
    cuda_grouped_launch *launch = &recorder->launches[launch_index];
    launch->kernel = operands[RT_LAUNCH_CODE];
    launch->rows++;
    launch->max_tasks = int_max(launch->max_tasks, tasks);
    launch->max_scratch_bytes =
        int_max(launch->max_scratch_bytes, operands[RT_LAUNCH_SCRATCH_BYTES]);
    VEC_PUSH(recorder->owner, &launch->table, tasks);
    for (int i = RT_LAUNCH_ARGUMENTS; i < count; i++)
        VEC_PUSH(recorder->owner, &launch->table, operands[i]);
}

void cuda_grouped_launch_enqueue(const cuda_grouped_launch *launch, cuda_run *run)
{
    int64_t operands[RT_LAUNCH_ARGUMENTS + RT_GPU_ROW_ARGUMENTS] = {
        launch->kernel, int_checked_mul(launch->rows, launch->max_tasks),
        launch->max_scratch_bytes};
    operands[RT_LAUNCH_ARGUMENTS + RT_GPU_ROW_TASKS] = launch->max_tasks;
    operands[RT_LAUNCH_ARGUMENTS + RT_GPU_ROW_WORDS] = launch->table.count / launch->rows;
    cuda_run_launch_rows(run, operands, launch->table.items, launch->table.count);
}
