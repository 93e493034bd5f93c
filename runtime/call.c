#include "runtime/call.h"

#include "base/error.h"
#include "runtime/destination.h"
#include "runtime/device.h"
#include "runtime/writes.h"

/* An upper bound on the number of arrays that one invocation allocates. */
#define MAX_OVERFLOW_BLOCKS 16

void rt_invocation_end(rt_invocation *invocation)
{
    for (int i = 0; i < invocation->result_count; i++)
        rt_buffer_release(invocation->results[i].buffer);
    if (invocation->overflow)
        rt_buffer_pool_put_workspace(invocation->buffer_pool, invocation->overflow);
}

void *rt_invocation_alloc_overflow(rt_invocation *invocation, size_t bytes)
{
    ENSURE(invocation->blocks_used < MAX_OVERFLOW_BLOCKS);
    if (!invocation->overflow)
        invocation->overflow =
            rt_buffer_pool_take_workspace(invocation->buffer_pool, MAX_OVERFLOW_BLOCKS);
    return rt_workspace_block(invocation->overflow, invocation->blocks_used++, (int64_t)bytes);
}

void rt_invocation_bind_buffers(rt_invocation *invocation, const dg_buffer *inputs)
{
    int count = invocation->selector->slots.count;
    rt_tensor *tensors = RT_INVOCATION_ARRAY(invocation, rt_tensor, count);
    for (int i = 0; i < count; i++) {
        const dg_buffer *input = &inputs[i];
        rt_tensor_init_over(&tensors[i], input->dtype, input->rank, input->sizes, input->strides,
                            input->data);
        invocation->tensors[i] = &tensors[i];
    }
}

int64_t rt_invocation_compute_extra(const rt_invocation *invocation, const rt_extra *extra)
{
    if (extra->kind == RT_EXTRA_OVERLAPS) {
        const rt_route *route = &invocation->selector->routes.items[extra->index];
        return rt_overlaps_as_traced(route, invocation->tensors, route->slots);
    }
    return rt_tensor_integer(invocation->tensors[extra->slot], extra->index);
}

/* The input's data, on the program's device. With `is_copied` (LAYOUT_COPIED) it is made
 * contiguous; otherwise the program knows its strides. */
static const void *input_data(int64_t device, const rt_tensor *tensor, bool is_copied)
{
    if (tensor->device != RT_CPU && tensor->device != device)
        raise_error(DG_ERROR_DEVICE, "an input is on %s, and the function runs on %s",
                    rt_device_name(tensor->device), rt_device_name(device));
    if (device == RT_CPU && (!is_copied || rt_tensor_is_contiguous(tensor)))
        return tensor->data;
    rt_tensor source = *tensor;
    if (!is_copied) {
        source.rank = source.strides[0] = 1;
        source.sizes[0] = rt_tensor_span(tensor);
    }
    rt_tensor ready = rt_tensor_on_device(&source, device);
    rt_buffer_defer(scratch(), ready.buffer);
    return ready.data;
}

/* If the input is a session state that a GPU program appends to, moves it to the GPU for good and
 * returns its address. Otherwise NULL. */
static const void *resident_data(const rt_run_settings *settings, int spec)
{
    const rt_session_call *session = settings->device == RT_CPU ? NULL : settings->session;
    for (int i = 0; session && i < session->state_count; i++)
        if (session->states[i].append && session->states[i].append->input == spec)
            return rt_state_move(&session->states[i], settings->device);
    return NULL;
}

/* Leaves the results on the program's device. `destinations` may be NULL. */
static void run_program(rt_invocation *invocation, const rt_route *route,
                        const rt_run_settings *settings, dg_buffer *destinations)
{
    int result_count = rt_program_host(route->program)->output_count;
    int64_t *symbols = RT_INVOCATION_ARRAY(invocation, int64_t, route->parameters.count);
    const void **data =
        RT_INVOCATION_ARRAY(invocation, const void *, route->spec_count + route->captured_count);
    invocation->results = RT_INVOCATION_ARRAY(invocation, rt_tensor, result_count);
    for (int i = 0; i < route->parameters.count; i++)
        symbols[i] =
            rt_source_read(route->parameters.items[i], invocation->tensors, invocation->extras);
    for (int i = 0; i < route->spec_count; i++) {
        data[i] = resident_data(settings, i);
        if (!data[i])
            data[i] = input_data(settings->device, invocation->tensors[route->slots[i]],
                                 route->specs[i].layout == LAYOUT_COPIED);
    }
    for (int i = 0; i < route->captured_count; i++)
        data[route->spec_count + i] =
            input_data(settings->device, route->captured_storages[i], false);
    rt_expect_writable(invocation, route);
    rt_program_run(route->program,
                   &(rt_call){symbols, data, invocation->results, settings->threads,
                              .profile = settings->profile, .device = settings->device,
                              .destinations = destinations,
                              .destination_count = destinations ? route->output_count : 0,
                              .session = settings->session});
    invocation->result_count = result_count;
}

static void download_results(rt_invocation *invocation)
{
    for (int i = 0; i < invocation->result_count; i++) {
        rt_tensor moved = rt_tensor_on_device(&invocation->results[i], RT_CPU);
        rt_buffer_release(invocation->results[i].buffer);
        invocation->results[i] = moved;
    }
}

void rt_invocation_run(rt_invocation *invocation, const rt_route *route,
                       const rt_run_settings *settings)
{
    run_program(invocation, route, settings, NULL);
    rt_write_back(invocation, route);
    if (settings->device == RT_CPU)
        return;
    for (int i = 0; i < route->spec_count; i++) {
        if (invocation->tensors[route->slots[i]]->device != RT_CPU)
            return;
    }
    download_results(invocation);
}

static bool is_written(const rt_route *route, int spec)
{
    return route->write_count > 0 && route->writes[spec].count > 0;
}

/* A session presents its states to the guards as contiguous. States that the program appends to are
 * used in place, and the others are made contiguous here. */
static void bind_states(rt_invocation *invocation, const rt_route *route,
                        const rt_session_call *session)
{
    const rt_host_program *host = rt_program_host(route->program);
    for (int i = 0; i < host->append_count; i++) {
        const rt_append *append = &host->appends[i];
        rt_state *state =
            append->output < route->output_count ? session->by_output[append->output] : NULL;
        if (state && append->input < route->spec_count && !is_written(route, append->input) &&
            route->specs[append->input].layout <= LAYOUT_COPIED &&
            invocation->tensors[route->slots[append->input]]->data == state->now.tensor.data &&
            (state->now.axis == append->axis || state->now.capacity == 0))
            state->append = append;
    }
    for (int i = 0; i < session->state_count; i++) {
        rt_state *state = &session->states[i];
        for (int spec = 0; !state->append && spec < route->spec_count; spec++) {
            const rt_tensor **bound = &invocation->tensors[route->slots[spec]];
            if ((*bound)->data != state->now.tensor.data ||
                (!is_written(route, spec) && state->now.tensor.device == RT_CPU &&
                 rt_tensor_is_contiguous(&state->now.tensor)))
                continue;
            rt_state_make_contiguous_on_host(state);
            state->is_written = is_written(route, spec);
            *bound = &state->now.tensor;
        }
        if (!state->append && state->now.tensor.device != RT_CPU)
            rt_state_make_contiguous_on_host(state);
    }
}

static bool is_appended_in_place(const rt_run_settings *settings, int output)
{
    const rt_state *state = settings->session ? settings->session->by_output[output] : NULL;
    return state && state->append;
}

void rt_invocation_run_into(rt_invocation *invocation, const rt_route *route,
                            const rt_run_settings *settings, dg_buffer *outputs)
{
    int count = route->output_count;
    if (settings->session)
        bind_states(invocation, route, settings->session);
    rt_destinations_expect_distinct(outputs, count);
    for (int i = 0; i < route->spec_count; i++)
        rt_destinations_expect_no_overlap(outputs, count, invocation->tensors[route->slots[i]],
                                          route->specs[i].name);
    for (int i = 0; i < route->captured_count; i++)
        rt_destinations_expect_no_overlap(outputs, count, route->captured_storages[i],
                                          "a captured tensor");
    run_program(invocation, route, settings, outputs);
    for (int i = 0; i < count; i++)
        if (!is_appended_in_place(settings, i))
            rt_destination_fill(outputs, i, &invocation->results[i]);
    rt_write_back(invocation, route);
}
