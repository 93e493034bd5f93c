#include "runtime/input_spec.h"

#include <string.h>

#include "base/dtype.h"
#include "base/text.h"
#include "runtime/cuda/memory.h"
#include "runtime/device.h"

bool leaf_key_same(const leaf_key *a, const leaf_key *b)
{
    return a->input == b->input && a->part == b->part &&
           (a->part < 0 || strcmp(a->part_name, b->part_name) == 0);
}

int64_t rt_tensor_integer(const rt_tensor *tensor, int64_t position)
{
    dg_dtype dtype = (dg_dtype)tensor->dtype;
    if (!tensor->data || dtype_is_float(dtype) || position >= rt_tensor_numel(tensor))
        return 0;
    int64_t index[DG_MAX_RANK] = {0};
    for (int64_t axis = tensor->rank - 1; axis >= 0; axis--) {
        index[axis] = position % tensor->sizes[axis];
        position /= tensor->sizes[axis];
    }
    void *element = rt_tensor_element(tensor, index);
    int64_t downloaded = 0;
    if (tensor->device == RT_CPU)
        return element_load_int(dtype, element);
    cuda_download(tensor->device, &downloaded, element, dg_dtype_size(dtype));
    return element_load_int(dtype, &downloaded);
}

int64_t dim_source_read(dim_source source, const rt_tensor *tensor)
{
    if (source.kind == FIELD_ELEMENT)
        return rt_tensor_integer(tensor, source.index);
    return (source.kind == FIELD_SIZE ? tensor->sizes : tensor->strides)[source.index];
}

bool is_contiguous_in_order(const rt_tensor *tensor, const int *order)
{
    rt_tensor ordered = *tensor;
    for (int index = 0; index < tensor->rank; index++) {
        ordered.sizes[index] = tensor->sizes[order[index]];
        ordered.strides[index] = tensor->strides[order[index]];
    }
    return rt_tensor_is_contiguous(&ordered);
}

const char *spec_layout_text(arena *owner, const input_spec *spec)
{
    if (spec->layout == LAYOUT_CONTIGUOUS || spec->layout == LAYOUT_STRIDED)
        return spec->layout == LAYOUT_STRIDED ? "strided" : "contiguous";
    if (spec->layout == LAYOUT_COPIED)
        return "any";
    text out = {.owner = owner};
    for (int index = 0; index < spec->rank; index++)
        text_format(&out, "%s%d", index ? "," : "order ", spec->order[index]);
    return text_string(&out);
}
