/* Runs a user's fake rule or gradient rule, and implements dg_op_context for rules and for kernels
 * that use tensors. */
#ifndef DIMGUARD_FRONTEND_CUSTOM_CONTEXT_H
#define DIMGUARD_FRONTEND_CUSTOM_CONTEXT_H

#include <dimguard/rules.h>

#include "frontend/custom/arguments.h"
#include "runtime/custom/invoke.h"

/* The `frontend` field of a dg_op_context. */
typedef struct tensor_context {
    struct scope *scope;
    const custom_args *args;   /* A rule's arguments; NULL for a kernel. */
    rt_callback_kind role;     /* RT_CPU_KERNEL for any kernel. */
    VEC(dg_tensor *) returned; /* The context's arena keeps them alive. */
    int first_unbacked;        /* The id of the first dg_op_unbacked_size symbol, or -1. */
    int unbacked_count;
} tensor_context;

/* Begins a rule's call and its scope, which last until the scratch arena is cleared. */
dg_op_context *rule_begin(const custom_args *args, rt_callback_kind role);

/* Raises if the rule or any op in it has failed. Otherwise ends the rule's scope, and returns its
 * results, which now belong to the enclosing scope. */
dg_tensors rule_end(dg_op_context *call, dg_status status);

/* Until the scratch arena is cleared, dg_op_return on this thread refuses a result that shares
 * memory with an argument or another result. */
void context_refuse_aliases(void);

#endif
