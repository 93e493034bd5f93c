#include "frontend/ops/views/strided_gradients.h"

#include <string.h>

#include <dimguard/ops.h>

#include "frontend/tensor/storage.h"

/* Views a contiguous vector with the sizes, strides and offset of `like`. */
static dg_tensor *view_like(dg_tensor *flat, const dg_tensor *like)
{
    dg_shape sizes = sizes_of(like);
    dg_shape strides = sizes;
    memcpy(strides.sizes, like->layout.strides, sizeof strides.sizes);
    return dg_as_strided(flat, sizes, strides, like->layout.offset);
}

static dg_tensor *flat_copy(dg_tensor *x)
{
    return dg_reshape(x, DG_SHAPE(dg_numel(x)));
}

static dg_tensor *storage_offsets_of(const dg_tensor *tensor)
{
    return flat_copy(view_like(dg_arange(0, tensor->storage->length, 1), tensor));
}

/* The gradient of the whole storage, given that of one tensor in it. */
static dg_tensor *storage_gradient(dg_tensor *grad, const dg_tensor *tensor)
{
    dg_tensor *zeros = dg_zeros(DG_SHAPE(tensor->storage->length), dg_dtype_of(grad));
    return dg_scatter_add(zeros, 0, storage_offsets_of(tensor), flat_copy(grad));
}

dg_tensor *gradient_of_view(dg_tensor *grad, const dg_tensor *source, const dg_tensor *view)
{
    dg_tensor *total = view_like(storage_gradient(grad, view), source);
    if (tensor_fills_storage(source))
        return total;
    /* Elements of the source that alias one storage location share its gradient. */
    dg_tensor *ones = dg_ones(DG_SHAPE(dg_numel(source)), dg_dtype_of(grad));
    return dg_div(total, view_like(storage_gradient(ones, source), source));
}

dg_tensor *gradient_of_write(dg_tensor *grad, const dg_tensor *base, const dg_tensor *view,
                             dg_tensor **old_base_grad)
{
    dg_tensor *flat = storage_gradient(grad, base);
    dg_tensor *written_grad = view_like(flat, view);
    if (old_base_grad) {
        dg_tensor *zeros = dg_zeros(DG_SHAPE(dg_numel(view)), dg_dtype_of(flat));
        *old_base_grad = view_like(dg_scatter(flat, 0, storage_offsets_of(view), zeros), base);
    }
    return written_grad;
}
