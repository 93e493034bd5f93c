/* Making tensors, and checking what they are. */
#include "frontend/tensor/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "frontend/tensor/active_trace.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"

static dg_tensor *new_tensor(dg_dtype dtype, const dg_shape *sizes, const tensor_layout *layout)
{
    dg_tensor *tensor = memory_alloc(sizeof *tensor);
    tensor->references = 1;
    scope_adopt(tensor);
    tensor->dtype = dtype;
    tensor->shape = *sizes;
    tensor->layout = layout ? *layout : tensor_contiguous_layout(sizes);
    return tensor;
}

dg_tensor *tensor_poison(void)
{
    scope_note_error();
    return tensor_quiet_poison();
}

dg_tensor *tensor_quiet_poison(void)
{
    CATCH(frame)
        return &tensor_no_memory;
    dg_tensor *tensor = new_tensor(DG_FLOAT32, &(dg_shape){0}, NULL);
    tensor->poison = error_keep(&tensor->metadata_arena, dg_last_error());
    return tensor;
}

dg_tensors tensors_poison(int count)
{
    /* If no list can be allocated, this per-thread slot serves as a list of one. */
    static _Thread_local dg_tensor *last_resort;
    last_resort = tensor_poison();
    CATCH(frame)
        return (dg_tensors){1, &last_resort};
    int length = count > 0 ? count : 1;
    dg_tensor **items = ARENA_ARRAY(scope_arena(), dg_tensor *, length);
    for (int i = 0; i < length; i++)
        items[i] = last_resort;
    return (dg_tensors){length, items};
}

tensor_layout tensor_contiguous_layout(const dg_shape *sizes)
{
    tensor_layout layout = {0};
    sym stride = sym_const(1);
    for (int axis = sizes->rank - 1; axis >= 0; axis--) {
        layout.strides[axis] = stride;
        if (axis > 0)
            stride = sym_mul(stride, sym_max(sizes->sizes[axis], sym_const(1)));
    }
    return layout;
}

static void attach_new_storage(dg_tensor *tensor, rt_buffer *buffer, void *data, sym length)
{
    tensor->storage = memory_alloc(sizeof *tensor->storage);
    tensor->storage->references = 1;
    tensor->storage->buffer = rt_buffer_retain(buffer);
    tensor->storage->data = data;
    tensor->storage->length = length;
    tensor->storage->is_inference = modes_now().inference;
}

/* Fills in the dtype, sizes and strides of `plain`. point_at_storage does the rest. */
static void init_descriptor(dg_tensor *tensor)
{
    int64_t sizes[DG_MAX_RANK];
    ENSURE(shape_is_fixed(&tensor->shape) && sym_is_const(tensor->layout.offset));
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        sizes[axis] = tensor->shape.sizes[axis].value;
    tensor->plain = rt_tensor_describe(tensor->dtype, tensor->shape.rank, sizes);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        tensor->plain.strides[axis] = tensor->layout.strides[axis].value;
}

static void point_at_storage(dg_tensor *tensor)
{
    int64_t offset = rt_tensor_numel(&tensor->plain) ? tensor->layout.offset.value : 0;
    tensor->plain.device = tensor->storage->device;
    tensor->plain.buffer = tensor->storage->buffer;
    tensor->plain.data = tensor->storage->data;
    if (offset)
        tensor->plain.data = (char *)tensor->storage->data + offset * dg_dtype_size(tensor->dtype);
}

dg_tensor *tensor_new_real(dg_dtype dtype, const dg_shape *sizes, const tensor_layout *layout)
{
    dg_tensor *tensor = new_tensor(dtype, sizes, layout);
    init_descriptor(tensor);
    int64_t length = int_checked_add(tensor->layout.offset.value, rt_tensor_span(&tensor->plain));
    int64_t bytes = int_checked_mul(length, (int64_t)dg_dtype_size(dtype));
    attach_new_storage(tensor, NULL, NULL, sym_const(length));
    tensor->storage->buffer = rt_buffer_new((size_t)bytes);
    tensor->storage->data = tensor->storage->buffer->data;
    tensor->storage->is_local = trace_is_compiling();
    point_at_storage(tensor);
    return tensor;
}

dg_tensor *tensor_new_filled(dg_dtype dtype, const dg_shape *sizes, const void *data)
{
    dg_tensor *tensor = tensor_new_real(dtype, sizes, NULL);
    if (data)
        memcpy(tensor->plain.data, data, tensor->plain.buffer->bytes);
    else
        memset(tensor->plain.data, 0, tensor->plain.buffer->bytes);
    return tensor;
}

dg_tensor *tensor_from_descriptor(const rt_tensor *plain)
{
    dg_shape sizes = {.rank = (int)plain->rank};
    tensor_layout layout = {0};
    for (int axis = 0; axis < sizes.rank; axis++) {
        sizes.sizes[axis] = sym_const(plain->sizes[axis]);
        layout.strides[axis] = sym_const(plain->strides[axis]);
    }
    dg_tensor *tensor = new_tensor((dg_dtype)plain->dtype, &sizes, &layout);
    attach_new_storage(tensor, plain->buffer, plain->data, sym_const(rt_tensor_span(plain)));
    tensor->storage->device = plain->device;
    tensor->plain = *plain;
    return tensor;
}

dg_tensor *tensor_new_fake(ir_node *value, const tensor_layout *layout)
{
    dg_tensor *tensor = new_tensor(value->dtype, &value->shape, layout);
    attach_new_storage(tensor, trace_active()->keep_alive, NULL, shape_numel(&value->shape));
    tensor->storage->owning_trace = trace_active();
    fake_storage_add(tensor->storage, value, &tensor->layout);
    trace_set_value(tensor, value);
    return tensor;
}

dg_tensor *tensor_new_view(const dg_tensor *base, const dg_shape *sizes,
                           const tensor_layout *layout, ir_node *value)
{
    dg_tensor *tensor = new_tensor(base->dtype, sizes, layout);
    tensor->storage = base->storage;
    atomic_fetch_add_explicit(&base->storage->references, 1, memory_order_relaxed);
    if (base->value) {
        trace_set_value(tensor, value ? value : fake_value(tensor));
    } else {
        init_descriptor(tensor);
        point_at_storage(tensor);
    }
    return tensor;
}

dg_tensor *tensor_new_alias(const dg_tensor *tensor)
{
    dg_tensor *alias = tensor_new_view(tensor, &tensor->shape, &tensor->layout, tensor->value);
    alias->value_version = tensor->value_version;
    alias->is_number = tensor->is_number;
    return alias;
}

dg_tensor *tensor_new_composite(const tensor_part *parts, int count)
{
    const dg_tensor *first = parts[0].tensor;
    dg_tensor *tensor = new_tensor(first->dtype, &first->shape, &first->layout);
    tensor->parts = ARENA_ARRAY(&tensor->metadata_arena, tensor_part, count);
    for (; tensor->part_count < count; tensor->part_count++) {
        const tensor_part *part = &parts[tensor->part_count];
        const char *name = arena_strdup(&tensor->metadata_arena, part->name);
        tensor->parts[tensor->part_count] = (tensor_part){name, tensor_retain(part->tensor)};
    }
    return tensor;
}

void tensor_expect_valid(const dg_tensor *tensor)
{
    if (!tensor)
        raise_error(DG_ERROR_ARGUMENT, "a tensor is NULL");
    if (tensor->poison)
        raise_described(tensor->poison);
    for (int i = 0; i < tensor->part_count; i++)
        tensor_expect_valid(tensor->parts[i].tensor);
}

void tensor_expect_single(const dg_tensor *tensor)
{
    tensor_expect_valid(tensor);
    if (tensor->part_count > 0)
        raise_error(DG_ERROR_ARGUMENT, "this takes no composite tensor; pass a part from dg_part");
}

void tensor_expect_on_cpu(const dg_tensor *tensor)
{
    tensor_expect_single(tensor);
    if (tensor->plain.device != 0)
        raise_error(DG_ERROR_DEVICE, "this takes no tensor that is on a GPU; pass it to a compiled "
                                     "function as an input, or move it with dg_to_device");
}

void require_sizes(const dg_tensor *tensor, dg_shape sizes, const char *role)
{
    tensor_expect_single(tensor);
    sym same = sym_const(tensor->shape.rank == sizes.rank);
    for (int axis = 0; !sym_is(same, 0) && axis < sizes.rank; axis++)
        same = sym_and(same, sym_eq(tensor->shape.sizes[axis], sizes.sizes[axis]));
    SYM_REQUIRE(same, "%s must be %s, not %s", role, shape_text(&sizes),
                shape_text(&tensor->shape));
}

dg_shape sizes_of(const dg_tensor *tensor)
{
    return tensor->shape;
}

int tensor_wrap_axis(int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        raise_error(DG_ERROR_SHAPE, "a tensor of rank %d has no axis %" PRId64, rank, axis);
    return (int)(axis < 0 ? axis + rank : axis);
}
