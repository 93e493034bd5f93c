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
    if (!managed)
        raise_error(DG_ERROR_ARGUMENT, "the DLPack tensor is NULL");
    arena_defer(scratch(), call_deleter, managed);
    if (managed->major != DLPACK_MAJOR)
        raise_error(DG_ERROR_UNSUPPORTED, "the tensor is of DLPack %u, and only %d is supported",
                    managed->major, DLPACK_MAJOR);
    const dlpack_tensor *given = &managed->tensor;
    char *data = given->data ? (char *)given->data + given->byte_offset : NULL;
    rt_tensor plain =
        tensor_describe_memory(find_dtype(given), given->rank, given->sizes, given->strides, data);
    plain.device = find_device(given);
    size_t bytes = (size_t)rt_tensor_span(&plain) * (given->bits / 8U);
    plain.buffer = rt_buffer_wrap(data, bytes, call_deleter, managed);
    arena_cancel(scratch(), managed);
    rt_buffer_defer(scratch(), plain.buffer);
    return tensor_from_plain(&plain);
}

typedef struct exported {
    dlpack_managed managed;
    rt_tensor plain;
} exported;

static void delete_exported(dlpack_managed *managed)
{
    exported *own = managed->manager;
    rt_buffer_release(own->plain.buffer);
    memory_free(own);
}

dlpack_managed *dg_to_dlpack(const dg_tensor *tensor)
{
    CATCH(frame) {
        scope_note_error();
        return NULL;
    }
    const rt_tensor *plain = tensor_expect_data(tensor);
    exported *own = memory_alloc(sizeof *own);
    own->plain = *plain;
    rt_buffer_retain(plain->buffer);
    bool is_on_gpu = plain->device != RT_CPU;
    own->managed = (dlpack_managed){
        .major = DLPACK_MAJOR,
        .manager = own,
        .deleter = delete_exported,
        .flags = tensor->storage->frozen ? DLPACK_READ_ONLY : 0,
        .tensor = {.data = plain->data,
                   .device_type = is_on_gpu ? DLPACK_CUDA : DLPACK_CPU,
                   .device_id = is_on_gpu ? (int32_t)(plain->device - RT_FIRST_GPU) : 0,
                   .rank = (int32_t)plain->rank,
                   .code = code_of(tensor->dtype),
                   .bits = (uint8_t)(8 * dg_dtype_size(tensor->dtype)),
                   .lanes = 1,
                   .sizes = own->plain.sizes,
                   .strides = own->plain.strides}};
    return &own->managed;
}
