#include "frontend/tensor_api/dlpack.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "frontend/tensor/tensor.h"
#include "frontend/trace/trace.h"
#include "runtime/cuda/memory.h"
#include "runtime/device.h"

static uint8_t code_of(dg_dtype dtype)
{
    enum {
        SIGNED = 0,
        UNSIGNED = 1,
        FLOAT = 2,
        BRAIN_FLOAT = 4,
        BOOLEAN = 6
    };
    if (dtype_is_float(dtype))
        return dtype == DG_BFLOAT16 ? BRAIN_FLOAT : FLOAT;
    if (dtype == DG_BOOL)
        return BOOLEAN;
    return dtype_is_signed(dtype) ? SIGNED : UNSIGNED;
}

static dg_dtype find_dtype(const dlpack_tensor *dlpack)
{
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dlpack->code == code_of(dtype) && dlpack->bits == 8 * dg_dtype_size(dtype) &&
            dlpack->lanes == 1)
            return dtype;
    raise_error(DG_ERROR_DTYPE, "no dtype has DLPack's type code %d with %d bits and %d lanes",
                dlpack->code, dlpack->bits, dlpack->lanes);
}

static int64_t find_device(const dlpack_tensor *dlpack)
{
    if (dlpack->device_type == DLPACK_CPU || dlpack->device_type == DLPACK_PINNED)
        return RT_CPU;
    bool is_on_gpu = dlpack->device_type == DLPACK_CUDA || dlpack->device_type == DLPACK_MANAGED;
    if (!is_on_gpu || dlpack->device_id < 0 || dlpack->device_id >= RT_MAX_GPUS)
        raise_error(DG_ERROR_DEVICE, "DLPack's device %d of type %d is no CPU or CUDA device",
                    dlpack->device_id, dlpack->device_type);
    return RT_FIRST_GPU + dlpack->device_id;
}

static bool is_reversed(const dlpack_tensor *dlpack, int axis)
{
    return dlpack->strides && dlpack->strides[axis] < 0 && dlpack->sizes[axis] > 1;
}

/* Flips each axis that has a negative stride, since a dg_tensor cannot have one. */
static rt_tensor describe_flipped(const dlpack_tensor *dlpack)
{
    rt_tensor plain = rt_tensor_describe(find_dtype(dlpack), dlpack->rank, dlpack->sizes);
    int64_t strides[DG_MAX_RANK];
    int64_t elements_before = 0;
    for (int axis = 0; axis < dlpack->rank; axis++) {
        int64_t stride = dlpack->strides ? dlpack->strides[axis] : plain.strides[axis];
        strides[axis] = stride < 0 ? int_checked_mul(stride, -1) : stride;
        if (is_reversed(dlpack, axis) && rt_tensor_numel(&plain) > 0)
            elements_before = int_checked_add(
                elements_before, int_checked_mul(dlpack->sizes[axis] - 1, strides[axis]));
    }
    char *data = dlpack->data;
    if (data)
        data = data + dlpack->byte_offset - int_checked_mul(elements_before, dlpack->bits / 8);
    rt_tensor_init_over(&plain, (dg_dtype)plain.dtype, dlpack->rank, dlpack->sizes, strides, data);
    plain.device = find_device(dlpack);
    return plain;
}

/* Copies a tensor that has negative strides, in its original order. The copy is read-only, since a
 * write to it would never reach the owner's array. */
static dg_tensor *copy_unflipped(const dlpack_tensor *dlpack, const rt_tensor *flipped)
{
    rt_tensor source = flipped->device == RT_CPU ? *flipped : rt_tensor_on_device(flipped, RT_CPU);
    rt_buffer_defer(scratch(), source.buffer);
    int64_t first[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < dlpack->rank; axis++)
        first[axis] = is_reversed(dlpack, axis) ? dlpack->sizes[axis] - 1 : 0;
    source.data = rt_tensor_element(&source, first);
    for (int axis = 0; axis < dlpack->rank; axis++)
        source.strides[axis] *= is_reversed(dlpack, axis) ? -1 : 1;
    rt_tensor copy = rt_tensor_allocate((dg_dtype)source.dtype, dlpack->rank, dlpack->sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, &source);
    copy = rt_tensor_on_device(&copy, flipped->device);
    rt_buffer_defer(scratch(), copy.buffer);
    dg_tensor *tensor = tensor_from_descriptor(&copy);
    tensor->storage->is_read_only = true;
    return tensor;
}

/* The caller has deferred `release(managed)` in the scratch arena. Unless the data is copied, the
 * tensor takes over that call. */
static dg_tensor *import_tensor(const dlpack_tensor *dlpack, void (*release)(void *), void *managed)
{
    rt_tensor plain = describe_flipped(dlpack);
    for (int axis = 0; axis < dlpack->rank; axis++)
        if (is_reversed(dlpack, axis) && rt_tensor_numel(&plain) > 0)
            return copy_unflipped(dlpack, &plain);
    size_t bytes = (size_t)rt_tensor_span(&plain) * (dlpack->bits / 8U);
    plain.buffer = rt_buffer_wrap(plain.data, bytes, release, managed);
    arena_undefer(scratch(), managed);
    rt_buffer_defer(scratch(), plain.buffer);
    return tensor_from_descriptor(&plain);
}

static void call_deleter(void *context)
{
    dlpack_managed *managed = context;
    if (managed->deleter)
        managed->deleter(managed);
}

dg_tensor *dg_from_dlpack(dlpack_managed *managed)
{
    CATCH(frame)
        return tensor_poison();
    EXPECT_NOT_NULL(managed);
    arena_defer(scratch(), call_deleter, managed);
    if (managed->major != DLPACK_MAJOR)
        raise_error(DG_ERROR_UNSUPPORTED, "the tensor is of DLPack %u, and only %d is supported",
                    managed->major, DLPACK_MAJOR);
    dg_tensor *tensor = import_tensor(&managed->tensor, call_deleter, managed);
    tensor->storage->is_read_only |= (managed->flags & DLPACK_READ_ONLY) != 0;
    return tensor;
}

static void call_legacy_deleter(void *context)
{
    dlpack_legacy *managed = context;
    if (managed->deleter)
        managed->deleter(managed);
}

dg_tensor *dg_from_legacy_dlpack(dlpack_legacy *managed)
{
    CATCH(frame)
        return tensor_poison();
    EXPECT_NOT_NULL(managed);
    arena_defer(scratch(), call_legacy_deleter, managed);
    return import_tensor(&managed->tensor, call_legacy_deleter, managed);
}

/* An exported tensor, in the versioned or the legacy struct. */
typedef struct exported {
    dlpack_managed managed;
    dlpack_legacy legacy;
    rt_tensor plain;
} exported;

static void free_exported(exported *holder)
{
    if (holder->plain.device != RT_CPU)
        cuda_note_foreign_use(holder->plain.device);
    rt_buffer_release(holder->plain.buffer);
    memory_free(holder);
}

static void delete_exported(dlpack_managed *managed)
{
    free_exported(managed->manager);
}

static void delete_exported_legacy(dlpack_legacy *managed)
{
    free_exported(managed->manager);
}

static exported *export_tensor(const dg_tensor *tensor)
{
    const rt_tensor *plain = tensor_expect_data(tensor);
    exported *holder = memory_alloc(sizeof *holder);
    holder->plain = *plain;
    rt_buffer_retain(plain->buffer);
    bool is_on_gpu = plain->device != RT_CPU;
    dlpack_tensor described = {.data = plain->data,
                               .device_type = is_on_gpu ? DLPACK_CUDA : DLPACK_CPU,
                               .device_id = is_on_gpu ? (int32_t)(plain->device - RT_FIRST_GPU) : 0,
                               .rank = (int32_t)plain->rank,
                               .code = code_of(tensor->dtype),
                               .bits = (uint8_t)(8 * dg_dtype_size(tensor->dtype)),
                               .lanes = 1,
                               .sizes = holder->plain.sizes,
                               .strides = holder->plain.strides};
    holder->managed = (dlpack_managed){
        .major = DLPACK_MAJOR,
        .manager = holder,
        .deleter = delete_exported,
        .flags = tensor->storage->frozen || tensor->storage->is_read_only ? DLPACK_READ_ONLY : 0,
        .tensor = described};
    holder->legacy = (dlpack_legacy){described, holder, delete_exported_legacy};
    return holder;
}

dlpack_managed *dg_to_dlpack(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    return &export_tensor(tensor)->managed;
}

dlpack_legacy *dg_to_legacy_dlpack(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    exported *holder = export_tensor(tensor);
    if (holder->managed.flags & DLPACK_READ_ONLY) {
        free_exported(holder);
        raise_error(DG_ERROR_ARGUMENT, "the tensor is read-only, which only DLPack 1 can say");
    }
    return &holder->legacy;
}
