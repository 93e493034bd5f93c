/* What the scans share. */
#ifndef DIMGUARD_FRONTEND_OPS_REDUCTIONS_SCANNING_H
#define DIMGUARD_FRONTEND_OPS_REDUCTIONS_SCANNING_H

#include "frontend/dispatch/op.h"

/* The index of the element that each result of `scan` comes from. `scan` is prims::cummax or
 * prims::cummin, and `x` must not be a scalar. */
dg_tensor *running_extreme_indices(const op_def *scan, dg_tensor *x, int axis);

#endif
