#include "tools/io/array.h"

#include "base/dtype.h"

rt_tensor array_allocate(arena *owner, dg_dtype dtype, int rank, const int64_t *sizes)
{
    rt_tensor tensor = rt_tensor_allocate(dtype, rank, sizes);
    rt_buffer_defer(owner, tensor.buffer);
    return tensor;
}

rt_tensor array_convert(arena *owner, const rt_tensor *tensor, dg_dtype dtype)
{
    int rank = (int)tensor->rank;
    rt_tensor converted = array_allocate(owner, dtype, rank, tensor->sizes);
    int64_t index[DG_MAX_RANK] = {0};
    /* Bools are converted even to bool, so that every byte but 0 becomes 1. */
    if (dtype == tensor->dtype && dtype != DG_BOOL)
        rt_tensor_copy(&converted, tensor);
    else if (rt_tensor_numel(tensor) > 0)
        do
            element_convert(dtype, rt_tensor_element(&converted, index), (dg_dtype)tensor->dtype,
                            rt_tensor_element(tensor, index));
        while (rt_next_index(rank, tensor->sizes, index));
    return converted;
}
