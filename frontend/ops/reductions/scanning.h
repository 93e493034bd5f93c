/* What the scans share. */
#ifndef DIMGUARD_FRONTEND_OPS_REDUCTIONS_SCANNING_H
#define DIMGUARD_FRONTEND_OPS_REDUCTIONS_SCANNING_H

#include "frontend/dispatch/op.h"

/* The index that each result of prims::cummax or prims::cummin comes from. `x` must have the
 * axis. */
dg_tensor *running_extreme_indices(const op_def *scan, dg_tensor *x, int axis);

#endif
