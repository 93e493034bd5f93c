/* The preconditions that dispatch checks for every op, besides the op's own `check`: the rules of
 * inference mode, of in-place changes and of devices. Each function raises. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_ADMISSION_H
#define DIMGUARD_FRONTEND_DISPATCH_ADMISSION_H

#include "frontend/dispatch/op.h"

/* Outside inference mode, refuses a mix of inference and normal operands. */
void expect_no_inference_mix(const op_call *call);

/* For a result that is a view of the operand. */
void expect_viewable(const op_call *call, const dg_tensor *operand);

void expect_writable(const op_call *call, dg_tensor *target);

/* The device of the results. A CPU scalar is compatible with any device. */
int64_t common_device(const op_call *call);

#endif
