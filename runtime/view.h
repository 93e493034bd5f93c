/* Where a view of a call's tensor lies. Its strides may follow from sizes, so a program lists them
 * in an int64 result, the geometry: for each view its offset, and then its strides. */
#ifndef DIMGUARD_RUNTIME_VIEW_H
#define DIMGUARD_RUNTIME_VIEW_H

#include "runtime/tensor.h"

/* In elements. */
typedef struct rt_view {
    int64_t offset;
    int64_t strides[DG_MAX_RANK];
} rt_view;

/* The view at that position of the geometry, which has the sizes of `like`. */
rt_view rt_view_read(const rt_tensor *geometry, int position, const rt_tensor *like);

/* Restates a view of a contiguous copy in the strides of the original. False if the original has no
 * such view, because steps along the view's axes carry from one of its own into the next. */
bool rt_view_restate(rt_view *view, const rt_tensor *like, const rt_tensor *original);

#endif
