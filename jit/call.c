/* Calling a compiled function. A hit takes no lock. */
#include "base/error.h"
#include "base/memory.h"
#include "frontend/trace.h"
#include "jit/compile.h"
#include "jit/dispatcher.h"
#include "jit/record.h"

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

static const void *input_data(const input_form *form, const rt_tensor *tensor)
{
    if (form->layout != LAYOUT_COPIED || rt_tensor_is_contiguous(tensor))
        return tensor->data;
    rt_tensor copy = rt_tensor_allocate(form->dtype, form->rank, tensor->sizes);
    rt_buffer_defer(scratch(), copy.buffer);
    rt_tensor_copy(&copy, tensor);
    return copy.data;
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

static void wrap_results(const results *made, dg_tensor **outputs)
{
    CATCH(frame) {
        release_results(made);
        raise_again();
    }
    for (int i = 0; i < made->count; i++)
        outputs[i] = tensor_from_plain(&made->tensors[i]);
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
    for (int i = 0; i < given; i++)
        data[i] = input_data(&code->plan->forms[i], view->tensors[chosen->slots[i]]);
    for (int i = 0; i < code->captures.count; i++)
        data[given + i] = code->captures.items[i];
    rt_program_run(code->program, &(rt_call){symbols, data, made.tensors, function->options.threads,
                                             .profile = function->options.profile});
    wrap_results(&made, outputs);
}

static dg_tensor *const no_inputs[1];

dg_status dg_call(dg_function *function, dg_tensor *const *inputs, dg_tensor **outputs)
{
    CATCH(frame)
        return model_fail(function ? function->model : NULL, outputs);
    expect_pointer(function, "function");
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
    expect_pointer(function, "function");
    expect_pointer(chosen, "variant");
    if (function->model->info.input_count > 0)
        expect_pointer((const void *)inputs, "inputs");
    const route *found = NULL;
    dispatch_view view;
    do
        found = find_route(function, inputs, &view);
    while (--repeats > 0);
    *chosen = found ? found->variant->info.id : -1;
    return DG_OK;
}
