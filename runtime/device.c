#include "runtime/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "runtime/abi.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/memory.h"

int64_t rt_device_parse(const char *name)
{
    static const char prefix[] = "cuda:";
    if (!name || strcmp(name, "cpu") == 0)
        return RT_CPU;
    if (strcmp(name, "cuda") == 0)
        return RT_FIRST_GPU;
    if (strncmp(name, prefix, strlen(prefix)) == 0) {
        const char *digits = name + strlen(prefix);
        long number = strtol(digits, NULL, 10);
        if (*digits && !digits[strspn(digits, "0123456789")] && number < RT_MAX_GPUS)
            return RT_FIRST_GPU + number;
    }
    raise_error(DG_ERROR_ARGUMENT, "the device \"%s\" is not cpu, cuda, or cuda:0 to cuda:%d", name,
                RT_MAX_GPUS - 1);
}

const char *rt_device_name(int64_t device)
{
    return device == RT_CPU ? "cpu"
                            : arena_format(scratch(), "cuda:%" PRId64, device - RT_FIRST_GPU);
}

rt_buffer *rt_device_allocate(int64_t device, size_t bytes)
{
    return device == RT_CPU ? rt_buffer_new(bytes) : cuda_allocate(device, bytes);
}

rt_tensor rt_device_allocate_like(const rt_tensor *tensor, int64_t device)
{
    rt_tensor result =
        rt_tensor_describe((dg_dtype)tensor->dtype, (int)tensor->rank, tensor->sizes);
    result.device = device;
    result.buffer = rt_device_allocate(device, rt_tensor_bytes(&result));
    result.data = result.buffer->data;
    return result;
}

/* On one device, between tensors that do not overlap. */
static void copy_disjoint(const rt_tensor *to, const rt_tensor *from)
{
    (to->device == RT_CPU ? rt_tensor_copy : cuda_copy)(to, from);
}

/* The scratch arena owns the copy's buffer. */
static rt_tensor contiguous_copy(const rt_tensor *tensor)
{
    rt_tensor copy = rt_device_allocate_like(tensor, tensor->device);
    rt_buffer_defer(scratch(), copy.buffer);
    copy_disjoint(&copy, tensor);
    return copy;
}

/* Copies a contiguous tensor to or from the host. The scratch arena owns the copy's buffer. */
static rt_tensor transfer(const rt_tensor *tensor, int64_t device)
{
    rt_tensor copy = rt_device_allocate_like(tensor, device);
    rt_buffer_defer(scratch(), copy.buffer);
    if (device == RT_CPU)
        cuda_download(tensor->device, copy.data, tensor->data, rt_tensor_bytes(tensor));
    else
        cuda_upload(device, copy.data, tensor->data, rt_tensor_bytes(tensor));
    return copy;
}

static bool is_contiguous_and_aligned(const rt_tensor *tensor)
{
    return rt_tensor_is_contiguous(tensor) &&
           (tensor->device == RT_CPU || (uintptr_t)tensor->data % RT_GPU_ALIGNMENT == 0);
}

rt_tensor rt_tensor_on_device(const rt_tensor *tensor, int64_t device)
{
    CATCH(frame)
        raise_again();
    rt_tensor result = *tensor;
    if (result.device == device ? !is_contiguous_and_aligned(&result)
                                : !rt_tensor_is_contiguous(&result))
        result = contiguous_copy(&result);
    if (result.device != device && result.device != RT_CPU)
        result = transfer(&result, RT_CPU);
    if (result.device != device)
        result = transfer(&result, device);
    rt_buffer_retain(result.buffer);
    return result;
}

void rt_device_copy(const rt_tensor *to, const rt_tensor *from)
{
    if (rt_tensor_numel(to) == 0)
        return;
    rt_tensor source = *from;
    if (from->device != to->device) {
        source = rt_tensor_on_device(from, to->device);
        rt_buffer_defer(scratch(), source.buffer);
    } else if (rt_tensors_overlap(to, from)) {
        source = contiguous_copy(from);
    }
    copy_disjoint(to, &source);
}
