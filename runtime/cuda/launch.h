/* Launches a program's kernels on a GPU. Launches wait in a queue until the host needs their
 * results, so that a recurring queue can be launched as one CUDA graph. */
#ifndef DIMGUARD_RUNTIME_CUDA_LAUNCH_H
#define DIMGUARD_RUNTIME_CUDA_LAUNCH_H

#include "runtime/program.h"

/* A program's GPU state. It calls the driver only from its first run on, and lives until the arena
 * is cleared. Programs with the same `family`, a key that identifies their function, share their
 * resources. */
typedef struct cuda_program cuda_program;
cuda_program *cuda_program_new(arena *owner, const rt_host_program *host, const void *family);

/* One call, in the scratch arena. A program's first call loads its resources. */
typedef struct cuda_run cuda_run;
cuda_run *cuda_run_begin(cuda_program *program, const rt_call *call);

const void *cuda_run_resource(const cuda_run *run, int resource);

/* Queues an RT_LAUNCH, given its operands. Its kernel is compiled now. */
void cuda_run_launch(cuda_run *run, const int64_t *operands, int count);

/* The same for a grouped launch (row_recorder.h). Its RT_GPU_ROW_TABLE argument will be the address
 * of a copy of `table`. */
void cuda_run_launch_rows(cuda_run *run, int64_t *operands, const int64_t *table, int words);

/* The address of a workspace for a loop of grouped launches. A later loop may reuse it. */
int64_t cuda_run_row_workspace(cuda_run *run, size_t bytes);

/* Queues a copy between tensors on the call's GPU that do not overlap. */
void cuda_run_copy(cuda_run *run, const rt_tensor *to, const rt_tensor *from);

/* An RT_CHECK_INDEX. */
typedef struct cuda_check {
    int step;
    int64_t operands[4];
} cuda_check;

/* Queues the check. If it fails, later launches do nothing. Returns false, leaving the check to the
 * host, if the program's kernels predate the failure flag. */
bool cuda_run_check(cuda_run *run, cuda_check check);

/* Runs the queue and waits for it. The GPU is idle at all other times, even after a failure.
 * Returns the first check that failed, whose indices are still in memory, or NULL. */
const cuda_check *cuda_run_finish(cuda_run *run);

/* As cuda_run_copy, outside a call. Synchronous. */
void cuda_copy(const rt_tensor *to, const rt_tensor *from);

#endif
