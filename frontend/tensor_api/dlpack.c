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

static dg_dtype find_dtype(const dlpack_tensor *given)
{
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (given->code == code_of(dtype) && given->bits == 8 * dg_dtype_size(dtype) &&
            given->lanes == 1)
            return dtype;
    raise_error(DG_ERROR_DTYPE, "no dtype has DLPack's type code %d with %d bits and %d lanes",
                given->code, given->bits, given->lanes);
}

static int64_t find_device(const dlpack_tensor *given)
{
    if (given->device_type == DLPACK_CPU || given->device_type == DLPACK_PINNED)
        return RT_CPU;
    bool is_on_gpu = given->device_type == DLPACK_CUDA || given->device_type == DLPACK_MANAGED;
    if (!is_on_gpu || given->device_id < 0 || given->device_id >= RT_MAX_GPUS)
        raise_error(DG_ERROR_DEVICE, "DLPack's device %d of type %d is no CPU or CUDA device",
                    given->device_id, given->device_type);
    return RT_FIRST_GPU + given->device_id;
}

static bool runs_backwards(const dlpack_tensor *given, int axis)
{
    return given->strides && given->strides[axis] < 0 && given->sizes[axis] > 1;
}

/* Flips each axis that has a negative stride, since a dg_tensor cannot have one. */
static rt_tensor describe_forwards(const dlpack_tensor *given)
{
    rt_tensor plain = rt_tensor_describe(find_dtype(given), given->rank, given->sizes);
    int64_t strides[DG_MAX_RANK];
    int64_t back = 0;
    for (int axis = 0; axis < given->rank; axis++) {
        int64_t stride = given->strides ? given->strides[axis] : plain.strides[axis];
        strides[axis] = stride < 0 ? int_checked_mul(stride, -1) : stride;
        if (runs_backwards(given, axis) && rt_tensor_numel(&plain) > 0)
            back = int_checked_add(back, int_checked_mul(given->sizes[axis] - 1, strides[axis]));
    }
    char *data = given->data;
    if (data)
        data = data + given->byte_offset - int_checked_mul(back, given->bits / 8);
    rt_tensor_init_over(&plain, (dg_dtype)plain.dtype, given->rank, given->sizes, strides, data);
    plain.device = find_device(given);
    return plain;
}

/* The copy is read-only, since a write to it would never reach the owner's array. */
static dg_tensor *copy_unflipped(const dlpack_tensor *given, const rt_tensor *forwards)
{
    rt_tensor source =
        forwards->device == RT_CPU ? *forwards : rt_tensor_on_device(forwards, RT_CPU);
    rt_buffer_defer(scratch(), source.buffer);
    int64_t first[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < given->rank; axis++)
        first[axis] = runs_backwards(given, axis) ? given->sizes[axis] - 1 : 0;
    source.data = rt_tensor_element(&source, first);
    for (int axis = 0; axis < given->rank; axis++)
        source.strides[axis] *= runs_backwards(given, axis) ? -1 : 1;
    rt_tensor copy = rt_tensor_allocate((dg_dtype)source.dtype, given->rank, given->sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, &source);
    copy = rt_tensor_on_device(&copy, forwards->device);
    rt_buffer_defer(scratch(), copy.buffer);
    dg_tensor *tensor = tensor_from_plain(&copy);
    tensor->storage->is_read_only = true;
    return tensor;
}

/* The caller has deferred `release(managed)` in the scratch arena. Unless the data is copied, the
 * tensor takes over that call. */
static dg_tensor *take_over(const dlpack_tensor *given, void (*release)(void *), void *managed)
{
    rt_tensor plain = describe_forwards(given);
    for (int axis = 0; axis < given->rank; axis++)
        if (runs_backwards(given, axis) && rt_tensor_numel(&plain) > 0)
            return copy_unflipped(given, &plain);
    size_t bytes = (size_t)rt_tensor_span(&plain) * (given->bits / 8U);
    plain.buffer = rt_buffer_wrap(plain.data, bytes, release, managed);
    arena_cancel(scratch(), managed);
    rt_buffer_defer(scratch(), plain.buffer);
    return tensor_from_plain(&plain);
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
    dg_tensor *tensor = take_over(&managed->tensor, call_deleter, managed);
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
    return take_over(&managed->tensor, call_legacy_deleter, managed);
}

/* An exported tensor, in the versioned or the legacy struct. */
typedef struct exported {
    dlpack_managed managed;
    dlpack_legacy legacy;
    rt_tensor plain;
} exported;

static void free_exported(exported *own)
{
    if (own->plain.device != RT_CPU)
        cuda_note_returned(own->plain.device);
    rt_buffer_release(own->plain.buffer);
    memory_free(own);
}

static void delete_exported(dlpack_managed *managed)
{
    free_exported(managed->manager);
}

static void delete_exported_legacy(dlpack_legacy *managed)
{
    free_exported(managed->manager);
}

static exported *give_out(const dg_tensor *tensor)
{
    const rt_tensor *plain = tensor_expect_data(tensor);
    exported *own = memory_alloc(sizeof *own);
    own->plain = *plain;
    rt_buffer_retain(plain->buffer);
    bool is_on_gpu = plain->device != RT_CPU;
    dlpack_tensor described = {.data = plain->data,
                               .device_type = is_on_gpu ? DLPACK_CUDA : DLPACK_CPU,
                               .device_id = is_on_gpu ? (int32_t)(plain->device - RT_FIRST_GPU) : 0,
                               .rank = (int32_t)plain->rank,
                               .code = code_of(tensor->dtype),
                               .bits = (uint8_t)(8 * dg_dtype_size(tensor->dtype)),
                               .lanes = 1,
                               .sizes = own->plain.sizes,
                               .strides = own->plain.strides};
    own->managed = (dlpack_managed){
        .major = DLPACK_MAJOR,
        .manager = own,
        .deleter = delete_exported,
        .flags = tensor->storage->frozen || tensor->storage->is_read_only ? DLPACK_READ_ONLY : 0,
        .tensor = described};
    own->legacy = (dlpack_legacy){described, own, delete_exported_legacy};
    return own;
}

dlpack_managed *dg_to_dlpack(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    return &give_out(tensor)->managed;
}

dlpack_legacy *dg_to_legacy_dlpack(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    exported *own = give_out(tensor);
    if (own->managed.flags & DLPACK_READ_ONLY) {
        free_exported(own);
        raise_error(DG_ERROR_ARGUMENT, "the tensor is read-only, which only DLPack 1 can say");
    }
    return &own->legacy;
}
