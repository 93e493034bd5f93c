/* What a custom op's kernel or rule is given, to make its results and to fail through. */
#ifndef DIMGUARD_RUNTIME_CUSTOM_CONTEXT_H
#define DIMGUARD_RUNTIME_CUSTOM_CONTEXT_H

#include "runtime/custom/registry.h"
#include "runtime/results.h"

struct dg_op_context {
    const dg_op *op;
    arena *arena;          /* Cleared when the kernel or rule has returned. */
    const dg_error *error; /* The first, which sticks. */
    void *frontend;
    void (*finish)(dg_op_context *call); /* The frontend's, or NULL. It may set `error`. */

    /* Zero for a rule. */
    const dg_kernel_arg *arguments;
    int argument_count;
    int64_t device;
    rt_buffer *shelf; /* Lends the results' memory; may be NULL. */
    rt_results *results;
};

/* For a public function's CATCH: has the latest error stick to the call. Returns its kind. */
dg_status rt_context_note_error(dg_op_context *call);

/* Ends the call, and raises its error or one for the status if there is either. `what` is such as
 * "kernel". */
void rt_context_end(dg_op_context *call, dg_status status, const char *what);

/* On the call's device, not zeroed, and the scratch arena's. */
rt_tensor rt_context_new_tensor(const dg_op_context *call, dg_dtype dtype, int rank,
                                const int64_t *sizes);

/* The same, kept as the kernel's next result. */
const rt_tensor *rt_context_allocate(const dg_op_context *call, dg_dtype dtype, int rank,
                                     const int64_t *sizes);

#endif
