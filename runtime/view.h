/* Locates views of a call's tensors. A view's strides may depend on sizes, so the program returns
 * them in an int64 result, the geometry: for each view its offset, and then its strides. */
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

/* Converts a view of a contiguous copy to the strides of the original. False if the original has no
 * such view, because some axis of the view crosses from one of the original's axes into the
 * next. */
bool rt_view_rebase(rt_view *view, const rt_tensor *like, const rt_tensor *original);

#endif
