/* The context through which a custom op's kernel or rule creates results and reports errors. */
#ifndef DIMGUARD_RUNTIME_CUSTOM_CONTEXT_H
#define DIMGUARD_RUNTIME_CUSTOM_CONTEXT_H

#include "runtime/custom/registry.h"
#include "runtime/results.h"

struct dg_op_context {
    const dg_op *op;
    arena *arena;                        /* Cleared when the kernel or rule has returned. */
    const dg_error *error;               /* The first error. Later ones are ignored. */
    void *frontend;                      /* The frontend's own state; opaque here. */
    void (*finish)(dg_op_context *call); /* The frontend's hook, or NULL. It may set `error`. */

    /* These are for a kernel, and are zero for a fake rule or a gradient. */
    const dg_kernel_arg *arguments;
    int argument_count;
    int64_t device;
    rt_buffer *buffer_pool; /* Provides the results' memory; may be NULL. */
    rt_results *results;
};

/* For a public function's CATCH: records the latest error in the context, unless it has one.
 * Returns the error's kind. */
dg_status rt_context_note_error(dg_op_context *call);

/* Ends the call. Raises the recorded error, or else one for a `status` that is not DG_OK. `what` is
 * such as "kernel". */
void rt_context_end(dg_op_context *call, dg_status status, const char *what);

/* A new tensor on the call's device, not zeroed. The scratch arena owns its buffer. */
rt_tensor rt_context_new_tensor(const dg_op_context *call, dg_dtype dtype, int rank,
                                const int64_t *sizes);

/* As rt_context_new_tensor, and adds it as the kernel's next result. */
const rt_tensor *rt_context_allocate(const dg_op_context *call, dg_dtype dtype, int rank,
                                     const int64_t *sizes);

#endif
