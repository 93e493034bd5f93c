/* Writes the host program of runtime/abi.h. */
#ifndef DIMGUARD_CODEGEN_HOST_HOST_H
#define DIMGUARD_CODEGEN_HOST_HOST_H

#include "codegen/lower/lower.h"
#include "runtime/program.h"

/* Memory that a program refers to, and what keeps it alive. */
typedef struct resource {
    rt_buffer *buffer;
    const void *address;
    size_t bytes;      /* For data. */
    rt_buffer *object; /* For code: the object file that it was loaded from. */
} resource;

/* What the host does for one of fusion's kernels. */
typedef struct host_job {
    const fused_kernel *source;
    const lowered_kernel *kernel;                   /* NULL for an effect. */
    const struct host_graph *bodies[RT_MAX_BODIES]; /* Of a region. */
    struct host_job *next; /* A later launch for the same kernel, or NULL. */

    /* Set once it is compiled. */
    const char *name;
    const resource *code;
    const resource **resources; /* By argument, for weights and microkernels. */
} host_job;

/* Where a value lies in the workspace. */
typedef struct placement {
    int segment;
    sym offset;
    sym bytes;
} placement;

/* The workspace is split into segments. Each holds the values first written between two IR_BINDs,
 * so that its size is known when it is allocated. */
typedef struct memory_plan {
    placement *placements; /* By node id, for STORAGE_WORKSPACE. */
    placement *partials;   /* By job, for ARGUMENT_PARTIALS. */
    sym_vec segment_bytes;
    int *last_use; /* By node id: the last job that needs it, or any of its results. */
} memory_plan;

/* Assigns workspace offsets. Values whose live ranges do not overlap may share memory. */
memory_plan plan_memory(const fused_graph *fused, const host_job *jobs);

/* The fusion, jobs and memory plan of one graph. There is one job for each fused kernel. */
typedef struct host_graph {
    const fused_graph *fused;
    host_job *jobs;
    memory_plan memory;
} host_graph;

rt_program *host_write_program(const host_graph *work, rt_buffer *buffer_pool,
                               const char *cpu_needs, int gpu_architecture);

/* The effect that a job without a kernel performs. */
static inline const fused_node *host_effect(const host_job *job)
{
    return job->source->stages.items[0]->node;
}

#endif
