/* Compares an op's fake results with its real ones. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_CROSS_CHECK_H
#define DIMGUARD_FRONTEND_DISPATCH_CROSS_CHECK_H

#include "frontend/dispatch/op.h"

typedef dg_tensors (*op_applier)(const op_def *op, op_arg *args, int count);

/* Applies the op in fake mode and then to the real tensors, and returns the real results. Raises
 * DG_ERROR_CROSS_CHECK if the fake results did not predict them. */
dg_tensors op_cross_check(const op_def *op, op_arg *args, int count, op_applier apply);

#endif
