/* Runs a loop whose iterations each take one row of the model's batch as grouped launches. The host
 * runs the body's program for each row, which only records its launches here. Each kernel is then
 * launched once for all rows; see RT_GPU_ROW_TABLE. */
#ifndef DIMGUARD_RUNTIME_CUDA_ROW_RECORDER_H
#define DIMGUARD_RUNTIME_CUDA_ROW_RECORDER_H

#include "base/vec.h"
#include "runtime/cuda/launch.h"

/* One of the body's launches, in all rows so far. */
typedef struct cuda_grouped_launch {
    int64_t kernel;
    int64_t rows; /* How many launch at least one block. Each has a record in the table. */
    int64_t max_tasks;
    int64_t max_scratch_bytes;
    VEC(int64_t) table;
} cuda_grouped_launch;

typedef struct cuda_row_recorder {
    arena *owner;
    cuda_run *body_run;            /* Only for looking up the body's kernels and weights. */
    cuda_grouped_launch *launches; /* NULL while only the workspace is measured. */
    int64_t workspace;             /* The address from which the rows take their segments. */
    int64_t workspace_used;        /* A bump allocator's offset. */
} cuda_row_recorder;

/* The address of a segment that no other row has. */
int64_t cuda_row_recorder_allocate(cuda_row_recorder *recorder, int64_t bytes);

/* Records the current row's operands for one of the body's launches. */
void cuda_row_recorder_add(cuda_row_recorder *recorder, int launch_index, const int64_t *operands,
                           int count);

/* Queues one launch of rows * max_tasks blocks. `rows` must not be 0. */
void cuda_grouped_launch_enqueue(const cuda_grouped_launch *launch, cuda_run *run);

#endif
