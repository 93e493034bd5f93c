#include "jit/call/aliases.h"

#include "frontend/tensor/storage.h"
#include "runtime/form.h"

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

/* Restates a view of a contiguous copy in the strides of the original. That works if steps along
 * the view's axes never carry from one of the original's into the next. */
static bool restate(const rt_tensor *original, const shape *sizes, tensor_layout *layout)
{

    int64_t last[DG_MAX_RANK];
    int64_t step[DG_MAX_RANK];
    layout->offset.value = locate(original, layout->offset.value, last);
    for (int axis = 0; axis < sizes->rank; axis++) {
        layout->strides[axis].value = locate(original, layout->strides[axis].value, step);
        for (int own = 0; own < original->rank; own++)
            last[own] += step[own] * (sizes->sizes[axis].value - 1);
    }
    bool fits = true;
    for (int own = 0; own < original->rank; own++)
        fits = fits && last[own] < original->sizes[own];
    return fits;
}

dg_tensor *alias_in(const dg_tensor *base, bool was_copied, const rt_tensor *like,
                    const rt_tensor *geometry, int position)
{
    shape sizes = {0};
    tensor_layout layout = {.offset = sym_const(rt_tensor_integer(geometry, position))};
    for (int axis = 0; axis < like->rank; axis++) {
        shape_append(&sizes, sym_const(like->sizes[axis]));
        layout.strides[axis] = sym_const(rt_tensor_integer(geometry, position + 1 + axis));
    }
    bool has_elements = rt_tensor_numel(like) > 0;
    if (has_elements && was_copied && !rt_tensor_is_contiguous(&base->plain) &&
        !restate(&base->plain, &sizes, &layout))
        return NULL;
    layout.offset = sym_add(layout.offset, base->layout.offset);
    if (layout.offset.value < 0 ||
        (has_elements && tensor_extent(&sizes, &layout).value > base->storage->length.value))
        return NULL;
    return tensor_new_view(base, &sizes, &layout, NULL);
}
