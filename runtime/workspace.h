/* Memory that is reused from call to call, so that calls in a steady state allocate none. Pages
 * that calls no longer need go back to the system; see runtime/demand.h. */
#ifndef DIMGUARD_RUNTIME_WORKSPACE_H
#define DIMGUARD_RUNTIME_WORKSPACE_H

#include <stdint.h>

#include "runtime/buffer.h"

/* Numbered blocks, each as large as the calls so far have needed. One call uses it at a time. */
typedef struct rt_workspace rt_workspace;

/* A buffer pool: idle workspaces and released outputs, which programs and threads share without a
 * lock. It is an rt_buffer only for the reference count. */
rt_buffer *rt_buffer_pool_new(void);

/* A function's programs share one buffer pool, so it also holds the state of their random ops. */
struct rt_generator *rt_buffer_pool_generator(rt_buffer *buffer_pool);

/* Takes a workspace with at least that many blocks. Each one taken must be returned. */
rt_workspace *rt_buffer_pool_take_workspace(rt_buffer *buffer_pool, int block_count);
void rt_buffer_pool_put_workspace(rt_buffer *buffer_pool, rt_workspace *workspace);

/* The workspace for the body of a loop. It is owned by `workspace`. */
rt_workspace *rt_workspace_nested(rt_workspace *workspace, int block_count);

/* Aligned to MEMORY_ALIGNMENT. What the block held is lost if it must grow. */
void *rt_workspace_block(rt_workspace *workspace, int block, int64_t bytes);

/* As rt_buffer_new, for an output. A large buffer returns to the pool when it is released, since
 * mapping it again costs more than most kernels take to fill it. */
rt_buffer *rt_buffer_pool_acquire(rt_buffer *buffer_pool, size_t bytes);

#endif
