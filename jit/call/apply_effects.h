/* A call's effects on the caller's tensors, as jit/tracing/effects.h describes them. */
#ifndef DIMGUARD_JIT_CALL_APPLY_EFFECTS_H
#define DIMGUARD_JIT_CALL_APPLY_EFFECTS_H

#include "jit/tracing/effects.h"
#include "runtime/call.h"

/* Whether a tensor with a storage is plain whatever the modes. */
static inline bool tensor_is_always_plain(const dg_tensor *tensor)
{
    return !tensor->storage->is_inference && !tensor->history.base &&
           !tensor->history.requires_grad;
}

/* Whether the inputs give autograd nothing to record or refuse. Any may be missing or poison. */
bool inputs_are_plain(dg_tensor *const *inputs, int count);

/* Whether the modes and the tensors' states are those that the route was traced for. */
bool effects_fit_call(const rt_route *route, dg_tensor *const *inputs, int count);

/* Before the program runs: raises if a tensor cannot take its effects, and gives the node that
 * records the call, or NULL. */
grad_node *effects_before_run(const rt_route *route, dg_tensor *const *inputs);

/* After it: moves versions and histories, and makes the outputs unless that is NULL. */
void effects_after_run(const rt_frame *frame, const rt_route *route, dg_tensor *const *inputs,
                       grad_node *node, dg_tensor **outputs);

#endif
