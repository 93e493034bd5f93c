/* What an op must pass before it runs, beyond its own `check`: the rules of inference mode, of
 * in-place changes and of devices. Each raises. */
#ifndef DIMGUARD_FRONTEND_DISPATCH_ADMISSION_H
#define DIMGUARD_FRONTEND_DISPATCH_ADMISSION_H

#include "frontend/dispatch/op.h"

void expect_unmixed(const op_call *call);

/* For a result that is a view of the operand. */
void expect_viewable(const op_call *call, const dg_tensor *operand);

void expect_writable(const op_call *call, dg_tensor *target);

/* Where the results will be. A scalar on the CPU goes with any device. */
int64_t common_device(const op_call *call);

#endif
