#include "runtime/view.h"

#include "runtime/input_spec.h"

rt_view rt_view_read(const rt_tensor *geometry, int position, const rt_tensor *like)
{
    rt_view view = {.offset = rt_tensor_integer(geometry, position)};
    for (int axis = 0; axis < like->rank; axis++)
        view.strides[axis] = rt_tensor_integer(geometry, position + 1 + axis);
    return view;
}

/* The index of a row-major position, and its distance from the tensor's first element. */
static int64_t locate(const rt_tensor *tensor, int64_t position, int64_t *index)
{
    int64_t distance = 0;
    for (int64_t axis = tensor->rank - 1; axis >= 0; axis--) {
        index[axis] = position % tensor->sizes[axis];
        position /= tensor->sizes[axis];
        distance += index[axis] * tensor->strides[axis];
    }
    return distance;
}

bool rt_view_rebase(rt_view *view, const rt_tensor *like, const rt_tensor *original)
{
    if (rt_tensor_numel(like) == 0 || rt_tensor_is_contiguous(original))
        return true;
    int64_t last[DG_MAX_RANK];
    int64_t step[DG_MAX_RANK];
    view->offset = locate(original, view->offset, last);
    for (int axis = 0; axis < like->rank; axis++) {
        view->strides[axis] = locate(original, view->strides[axis], step);
        for (int source_axis = 0; source_axis < original->rank; source_axis++)
            last[source_axis] += step[source_axis] * (like->sizes[axis] - 1);
    }
    bool fits = true;
    for (int source_axis = 0; source_axis < original->rank; source_axis++)
        fits = fits && last[source_axis] < original->sizes[source_axis];
    return fits;
}
