#include "runtime/control.h"

#include <string.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/integer.h"
#include "runtime/device.h"

/* A loop in progress. Each list holds the references to its tensors. */
typedef struct loop_run {
    const rt_control *control;
    const rt_control_call *call;
    rt_results *results; /* The collected values, in buffers with spare capacity; then the state. */
    rt_results *body_outputs; /* Of the latest iteration. */
    int64_t *symbols;
    rt_tensor *inputs;
} loop_run;

/* A list of `count` tensors without buffers. */
static rt_results *blank_results(arena *owner, const rt_control *control, int count)
{
    rt_results *results = rt_results_new(owner, "a region", control->where);
    for (int i = 0; i < count; i++)
        rt_results_add(results, &(rt_tensor){0});
    return results;
}

/* Moves the tensor to a buffer of its own, of that many bytes. */
static void reallocate(rt_tensor *tensor, size_t bytes, int64_t device)
{
    CATCH(frame)
        raise_again();
    rt_tensor moved = rt_tensor_describe((dg_dtype)tensor->dtype, (int)tensor->rank, tensor->sizes);
    moved.device = device;
    moved.buffer = rt_buffer_defer(scratch(), rt_device_allocate(device, bytes));
    moved.data = moved.buffer->data;
    rt_device_copy(&moved, tensor);
    rt_buffer_release(tensor->buffer);
    *tensor = moved;
    rt_buffer_retain(moved.buffer);
}

/* Appends one iteration's value to `stacked`, whose axis 0 counts the iterations. */
static void collect(const loop_run *run, rt_tensor *stacked, const rt_tensor *value,
                    int64_t iteration)
{
    size_t size_bytes = (size_t)value->rank * sizeof *value->sizes;
    if (iteration == 0)
        memcpy(stacked->sizes + 1, value->sizes, size_bytes);
    if (memcmp(stacked->sizes + 1, value->sizes, size_bytes) != 0)
        raise_at(run->control->where, DG_ERROR_ASSERTION,
                 "what a loop collects must have the same sizes in every iteration");
    int64_t bytes = (int64_t)rt_tensor_bytes(value);
    if (iteration == 0 || stacked->buffer->bytes < (size_t)int_checked_mul(bytes, iteration + 1)) {
        int64_t capacity = run->control->may_stop ? 2 * (iteration + 1) : run->call->integers[0];
        reallocate(stacked, (size_t)int_checked_mul(bytes, capacity), run->call->device);
    }
    rt_tensor destination = *value;
    destination.data = (char *)stacked->data + bytes * iteration;
    rt_device_copy(&destination, value);
    stacked->sizes[0] = iteration + 1;
}

static bool is_true(const rt_tensor *flag)
{
    rt_tensor on_host = rt_tensor_on_device(flag, RT_CPU);
    bool value = *(const unsigned char *)on_host.data != 0;
    rt_buffer_release(on_host.buffer);
    return value;
}

/* Runs one iteration. Returns whether the body asks for another. */
static bool run_iteration(const loop_run *run, int64_t iteration)
{
    CATCH(frame)
        raise_again();
    cancel_point();
    const rt_control *control = run->control;
    rt_tensor *results = run->results->tensors.items;
    rt_tensor *body_outputs = run->body_outputs->tensors.items;
    int64_t *loop_symbols = run->symbols + run->call->integer_count - 1;
    *loop_symbols++ = iteration;
    for (int i = 0; i < control->varying_count; i++)
        loop_symbols[i] =
            run->inputs[control->varying[i] / DG_MAX_RANK].sizes[control->varying[i] % DG_MAX_RANK];
    run->call->run_body(run->call->context, 0, run->symbols, run->inputs, body_outputs);

    bool continues = !control->may_stop || is_true(&body_outputs[control->result_count]);
    for (int i = 0; i < control->collected_count; i++)
        collect(run, &results[i], &body_outputs[i], iteration);
    for (int i = control->collected_count; i < control->result_count; i++) {
        rt_buffer_release(results[i].buffer);
        run->inputs[i - control->collected_count] = results[i] = body_outputs[i];
        body_outputs[i].buffer = NULL;
    }
    for (int i = 0; i < run->body_outputs->tensors.count; i++) {
        rt_buffer_release(body_outputs[i].buffer);
        body_outputs[i].buffer = NULL;
    }
    return continues;
}

static void run_loop(const rt_control *control, const rt_control_call *call, rt_results *results)
{
    CATCH(frame)
        raise_again();
    loop_run run = {
        control,
        call,
        results,
        blank_results(scratch(), control, control->result_count + control->may_stop),
        ARENA_ARRAY(scratch(), int64_t, call->integer_count + control->varying_count),
        ARENA_COPY(scratch(), rt_tensor, call->operands + control->collected_count,
                   control->operand_count - control->collected_count),
    };
    memcpy(run.symbols, call->integers + 1, (size_t)(call->integer_count - 1) * sizeof(int64_t));
    for (int i = 0; i < control->result_count; i++) {
        results->tensors.items[i] = call->operands[i];
        results->tensors.items[i].buffer = NULL;
    }
    int64_t iteration = 0;
    for (bool continues = true; continues && iteration < call->integers[0]; iteration++)
        continues = run_iteration(&run, iteration);

    /* After zero iterations the results alias the operands, whose memory will be reused: copy
     * them. */
    for (int i = 0; i < control->result_count; i++) {
        rt_tensor *result = &results->tensors.items[i];
        if (iteration == 0)
            reallocate(result, rt_tensor_bytes(result), call->device);
        rt_tensor packed =
            rt_tensor_describe((dg_dtype)result->dtype, (int)result->rank, result->sizes);
        memcpy(result->strides, packed.strides, sizeof packed.strides);
    }
}

rt_results *rt_control_run(arena *owner, const rt_control *control, const rt_control_call *call)
{
    rt_results *results = blank_results(owner, control, control->result_count);
    if (control->is_loop) {
        run_loop(control, call, results);
        return results;
    }
    int body = call->integers[0] == 0;
    call->run_body(call->context, body, call->integers + 1,
                   call->operands + rt_control_first_operand(control, body),
                   results->tensors.items);
    return results;
}
