/* Traces or interprets an op's decomposition, to make its results. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_EXECUTE_H
#define DIMGUARD_FRONTEND_DISPATCH_EXECUTE_H

#include "frontend/dispatch/op.h"

/* From fake operands, in the active trace. */
void op_trace(op_call *call, dg_tensor **results);

/* From real ones, on the interpreter. */
void op_interpret(op_call *call, dg_tensor **results);

#endif
