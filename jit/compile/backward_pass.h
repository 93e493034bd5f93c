/* Gradients through a compiled call, by recomputation. A second compiled function reruns the model
 * on the call's inputs and differentiates it, so the forward call saves only its inputs. */
#ifndef DIMGUARD_JIT_COMPILE_BACKWARD_PASS_H
#define DIMGUARD_JIT_COMPILE_BACKWARD_PASS_H

#include "jit/function/function.h"

/* For a variant whose calls autograd records. The variant's arena holds one reference, and each
 * autograd node that uses the result holds another. Nothing is traced until a gradient is
 * needed. */
rt_buffer *backward_pass_new(const dg_function *forward, const variant *subject,
                             const trace *finished);

/* The autograd node of a call that is about to run, with an edge for each external tensor. Its
 * results are the outputs, followed by the inputs as they are after the call. The caller gives it a
 * callback that uses backward_pass_begin and backward_pass_end. */
grad_node *backward_pass_record(rt_buffer *keep_alive, dg_tensor *const *external);

/* Records the inputs' versions. Call it after the forward call, once that call's writes have bumped
 * the version counters. */
void backward_pass_note_versions(grad_node *node);

/* The call that differentiates such a node. Its arrays are in the scratch arena. */
typedef struct backward_call {
    dg_function *function;
    dg_tensor **arguments;
    dg_tensor **gradients;
} backward_call;

backward_call backward_pass_begin(const grad_node *node, const grad_step *step);

/* Passes the gradients that the backward function computed to the node's edges. */
void backward_pass_end(const grad_node *node, const grad_step *step, dg_tensor *const *gradients);

#endif
