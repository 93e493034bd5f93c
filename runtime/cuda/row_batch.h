/* Runs a loop over single rows side by side. The host runs the body's program for each row, which
 * only notes its launches here. Each kernel is then launched once for all rows; see RT_ROWS. */
#ifndef DIMGUARD_RUNTIME_CUDA_ROW_BATCH_H
#define DIMGUARD_RUNTIME_CUDA_ROW_BATCH_H

#include "base/vec.h"
#include "runtime/cuda/launch.h"

/* One of the body's launches, in all rows so far. */
typedef struct cuda_row_launch {
    int64_t kernel;
    int64_t rows; /* Those that have tasks. Each has a record in the table. */
    int64_t max_tasks;
    int64_t max_scratch_bytes;
    VEC(int64_t) table;
} cuda_row_launch;

typedef struct cuda_row_batch {
    arena *owner;
    cuda_run *body;            /* It gives the body's resources, and queues nothing. */
    cuda_row_launch *launches; /* NULL while only the workspace is measured. */
    int64_t workspace;         /* The address from which the rows take their segments. */
    int64_t workspace_bytes;
} cuda_row_batch;

/* The address of a segment that no other row has. */
int64_t cuda_row_batch_segment(cuda_row_batch *batch, int64_t bytes);

/* Notes the current row's RT_LAUNCH with that number. */
void cuda_row_batch_add(cuda_row_batch *batch, int number, const int64_t *operands, int count);

void cuda_row_launch_queue(const cuda_row_launch *launch, cuda_run *run);

#endif
