/* Calling a compiled function. A hit takes no lock. */
#include "base/error.h"
#include "base/memory.h"
#include "frontend/trace.h"
#include "jit/compile.h"
#include "jit/dispatcher.h"
#include "jit/record.h"
#include "runtime/device.h"

#define SMALL_OUTPUTS 4

static _Thread_local dg_call_info last_call;

const dg_call_info *dg_last_call(void)
{
    return &last_call;
}

static const route *find_route(dg_function *function, dg_tensor *const *inputs, dispatch_view *view)
{
    const dispatcher *guards = atomic_load_explicit(&function->dispatcher, memory_order_acquire);
    if (!guards)
        return NULL;
    dispatcher_view(guards, inputs, function->model->info.input_count, view);
    int32_t id = guards->select(view->tensors, view->extras);
    return id < 0 ? NULL : &guards->routes.items[id];
}

/* Without inputs, compiles only if there is no variant yet. */
static dg_call_info handle_miss(dg_function *function, dg_tensor *const *inputs)
{
    CATCH(frame)
        raise_again();
    function_lock(function);
    dispatch_view view;
    /* Another thread may have compiled it while this one waited. */
    if (inputs ? find_route(function, inputs, &view) != NULL : function->variants.count > 0)
        return (dg_call_info){0};
    return compile_for_call(function, inputs);
}

/* The data where the program reads it. Unless it `is_copied`, the program knows its strides. */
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

/* The outputs' buffers, which are released whether or not tensors come to share them. */
typedef struct results {
    rt_tensor *tensors;
    int count;
} results;

static void release_results(const results *made)
{
    for (int i = 0; i < made->count; i++)
        rt_buffer_release(made->tensors[i].buffer);
}

static void wrap_results(const results *made, int64_t device, dg_tensor **outputs)
{
    CATCH(frame) {
        release_results(made);
        raise_again();
    }
    for (int i = 0; i < made->count; i++) {
        rt_tensor *result = &made->tensors[i];
        if (result->device != device) {
            rt_tensor moved = rt_tensor_on_device(result, device);
            rt_buffer_release(result->buffer);
            *result = moved;
        }
        outputs[i] = tensor_from_plain(result);
    }
    release_results(made);
}

#define SMALL_OR_SCRATCH(small, type, count)                                                       \
    ((count) <= COUNT_OF(small) ? (small) : ARENA_ARRAY(scratch(), type, count))

static void run_route(const dg_function *function, const route *chosen, const dispatch_view *view,
                      dg_tensor **outputs)
{
    const variant *code = chosen->variant;
    int given = code->plan->form_count;
    int64_t small_symbols[SMALL_CALL];
    const void *small_data[SMALL_CALL];
    rt_tensor small_results[SMALL_OUTPUTS];
    int64_t *symbols = SMALL_OR_SCRATCH(small_symbols, int64_t, code->parameters.count);
    const void **data = SMALL_OR_SCRATCH(small_data, const void *, given + code->captures.count);
    results made = {SMALL_OR_SCRATCH(small_results, rt_tensor, code->info.output_count),
                    code->info.output_count};
    for (int i = 0; i < code->parameters.count; i++)
        symbols[i] = rt_source_read(chosen->parameters[i], view->tensors, view->extras);
    int64_t output_device = RT_CPU;
    for (int i = 0; i < given; i++) {
        const rt_tensor *input = view->tensors[chosen->slots[i]];
        data[i] = input_data(function->device, input, code->plan->forms[i].layout == LAYOUT_COPIED);
        output_device = input->device == RT_CPU ? output_device : input->device;
    }
    for (int i = 0; i < code->captures.count; i++)
        data[given + i] = input_data(function->device, code->captures.items[i], false);
    rt_program_run(code->program,
                   &(rt_call){symbols, data, made.tensors, function->options.threads,
                              .profile = function->options.profile, .device = function->device});
    wrap_results(&made, output_device, outputs);
}

static dg_tensor *const no_inputs[1];

dg_status dg_call(dg_function *function, dg_tensor *const *inputs, dg_tensor **outputs)
{
    CATCH(frame)
        return model_fail(function ? function->model : NULL, outputs);
    EXPECT_GIVEN(function);
    model_expect_arrays(function->model, inputs, outputs);
    inputs = inputs ? inputs : no_inputs;
    if (trace_graph()) {
        /* Inside another function's trace, this one becomes a part of it. */
        model_run(function->model, inputs, outputs);
        return DG_OK;
    }
    if (function->record_file >= 0)
        record_call(function, inputs);
    dispatch_view view;
    dg_call_info call = {0};
    const route *chosen = find_route(function, inputs, &view);
    if (!chosen) {
        call = handle_miss(function, inputs);
        chosen = find_route(function, inputs, &view);
        ENSURE(chosen);
    }
    run_route(function, chosen, &view, outputs);
    call.variant = chosen->variant->info.id;
    last_call = call;
    atomic_fetch_add_explicit(&function->calls, 1, memory_order_relaxed);
    return DG_OK;
}

dg_status dg_prepare(dg_function *function, dg_tensor *const *inputs)
{
    CATCH(frame)
        return error_status();
    if (trace_graph())
        raise_error(DG_ERROR_ARGUMENT, "a function cannot be prepared inside a trace");
    handle_miss(function, inputs);
    return DG_OK;
}

dg_status dg_function_select(dg_function *function, dg_tensor *const *inputs, int repeats,
                             int *chosen)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(function);
    EXPECT_GIVEN(chosen);
    if (function->model->info.input_count > 0)
        EXPECT_GIVEN(inputs);
    const route *found = NULL;
    dispatch_view view;
    do
        found = find_route(function, inputs, &view);
    while (--repeats > 0);
    *chosen = found ? found->variant->info.id : -1;
    return DG_OK;
}
