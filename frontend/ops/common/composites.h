/* Helpers for code that is written in ops: composite ops, gradients and importers. In a file that
 * includes this, the ops' macros raise instead of returning poison, and are attributed to
 * current_where(). */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_COMPOSITES_H
#define DIMGUARD_FRONTEND_OPS_COMMON_COMPOSITES_H

#include "frontend/ops/common/broadcast.h"
#include "frontend/ops/common/checks.h"
#include "frontend/ops/common/dtypes.h"
#include "frontend/ops/common/shapes.h"
#include "frontend/ops/unexported.h"

#undef DG_HERE
#define DG_HERE op_internal_caller

static inline int rank_of(const dg_tensor *x)
{
    return x->shape.rank;
}

/* Whether an index is a mask: bool or, as PyTorch also allows, uint8. */
static inline bool is_mask(const dg_tensor *index)
{
    return index->dtype == DG_BOOL || index->dtype == DG_UINT8;
}

/* The number of axes that an index consumes: a mask's rank, and otherwise 1, also for NULL. */
static inline int axes_indexed_by(const dg_tensor *index)
{
    return index && is_mask(index) ? rank_of(index) : 1;
}

/* A negative axis counts from the end. */
sym size_of(const dg_tensor *x, int axis);

/* The sizes of the axes in [first, end), and their product. */
dg_shape sizes_between(const dg_tensor *x, int first, int end);
sym numel_between(const dg_tensor *x, int first, int end);

/* dg_to, without an op where the dtype is the same. */
dg_tensor *converted(dg_tensor *x, dg_dtype dtype);
/* `x` in its compute_dtype. */
dg_tensor *widened(dg_tensor *x);

/* A size as a scalar of the dtype. */
dg_tensor *size_tensor(sym size, dg_dtype dtype);

/* `x` unsqueezed to `rank` axes, so that its original axes start at `axis`. */
dg_tensor *aligned_to_axis(dg_tensor *x, int axis, int rank);

/* 0, 1, 2, ... as int64, along that axis of a tensor of that rank. */
dg_tensor *iota_along(sym count, int axis, int rank);

/* Moves element i to index i + shift along the axis, and fills the gap with the scalar. */
dg_tensor *shifted(dg_tensor *x, int axis, int shift, dg_tensor *fill);

dg_tensor *move_axis(dg_tensor *x, int from, int to);
dg_tensor *times(dg_tensor *x, double factor);
dg_tensor *plus(dg_tensor *x, double amount);

/* Requires that `x` broadcasts to the sizes of `like`, and returns `x`. */
dg_tensor *require_broadcastable(dg_tensor *x, const dg_tensor *like);

#endif
