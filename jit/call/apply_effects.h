/* Applies a compiled call's side effects to the caller's tensors. See jit/tracing/effects.h. */
#ifndef DIMGUARD_JIT_CALL_APPLY_EFFECTS_H
#define DIMGUARD_JIT_CALL_APPLY_EFFECTS_H

#include "jit/tracing/effects.h"
#include "runtime/call.h"

/* Whether autograd has nothing to record or refuse for the tensor, in any mode. It must have a
 * storage. */
static inline bool tensor_always_bypasses_autograd(const dg_tensor *tensor)
{
    return !tensor->storage->is_inference && !tensor->history.base &&
           !tensor->history.requires_grad;
}

/* Whether autograd has nothing to record or refuse for any input, in the current modes. An input
 * may be NULL or poison. */
bool inputs_bypass_autograd(dg_tensor *const *inputs, int count);

/* Whether the modes and the tensors' autograd states are those that the route was traced for. */
bool effects_fit_call(const rt_route *route, dg_tensor *const *inputs, int count);

/* Before the program runs: raises if an effect is not allowed on its tensor. Returns the autograd
 * node that records the call, or NULL. */
grad_node *effects_before_run(const rt_route *route, dg_tensor *const *inputs);

/* After the program runs: updates version counters and autograd histories, and creates the output
 * tensors unless `outputs` is NULL. */
void effects_after_run(const rt_invocation *invocation, const rt_route *route,
                       dg_tensor *const *inputs, grad_node *node, dg_tensor **outputs);

#endif
