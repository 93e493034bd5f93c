#include "runtime/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "runtime/abi.h"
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
        if (*digits && !digits[strspn(digits, "0123456789")] && number < RT_MOST_GPUS)
            return RT_FIRST_GPU + number;
    }
    raise_error(DG_ERROR_ARGUMENT, "the device \"%s\" is not cpu, cuda, or cuda:0 to cuda:%d", name,
                RT_MOST_GPUS - 1);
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

/* The same strides on another device, in a buffer of the scratch arena's. */
static rt_tensor transfer(const rt_tensor *tensor, int64_t device)
{
    rt_tensor copy = *tensor;
    size_t bytes = rt_tensor_span_bytes(tensor);
    copy.device = device;
    copy.buffer = rt_buffer_defer(scratch(), rt_device_allocate(device, bytes));
    copy.data = copy.buffer->data;
    if (device == RT_CPU)
        cuda_download(tensor->device, copy.data, tensor->data, bytes);
    else
        cuda_upload(device, copy.data, tensor->data, bytes);
    return copy;
}

static rt_tensor made_contiguous(const rt_tensor *tensor)
{
    rt_tensor copy = rt_tensor_allocate((dg_dtype)tensor->dtype, (int)tensor->rank, tensor->sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, tensor);
    return copy;
}

static bool is_ready(const rt_tensor *tensor, int64_t device)
{
    return tensor->device == device && rt_tensor_is_contiguous(tensor) &&
           (device == RT_CPU || (uintptr_t)tensor->data % RT_GPU_ALIGNMENT == 0);
}

rt_tensor rt_tensor_on_device(const rt_tensor *tensor, int64_t device)
{
    CATCH(frame)
        raise_again();
    rt_tensor result = *tensor;
    if (!is_ready(&result, device) && result.device != RT_CPU)
        result = transfer(&result, RT_CPU);
    if (!rt_tensor_is_contiguous(&result))
        result = made_contiguous(&result);
    if (result.device != device)
        result = transfer(&result, device);
    rt_buffer_retain(result.buffer);
    return result;
}

void rt_device_copy(const rt_tensor *to, const rt_tensor *from)
{
    if (rt_tensor_numel(to) == 0)
        return;
    bool is_direct = rt_tensor_is_contiguous(to) && !rt_tensors_overlap(to, from);
    if (to->device != RT_CPU && is_direct) {
        rt_tensor ready = rt_tensor_on_device(from, to->device);
        rt_buffer_defer(scratch(), ready.buffer);
        cuda_copy(to->device, to->data, ready.data, rt_tensor_span_bytes(to));
        return;
    }
    rt_tensor source = from->device == RT_CPU ? *from : transfer(from, RT_CPU);
    if (rt_tensors_overlap(to, &source))
        source = made_contiguous(&source);
    rt_tensor place = to->device == RT_CPU ? *to : transfer(to, RT_CPU);
    rt_tensor_copy(&place, &source);
    if (to->device != RT_CPU)
        cuda_upload(to->device, to->data, place.data, rt_tensor_span_bytes(to));
}
