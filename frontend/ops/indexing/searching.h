/* Binary search in sorted rows. */
#ifndef DIMGUARD_FRONTEND_OPS_INDEXING_SEARCHING_H
#define DIMGUARD_FRONTEND_OPS_INDEXING_SEARCHING_H

#include "frontend/dispatch/op.h"

/* For each value, how many elements of its row of `sorted` are below it, or with `right` not above
 * it. If `sorted` is a vector, the values may have any sizes. */
dg_tensor *op_searchsorted(dg_tensor *sorted, dg_tensor *values, bool right);

#endif
