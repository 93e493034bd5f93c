/* What the scans share. */
#ifndef DIMGUARD_FRONTEND_OPS_REDUCTIONS_SCANNING_H
#define DIMGUARD_FRONTEND_OPS_REDUCTIONS_SCANNING_H

#include "frontend/dispatch/op.h"

/* Where each result of prims::cummax or prims::cummin comes from. `x` has the axis. */
dg_tensor *running_extreme_places(const op_def *scan, dg_tensor *x, int axis);

#endif
