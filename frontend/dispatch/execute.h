/* Traces or interprets an op's decomposition, to make its results. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_EXECUTE_H
#define DIMGUARD_FRONTEND_DISPATCH_EXECUTE_H

#include "frontend/dispatch/op.h"

/* Adds the op's primitives to the active trace. The operands and results are fake tensors. */
void op_trace(op_call *call, dg_tensor **results);

/* Runs the op's primitives in the reference interpreter. The operands and results are real. */
void op_interpret(op_call *call, dg_tensor **results);

#endif
