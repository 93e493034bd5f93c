/* Groups equal slices of a tensor, as `unique` needs. */
#ifndef DIMGUARD_FRONTEND_OPS_INDEXING_GROUPING_H
#define DIMGUARD_FRONTEND_OPS_INDEXING_GROUPING_H

#include "frontend/dispatch/op.h"

/* The slices along an axis, in an order that puts each group in one run. */
typedef struct slice_runs {
    dg_tensor *order;  /* The index of each slice. */
    dg_tensor *is_new; /* Whether it starts a run. */
} slice_runs;

/* With `sorts`, the groups are in ascending order and the size of a slice is specialised. Without
 * it, only adjacent equal slices form a group. */
slice_runs find_runs(dg_tensor *x, int axis, bool sorts);

#endif
