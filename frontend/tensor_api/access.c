/* The public ways to look at a tensor, and to read its data. */
#include <dimguard/device.h>

#include "base/dtype.h"
#include "base/error.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/dependencies.h"
#include "frontend/trace/fake_mode.h"
#include "runtime/device.h"

dg_tensor *dg_freeze(dg_tensor *tensor)
{
    CATCH(frame)
        return tensor_poison();
    tensor_expect_valid(tensor);
    for (int i = 0; i < tensor->part_count; i++)
        dg_freeze(tensor->parts[i].tensor);
    if (tensor->storage && history_is_tracked(tensor))
        raise_error(DG_ERROR_FROZEN,
                    "a tensor that requires grad cannot be frozen; freeze a clone");
    if (tensor->storage && !tensor->value)
        tensor->storage->frozen = true;
    return tensor;
}

dg_status dg_tensor_status(const dg_tensor *tensor)
{
    CATCH(frame)
        return error_status();
    tensor_expect_valid(tensor);
    return DG_OK;
}

bool dg_is_fake(const dg_tensor *tensor)
{
    return tensor && (tensor->part_count ? dg_is_fake(tensor->parts[0].tensor) : !!tensor->value);
}

dg_dtype dg_dtype_of(const dg_tensor *tensor)
{
    return tensor ? tensor->dtype : DG_FLOAT32;
}

int dg_rank(const dg_tensor *tensor)
{
    return tensor ? tensor->shape.rank : 0;
}

dg_int dg_size_at(const char *where, const dg_tensor *tensor, int axis)
{
    CATCH(frame)
        return size_poison();
    frame.where = where;
    tensor_expect_valid(tensor);
    return tensor->shape.sizes[tensor_wrap_axis(axis, tensor->shape.rank)];
}

dg_int dg_stride_at(const char *where, const dg_tensor *tensor, int axis)
{
    CATCH(frame)
        return size_poison();
    frame.where = where;
    tensor_expect_single(tensor);
    trace_note_stride_read();
    return tensor->layout.strides[tensor_wrap_axis(axis, tensor->shape.rank)];
}

dg_int dg_storage_offset(const dg_tensor *tensor)
{
    CATCH(frame)
        return size_poison();
    tensor_expect_single(tensor);
    trace_note_storage_read(tensor);
    return tensor->layout.offset;
}

bool dg_shares_storage(dg_tensor *a, dg_tensor *b)
{
    CATCH(frame) {
        scope_note_error();
        return false;
    }
    tensor_expect_single(a);
    tensor_expect_single(b);
    if (!trace_graph())
        return a->storage == b->storage;
    const tensor_storage *first = trace_admit(a)->storage;
    const tensor_storage *second = trace_admit(b)->storage;
    if (trace_is_compiling() && first != second && first->is_external && second->is_external)
        raise_error(DG_ERROR_DATA_DEPENDENT, "whether two inputs share a storage differs from call "
                                             "to call; ask outside the compiled function");
    trace_note_stride_read();
    return first == second;
}

dg_int dg_numel(const dg_tensor *tensor)
{
    CATCH(frame)
        return size_poison();
    tensor_expect_valid(tensor);
    fake_mode_join(tensor);
    return shape_numel(&tensor->shape);
}

static sym item_of(dg_tensor *tensor)
{
    if (!trace_graph())
        return sym_const(element_load_int(tensor->dtype, tensor->plain.data));
    /* In fake mode, only a number keeps its value. Any other item is unbacked. */
    bool may_be_expression = trace_is_compiling() || tensor->is_number;
    return may_be_expression ? trace_item(trace_value(tensor))
                             : trace_unbacked_item(trace_value(tensor));
}

dg_int dg_item_at(const char *where, dg_tensor *tensor)
{
    CATCH(frame)
        return size_poison();
    frame.where = where;
    tensor = trace_admit(tensor);
    tensor_expect_on_cpu(tensor);
    if (dtype_is_float(tensor->dtype))
        raise_error(DG_ERROR_DTYPE, "dg_item takes an integer or bool tensor, not %s",
                    dg_dtype_name(tensor->dtype));
    SYM_REQUIRE(sym_eq(shape_numel(&tensor->shape), sym_const(1)),
                "the tensor of dg_item must have one element, and has the sizes %s",
                shape_text(&tensor->shape));
    sym value = item_of(tensor);
    if (tensor->dtype == DG_UINT64)
        SYM_REQUIRE(sym_ge(value, sym_const(0)), "the uint64 of dg_item must be below 2^63");
    return value;
}

int dg_gpu_of(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return -1;
    }
    if (dg_is_fake(tensor) && trace_is_compiling())
        raise_error(DG_ERROR_DATA_DEPENDENT, "the device of an input differs from call to call; "
                                             "ask outside the compiled function");
    return tensor && tensor->storage ? (int)(tensor->storage->device - RT_FIRST_GPU) : -1;
}

dg_status dg_read(const dg_tensor *tensor, void *out, size_t bytes)
{
    CATCH(frame)
        return scope_note_error();
    const rt_tensor *from = tensor_expect_data(tensor);
    size_t needed = (size_t)rt_tensor_numel(from) * dg_dtype_size(tensor->dtype);
    if (bytes != needed || (needed && !out))
        raise_error(DG_ERROR_ARGUMENT, "the tensor has %zu bytes, and the buffer has %zu", needed,
                    out ? bytes : 0);
    rt_tensor to = rt_tensor_describe(tensor->dtype, (int)from->rank, from->sizes);
    to.data = out;
    rt_tensor on_host = *from;
    if (from->device != RT_CPU) {
        on_host = rt_tensor_on_device(from, RT_CPU);
        rt_buffer_defer(scratch(), on_host.buffer);
    }
    rt_tensor_copy(&to, &on_host);
    return DG_OK;
}

void *dg_data(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    return tensor_expect_data(tensor)->data;
}
