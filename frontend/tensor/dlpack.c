#include "frontend/tensor/dlpack.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/memory.h"
#include "frontend/tensor/tensor.h"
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
    if (given->device_type != DLPACK_CUDA || given->device_id < 0 ||
        given->device_id >= RT_MOST_GPUS)
        raise_error(DG_ERROR_DEVICE, "DLPack's device %d of type %d is no CPU or CUDA device",
                    given->device_id, given->device_type);
    return RT_FIRST_GPU + given->device_id;
}

/* `release(managed)` is deferred in the scratch arena, and becomes the tensor's to call. */
static dg_tensor *take_over(const dlpack_tensor *given, void (*release)(void *), void *managed)
{
    char *data = given->data ? (char *)given->data + given->byte_offset : NULL;
    rt_tensor plain =
        rt_tensor_over(find_dtype(given), given->rank, given->sizes, given->strides, data);
    plain.device = find_device(given);
    size_t bytes = (size_t)rt_tensor_span(&plain) * (given->bits / 8U);
    plain.buffer = rt_buffer_wrap(data, bytes, release, managed);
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
    EXPECT_GIVEN(managed);
    arena_defer(scratch(), call_deleter, managed);
    if (managed->major != DLPACK_MAJOR)
        raise_error(DG_ERROR_UNSUPPORTED, "the tensor is of DLPack %u, and only %d is supported",
                    managed->major, DLPACK_MAJOR);
    dg_tensor *tensor = take_over(&managed->tensor, call_deleter, managed);
    tensor->storage->is_read_only = managed->flags & DLPACK_READ_ONLY;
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
    EXPECT_GIVEN(managed);
    arena_defer(scratch(), call_legacy_deleter, managed);
    return take_over(&managed->tensor, call_legacy_deleter, managed);
}

/* A tensor that was given out, in either form. */
typedef struct exported {
    dlpack_managed managed;
    dlpack_legacy legacy;
    rt_tensor plain;
} exported;

static void free_exported(exported *own)
{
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
