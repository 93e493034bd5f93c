/* Gradients through a compiled call. A second compiled function runs the model again on what the
 * call was given, and differentiates it, so the call itself saves only its inputs. */
#ifndef DIMGUARD_JIT_COMPILE_BACKWARD_PASS_H
#define DIMGUARD_JIT_COMPILE_BACKWARD_PASS_H

#include "jit/function/function.h"

/* For a variant whose effects are recorded. Its arena holds the reference, and the nodes that use
 * the result hold others. Nothing is traced until a gradient is asked for. */
rt_buffer *backward_pass_new(const dg_function *forward, const variant *subject,
                             const trace *ended);

/* The node of a call that is about to run, with an edge for each outside tensor. Its results are
 * the outputs, and then the inputs' tensors as the call leaves them. The caller gives it
 * a callback that uses the last two functions below. */
grad_node *backward_pass_record(rt_buffer *keeper, dg_tensor *const *outside);

/* Once it has run, and its own writes have moved the versions. */
void backward_pass_note_versions(grad_node *node);

/* The call that differentiates such a node. Its arrays are in the scratch arena. */
typedef struct backward_call {
    dg_function *function;
    dg_tensor **arguments;
    dg_tensor **gradients;
} backward_call;

backward_call backward_pass_begin(const grad_node *node, const grad_step *step);

/* Once that call has given the gradients. */
void backward_pass_end(const grad_node *node, const grad_step *step, dg_tensor *const *gradients);

#endif
