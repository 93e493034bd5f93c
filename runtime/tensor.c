#include "runtime/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/limits.h"
#include "base/text.h"

void rt_tensor_init(rt_tensor *tensor, dg_dtype dtype, int rank, const int64_t *sizes)
{
    if (dg_dtype_size(dtype) == 0)
        raise_error(DG_ERROR_ARGUMENT, "%d is not a dtype", (int)dtype);
    if (rank < 0 || (rank > 0 && !sizes))
        raise_error(DG_ERROR_ARGUMENT, "a tensor needs a rank of 0 or more, and that many sizes");
    if (rank > DG_MAX_RANK)
        raise_error(DG_ERROR_LIMIT, "the rank %d is above the limit of %d", rank, DG_MAX_RANK);
    tensor->data = tensor->buffer = NULL;
    tensor->dtype = dtype;
    tensor->device = 0;
    tensor->rank = rank;
    memset(tensor->sizes, 0, sizeof tensor->sizes);
    memset(tensor->strides, 0, sizeof tensor->strides);
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (sizes[axis] < 0)
            raise_error(DG_ERROR_SHAPE, "the size %" PRId64 " of axis %d is negative", sizes[axis],
                        axis);
        tensor->sizes[axis] = sizes[axis];
        tensor->strides[axis] = stride;
        stride = int_checked_mul(stride, int_max(sizes[axis], 1));
    }
    (void)int_checked_mul(stride, (int64_t)dg_dtype_size(dtype));
}

rt_tensor rt_tensor_describe(dg_dtype dtype, int rank, const int64_t *sizes)
{
    rt_tensor tensor;
    rt_tensor_init(&tensor, dtype, rank, sizes);
    return tensor;
}

void rt_tensor_init_over(rt_tensor *tensor, dg_dtype dtype, int rank, const int64_t *sizes,
                         const int64_t *strides, void *data)
{
    rt_tensor_init(tensor, dtype, rank, sizes);
    for (int axis = 0; strides && axis < rank; axis++) {
        if (strides[axis] < 0)
            raise_error(DG_ERROR_ARGUMENT, "the stride %" PRId64 " of axis %d is negative",
                        strides[axis], axis);
        tensor->strides[axis] = strides[axis];
    }
    if (rt_tensor_span(tensor) > 0 && !data)
        raise_error(DG_ERROR_ARGUMENT, "the data of a tensor with elements is NULL");
    tensor->data = data;
}

rt_tensor rt_tensor_allocate(dg_dtype dtype, int rank, const int64_t *sizes)
{
    rt_tensor tensor = rt_tensor_describe(dtype, rank, sizes);
    tensor.buffer = rt_buffer_new(rt_tensor_bytes(&tensor));
    tensor.data = tensor.buffer->data;
    return tensor;
}

int64_t rt_tensor_numel(const rt_tensor *tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count = int_checked_mul(count, tensor->sizes[axis]);
    return count;
}

size_t rt_tensor_bytes(const rt_tensor *tensor)
{
    int64_t element = (int64_t)dg_dtype_size((dg_dtype)tensor->dtype);
    int64_t bytes = int_checked_mul(rt_tensor_numel(tensor), element);
    limit_bytes("a tensor", bytes);
    return (size_t)bytes;
}

int64_t rt_tensor_span(const rt_tensor *tensor)
{
    if (rt_tensor_numel(tensor) == 0)
        return 0;
    int64_t span = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        span =
            int_checked_add(span, int_checked_mul(tensor->sizes[axis] - 1, tensor->strides[axis]));
    return span;
}

size_t rt_tensor_span_bytes(const rt_tensor *tensor)
{
    return (size_t)rt_tensor_span(tensor) * dg_dtype_size((dg_dtype)tensor->dtype);
}

static uintptr_t end_of(const rt_tensor *tensor)
{
    return (uintptr_t)tensor->data + rt_tensor_span_bytes(tensor);
}

bool rt_tensors_overlap(const rt_tensor *a, const rt_tensor *b)
{
    uintptr_t start = (uintptr_t)(a->data > b->data ? a->data : b->data);
    return a->device == b->device && start < end_of(a) && start < end_of(b);
}

bool rt_tensor_is_contiguous(const rt_tensor *tensor)
{
    int64_t stride = 1;
    for (int64_t axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->sizes[axis] != 1 && tensor->strides[axis] != stride)
            return rt_tensor_numel(tensor) == 0;
        stride = int_checked_mul(stride, tensor->sizes[axis]);
    }
    return true;
}

dg_buffer rt_tensor_as_contiguous_buffer(const rt_tensor *tensor)
{
    dg_buffer buffer = {(dg_dtype)tensor->dtype, (int)tensor->rank, .data = tensor->data};
    memcpy(buffer.sizes, tensor->sizes, sizeof buffer.sizes);
    return buffer;
}

bool rt_next_index(int rank, const int64_t *sizes, int64_t *index)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < sizes[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

void *rt_tensor_element(const rt_tensor *tensor, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        offset += index[axis] * tensor->strides[axis];
    return (char *)tensor->data + offset * (int64_t)dg_dtype_size((dg_dtype)tensor->dtype);
}

void rt_tensor_copy(const rt_tensor *to, const rt_tensor *from)
{
    if (rt_tensor_numel(from) == 0)
        return;
    /* The trailing axes that are contiguous in both move as one run. */
    int outer = (int)from->rank;
    int64_t run = 1;
    while (outer > 0 && (from->sizes[outer - 1] == 1 ||
                         (from->strides[outer - 1] == run && to->strides[outer - 1] == run)))
        run *= from->sizes[--outer];
    size_t bytes = (size_t)run * dg_dtype_size((dg_dtype)from->dtype);
    int64_t index[DG_MAX_RANK] = {0};
    do
        memcpy(rt_tensor_element(to, index), rt_tensor_element(from, index), bytes);
    while (rt_next_index(outer, from->sizes, index));
}

rt_tensor rt_tensor_slice(const rt_tensor *tensor, int axis, int64_t first, int64_t end)
{
    rt_tensor part = *tensor;
    int64_t index[DG_MAX_RANK] = {0};
    index[axis] = first;
    part.sizes[axis] = end - first;
    if (rt_tensor_numel(&part) > 0)
        part.data = rt_tensor_element(tensor, index);
    return part;
}

const char *rt_sizes_text(const int64_t *sizes, int rank)
{
    text out = {.owner = scratch()};
    for (int axis = 0; axis < rank; axis++) {
        text_separate(&out, ", ");
        text_format(&out, "%" PRId64, sizes[axis]);
    }
    return arena_format(scratch(), "[%s]", text_string(&out));
}
