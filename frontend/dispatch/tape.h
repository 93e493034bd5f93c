/* Records op calls in the autograd graph. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_TAPE_H
#define DIMGUARD_FRONTEND_DISPATCH_TAPE_H

#include "frontend/dispatch/op.h"
#include "frontend/tensor/history.h"

/* The context of a GRAD_OP node. */
typedef struct taped_call {
    const grad_node *node;
    op_call call; /* Its tensors are those of `operands`. */
    saved_tensor *operands;
    saved_tensor *results;
} taped_call;

/* The call's node, or NULL if it is not to be recorded. It is made before the op runs, since making
 * it may raise. */
grad_node *tape_begin(const op_call *call);

/* Sets the history of the results, and of the tensors that the op wrote to. */
void tape_finish(const op_call *call, grad_node *node, dg_tensors results);

#endif
