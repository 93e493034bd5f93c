/* A program's kernels on a GPU. Launches wait in a queue until the host needs their results, so
 * that a queue which keeps coming back can be replayed as one CUDA graph. */
#ifndef DIMGUARD_RUNTIME_CUDA_LAUNCH_H
#define DIMGUARD_RUNTIME_CUDA_LAUNCH_H

#include "runtime/program.h"

/* It touches no driver until its first run, and lives until the arena is cleared. Programs of one
 * `family` share their resources. */
typedef struct cuda_program cuda_program;
cuda_program *cuda_program_new(arena *owner, const rt_plan *plan, const void *family);

/* One call, in the scratch arena. The first loads the resources. */
typedef struct cuda_run cuda_run;
cuda_run *cuda_run_begin(cuda_program *program, const rt_call *call);

const void *cuda_run_resource(const cuda_run *run, int resource);

/* Queues an RT_LAUNCH, given its operands. */
void cuda_run_launch(cuda_run *run, const int64_t *operands, int count);

/* Has the driver compile an RT_LAUNCH's kernel now, so that the launch can be timed. */
void cuda_run_load(const int64_t *operands);

/* Queues a copy between tensors on the call's GPU that do not overlap. */
void cuda_run_copy(cuda_run *run, const rt_tensor *to, const rt_tensor *from);

/* An RT_CHECK_INDEX. */
typedef struct cuda_check {
    int step;
    int64_t operands[4];
} cuda_check;

/* Queues it. If it fails, the launches after it do nothing. Returns false, and leaves it to the
 * host, if the program's kernels are too old to stop. */
bool cuda_run_check(cuda_run *run, cuda_check check);

/* Runs the queue and waits for it. At no other time is the GPU at work, even after a failure.
 * Returns the first check that failed, whose indices are still in place, or NULL. */
const cuda_check *cuda_run_finish(cuda_run *run);

/* The same copy outside a call. It has finished when this returns. */
void cuda_copy(const rt_tensor *to, const rt_tensor *from);

#endif
