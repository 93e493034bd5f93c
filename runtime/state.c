#include "runtime/state.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "runtime/device.h"
#include "runtime/pool.h"

/* Reserving address space is free, up to a point. Past this, a state is copied each time that it
 * outgrows its capacity. */
#define MAX_RESERVED_BYTES (INT64_C(1) << 30)
#define MIN_UNBOUNDED_CAPACITY 4096
#define GROWTH_FACTOR 4
/* A smaller block is simply allocated, even if it has spare capacity. */
#define MIN_RESERVED_BYTES (64 << 10)

/* GPU memory is committed on allocation, so there the capacity only doubles. */
#define MIN_GPU_CAPACITY 256

#define COPY_TASK_BYTES (256 << 10)

rt_state_value rt_state_value_share(const rt_state_value *stored)
{
    (void)rt_buffer_retain(stored->tensor.buffer);
    return *stored;
}

void rt_state_value_clear(rt_state_value *stored)
{
    rt_buffer_release(stored->tensor.buffer);
    *stored = (rt_state_value){0};
}

static bool is_shared(const rt_buffer *buffer)
{
    return atomic_load_explicit(&buffer->references, memory_order_acquire) > 1;
}

static rt_tensor with_size(const rt_tensor *tensor, int axis, int64_t size)
{
    rt_tensor changed = *tensor;
    changed.sizes[axis] = size;
    return changed;
}

static int64_t element_bytes(const rt_tensor *tensor)
{
    return (int64_t)dg_dtype_size((dg_dtype)tensor->dtype);
}

/* False if the system has no address space for that capacity. */
static bool try_to_allocate(rt_state *state, rt_state_value *result)
{
    rt_tensor *tensor = &result->tensor;
    rt_tensor whole =
        result->capacity ? with_size(tensor, result->axis, result->capacity) : *tensor;
    whole = rt_tensor_describe((dg_dtype)whole.dtype, (int)whole.rank, whole.sizes);
    memcpy(tensor->strides, whole.strides, sizeof whole.strides);
    size_t bytes = (size_t)(rt_tensor_numel(&whole) * element_bytes(tensor));
    size_t needed = rt_tensor_bytes(tensor);
    if (tensor->device != RT_CPU) {
        tensor->buffer = rt_device_allocate(tensor->device, bytes);
    } else if (state->spare && state->spare->bytes == bytes) {
        tensor->buffer = state->spare;
        state->spare = NULL;
    } else {
        tensor->buffer = bytes > needed && bytes >= MIN_RESERVED_BYTES
                             ? rt_buffer_try_reserve(bytes)
                             : rt_buffer_new(bytes);
    }
    tensor->data = tensor->buffer ? tensor->buffer->data : NULL;
    return tensor->buffer != NULL;
}

rt_state_value rt_state_allocate(rt_state *state, const rt_tensor *described,
                                 const rt_state_value *like)
{
    rt_state_value result = {*described, like->axis, like->capacity};
    while (!try_to_allocate(state, &result))
        result.capacity = int_max(result.capacity / GROWTH_FACTOR, described->sizes[result.axis]);
    return result;
}

void rt_state_replace(rt_state *state, rt_state_value *next, bool keeps_spare)
{
    rt_buffer *old = state->now.tensor.buffer;
    if (keeps_spare && old && state->now.tensor.device == RT_CPU && !is_shared(old)) {
        rt_buffer_release(state->spare);
        state->spare = rt_buffer_retain(old);
    }
    rt_state_value_clear(&state->now);
    state->now = *next;
    *next = (rt_state_value){0};
}

void rt_state_make_contiguous_on_host(rt_state *state)
{
    const rt_tensor *now = &state->now.tensor;
    if (now->device == RT_CPU && rt_tensor_is_contiguous(now) && !is_shared(now->buffer))
        return;
    rt_tensor source = *now;
    if (now->device != RT_CPU) {
        source = rt_tensor_on_device(now, RT_CPU);
        rt_buffer_defer(scratch(), source.buffer);
    }
    rt_state_value plain = rt_state_allocate(state, &source, &(rt_state_value){0});
    rt_tensor_copy(&plain.tensor, &source);
    rt_state_replace(state, &plain, false);
}

const void *rt_state_move(rt_state *state, int64_t device)
{
    if (state->now.tensor.device != device) {
        rt_state_value moved = {.tensor = rt_tensor_on_device(&state->now.tensor, device)};
        rt_state_replace(state, &moved, false);
    }
    return state->now.tensor.data;
}

static int64_t capacity_for(const rt_append *append, const rt_tensor *described)
{
    int64_t length = described->sizes[append->axis];
    rt_tensor slice = with_size(described, append->axis, 1);
    int64_t max_reservable = MAX_RESERVED_BYTES / int_max((int64_t)rt_tensor_bytes(&slice), 1);
    if (append->kind != RT_GROWS)
        return length;
    bool is_on_gpu = described->device != RT_CPU;
    if (!is_on_gpu && append->max_length >= length && append->max_length <= max_reservable)
        return append->max_length;
    int64_t capacity = int_max(int_min(length, INT64_MAX / GROWTH_FACTOR) * GROWTH_FACTOR,
                               int_min(MIN_UNBOUNDED_CAPACITY, max_reservable));
    if (is_on_gpu)
        capacity =
            int_max(int_min(length, INT64_MAX / 2) * 2, int_min(MIN_GPU_CAPACITY, max_reservable));
    return append->max_length >= length ? int_min(capacity, append->max_length) : capacity;
}

void rt_state_append(rt_state *state, const rt_tensor *described, int64_t first, int64_t end,
                     int threads)
{
    int axis = state->append->axis;
    const rt_state_value *now = &state->now;
    int64_t old_length = now->tensor.sizes[axis];
    int64_t capacity = now->capacity && now->axis == axis ? now->capacity : old_length;
    if (capacity < described->sizes[axis] || (first < end && is_shared(now->tensor.buffer))) {
        state->next = rt_state_allocate(
            state, described,
            &(rt_state_value){.axis = axis, .capacity = capacity_for(state->append, described)});
        rt_copy_prefix(&state->next.tensor, &now->tensor, axis, threads);
        return;
    }
    if (first < int_min(end, old_length)) {
        rt_tensor part = rt_tensor_slice(&now->tensor, axis, first, int_min(end, old_length));
        rt_tensor saved = rt_device_allocate_like(&part, part.device);
        /* Empty until the copy succeeds. */
        state->overwritten = rt_tensor_slice(&saved, axis, 0, 0);
        state->overwritten.buffer = saved.buffer;
        state->first_overwritten = first;
        rt_device_copy(&saved, &part);
        state->overwritten = saved;
    }
    state->next = rt_state_value_share(now);
    state->next.tensor.sizes[axis] = described->sizes[axis];
    state->next.axis = axis;
    state->next.capacity = capacity;
}

void rt_state_end_step(rt_state *state, bool failed)
{
    const rt_tensor *saved = &state->overwritten;
    if (failed && saved->buffer) {
        int axis = state->next.axis;
        rt_tensor part = rt_tensor_slice(&state->now.tensor, axis, state->first_overwritten,
                                         state->first_overwritten + saved->sizes[axis]);
        rt_device_copy(&part, saved);
    }
    rt_buffer_release(saved->buffer);
    state->overwritten.buffer = NULL;
    if (!failed && state->next.tensor.buffer)
        rt_state_replace(state, &state->next, !state->append);
    if (state->next.tensor.buffer)
        rt_state_value_clear(&state->next);
    state->append = NULL;
    state->is_written = false;
}

void rt_state_clear(rt_state *state)
{
    rt_state_value_clear(&state->now);
    rt_buffer_release(state->spare);
    state->spare = NULL;
}

typedef struct copy_job {
    char *to;
    const char *from;
    int64_t to_stride; /* The strides and `run` are in bytes. */
    int64_t from_stride;
    int64_t run; /* The length of each contiguous piece. */
    int64_t bytes;
} copy_job;

static void copy_piece(void *context, int64_t task, int thread)
{
    (void)thread;
    const copy_job *job = context;
    int64_t end = int_min((task + 1) * COPY_TASK_BYTES, job->bytes);
    for (int64_t at = task * COPY_TASK_BYTES, count = 0; at < end; at += count) {
        int64_t row = at / job->run;
        int64_t within = at % job->run;
        count = int_min(job->run - within, end - at);
        memcpy(job->to + row * job->to_stride + within, job->from + row * job->from_stride + within,
               (size_t)count);
    }
}

void rt_copy_prefix(const rt_tensor *to, const rt_tensor *from, int axis, int threads)
{
    if (to->device != RT_CPU) {
        rt_tensor start = rt_tensor_slice(to, axis, 0, from->sizes[axis]);
        rt_device_copy(&start, from);
        return;
    }
    int64_t size = element_bytes(from);
    int outer = axis > 0 ? axis - 1 : 0;
    copy_job job = {to->data,
                    from->data,
                    to->strides[outer] * size,
                    from->strides[outer] * size,
                    from->sizes[axis] * from->strides[axis] * size,
                    (int64_t)rt_tensor_bytes(from)};
    rt_parallel_for(threads, (job.bytes + COPY_TASK_BYTES - 1) / COPY_TASK_BYTES, copy_piece, &job);
}
