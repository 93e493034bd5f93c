#include "runtime/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/thread.h"
#include "runtime/abi.h"
#include "runtime/cuda/memory.h"

/* A view in more contiguous pieces is stored by way of the host, and not piece by piece. */
#define MOST_RUNS 4096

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

/* The axes before the trailing ones that are contiguous. */
static int outer_rank(const rt_tensor *tensor, int64_t *run)
{
    int outer = (int)tensor->rank;
    *run = 1;
    while (outer > 0 && (tensor->sizes[outer - 1] == 1 || tensor->strides[outer - 1] == *run))
        *run *= tensor->sizes[--outer];
    return outer;
}

static void copy_on_host(const rt_tensor *to, const rt_tensor *from)
{
    rt_tensor source = from->device == RT_CPU ? *from : transfer(from, RT_CPU);
    if (rt_tensors_overlap(to, &source))
        source = made_contiguous(&source);
    rt_tensor_copy(to, &source);
}

static void store_on_gpu(const rt_tensor *to, const rt_tensor *from)
{
    /* A store by way of the host rewrites what lies between its elements, which another thread may
     * be storing. */
    static pthread_mutex_t stores = PTHREAD_MUTEX_INITIALIZER;
    CATCH(frame)
        raise_again();
    mutex_hold(scratch(), &stores);
    int64_t run = 0;
    int outer = outer_rank(to, &run);
    if (rt_tensor_numel(to) / run > MOST_RUNS || rt_tensors_overlap(to, from)) {
        rt_tensor place = transfer(to, RT_CPU);
        copy_on_host(&place, from);
        cuda_upload(to->device, to->data, place.data, rt_tensor_span_bytes(to));
        return;
    }
    rt_tensor ready = rt_tensor_on_device(from, to->device);
    rt_buffer_defer(scratch(), ready.buffer);
    void **places = ARENA_ARRAY(scratch(), void *, rt_tensor_numel(to) / run);
    int count = 0;
    int64_t index[DG_MAX_RANK] = {0};
    do
        places[count++] = rt_tensor_element(to, index);
    while (rt_next_index(outer, to->sizes, index));
    cuda_scatter(to->device, places, count, ready.data,
                 (size_t)run * dg_dtype_size((dg_dtype)to->dtype));
}

void rt_device_copy(const rt_tensor *to, const rt_tensor *from)
{
    if (rt_tensor_numel(to) > 0)
        (to->device == RT_CPU ? copy_on_host : store_on_gpu)(to, from);
}
