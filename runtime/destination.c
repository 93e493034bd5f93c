#include "runtime/destination.h"

#include "base/clock.h"
#include "base/error.h"
#include "runtime/device.h"
#include "runtime/workspace.h"

/* Headroom, so that slowly growing sizes, as in decoding, do not allocate on every call. */
#define HEADROOM_DIVISOR 4

void dg_buffer_release(dg_buffer *buffer)
{
    if (!buffer)
        return;
    rt_buffer_release(buffer->allocation);
    *buffer = (dg_buffer){0};
}

static bool overlaps(const dg_buffer *output, const void *data, size_t bytes)
{
    uintptr_t start = (uintptr_t)output->data;
    uintptr_t other_start = (uintptr_t)data;
    if (!output->data || !data || output->capacity == 0 || bytes == 0)
        return false;
    return start <= other_start ? other_start - start < output->capacity
                                : start - other_start < bytes;
}

void rt_destinations_expect_distinct(const dg_buffer *outputs, int count)
{
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < i; k++) {
            if (overlaps(&outputs[k], outputs[i].data, outputs[i].capacity))
                raise_error(DG_ERROR_ARGUMENT, "the buffers of outputs %d and %d overlap", k, i);
        }
    }
}

void rt_destinations_expect_no_overlap(const dg_buffer *outputs, int count, const rt_tensor *input,
                                       const char *name)
{
    size_t bytes = rt_tensor_span_bytes(input);
    for (int i = 0; input->device == RT_CPU && i < count; i++) {
        if (overlaps(&outputs[i], input->data, bytes))
            raise_error(DG_ERROR_ARGUMENT, "the buffer of output %d overlaps %s", i, name);
    }
}

static void grow(dg_buffer *output, size_t bytes, rt_buffer *buffer_pool)
{
    size_t capacity = bytes + output->capacity / HEADROOM_DIVISOR;
    rt_buffer *memory =
        buffer_pool ? rt_buffer_pool_acquire(buffer_pool, capacity) : rt_buffer_new(capacity);
    rt_buffer_release(output->allocation);
    output->allocation = memory;
    output->data = memory->data;
    output->capacity = capacity;
}

/* A server reuses its output buffers, so their unused pages must be returned too. */
static void note_demand(rt_buffer *memory, size_t bytes)
{
    rt_demand_note(&memory->demand, bytes);
    rt_demand_trim(&memory->demand, memory->data, memory->bytes, clock_coarse_seconds());
}

void *rt_destination_reserve(dg_buffer *outputs, int index, const rt_tensor *described,
                             rt_buffer *buffer_pool)
{
    dg_buffer *output = &outputs[index];
    output->dtype = (dg_dtype)described->dtype;
    output->rank = (int)described->rank;
    output->strides = NULL;
    for (int axis = 0; axis < output->rank; axis++)
        output->sizes[axis] = described->sizes[axis];
    size_t bytes = rt_tensor_bytes(described);
    if (!output->data)
        output->capacity = 0;
    const rt_buffer *allocated = output->allocation;
    bool may_reallocate = !output->data || (allocated && output->data == allocated->data);
    if (!may_reallocate && bytes > output->capacity)
        raise_error(DG_ERROR_ARGUMENT, "output %d needs %zu bytes, and its buffer has %zu", index,
                    bytes, output->capacity);
    if (!output->data || bytes > output->capacity)
        grow(output, bytes, buffer_pool);
    if (may_reallocate && output->capacity >= RT_DEMAND_MIN_BYTES)
        note_demand(output->allocation, bytes);
    return output->data;
}

void rt_destination_fill(dg_buffer *outputs, int index, const rt_tensor *result)
{
    if (result->device == RT_CPU && result->data && result->data == outputs[index].data)
        return;
    rt_tensor from = rt_tensor_on_device(result, RT_CPU);
    rt_buffer_defer(scratch(), from.buffer);
    rt_tensor to = from;
    to.data = rt_destination_reserve(outputs, index, &from, NULL);
    rt_tensor_copy(&to, &from);
}
