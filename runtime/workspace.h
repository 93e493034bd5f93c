/* Memory that calls borrow and leave for the next, so that a steady call allocates none. What they
 * stop needing goes back to the system as they go on; see runtime/demand.h. */
#ifndef DIMGUARD_RUNTIME_WORKSPACE_H
#define DIMGUARD_RUNTIME_WORKSPACE_H

#include <stdint.h>

#include "runtime/buffer.h"

/* Numbered blocks, each as large as the calls so far have needed. One call uses it at a time. */
typedef struct rt_workspace rt_workspace;

/* A shelf of idle workspaces, which programs and threads share without a lock. The buffer serves
 * only to count references to it. */
rt_buffer *rt_shelf_new(void);

/* A function's programs share one shelf, so it also holds the state of their random ops. */
struct rt_generator *rt_shelf_generator(rt_buffer *shelf);

/* A workspace with at least that many blocks. Each one taken must be put back. */
rt_workspace *rt_shelf_take(rt_buffer *shelf, int block_count);
void rt_shelf_put(rt_buffer *shelf, rt_workspace *workspace);

/* The one for the bodies of its loops over rows. It stays with this one. */
rt_workspace *rt_workspace_nested(rt_workspace *workspace, int block_count);

/* Aligned to MEMORY_ALIGNMENT. What the block held is lost if it must grow. */
void *rt_workspace_block(rt_workspace *workspace, int block, int64_t bytes);

/* As rt_buffer_new, for an output. Large memory comes back to the shelf when it is released, since
 * having the system map it again costs more than most kernels take to fill it. */
rt_buffer *rt_shelf_lend(rt_buffer *shelf, size_t bytes);

#endif
