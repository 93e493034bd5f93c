/* Calling a compiled function. A call that an existing variant accepts (a hit) takes no lock. */
#include "jit/call/call.h"

#include "base/error.h"
#include "frontend/foreign/foreign.h"
#include "frontend/trace/trace.h"
#include "jit/call/apply_effects.h"
#include "jit/call/explain_miss.h"
#include "jit/compile/backward_pass.h"
#include "jit/compile/compile.h"
#include "jit/compile/hot_sizes.h"
#include "jit/compile/stale_variants.h"
#include "jit/function/process_gate.h"
#include "jit/inspect/record_sizes.h"
#include "runtime/call.h"

static _Thread_local dg_call_info last_call = {.variant = -1};

const dg_call_info *dg_last_call(void)
{
    return &last_call;
}

/* A read-side critical section: while one is open, dg_refresh frees nothing that is reachable from
 * the function's selector. */
typedef struct read_section {
    dg_function *function; /* NULL unless it is open. */
    bool served;
} read_section;

static const rt_variant_selector *read_section_open(read_section *self, dg_function *function)
{
    self->function = function;
    atomic_fetch_add(&function->uses_begun, 1);
    return function->selector;
}

static void read_section_close(read_section *self)
{
    dg_function *function = self->function;
    if (function)
        atomic_fetch_add(self->served ? &function->calls_served : &function->other_uses_ended, 1);
    self->function = NULL;
}

#define READ_SECTION(name) read_section name __attribute__((cleanup(read_section_close))) = {0}

/* Counts the parts of composite inputs, plus the inputs and parts that are scalar numbers. */
static int64_t count_numbers_and_parts(dg_tensor *const *inputs, int input_count)
{
    int64_t count = 0;
    for (int i = 0; i < input_count; i++) {
        for (int part = 0; inputs[i] && part < inputs[i]->part_count; part++)
            count += 1 + inputs[i]->parts[part].tensor->is_number;
        count += inputs[i] && inputs[i]->is_number;
    }
    return count;
}

static int64_t read_extra(const rt_invocation *invocation, const rt_extra *wanted,
                          dg_tensor *const *inputs, int input_count)
{
    if (wanted->kind == RT_EXTRA_NUMBER_AND_PART_COUNT)
        return count_numbers_and_parts(inputs, input_count);
    if (wanted->kind == RT_EXTRA_AUTOGRAD)
        return wanted->index < 0
                   ? inputs_bypass_autograd(inputs, input_count)
                   : effects_fit_call(&invocation->selector->routes.items[wanted->index], inputs,
                                      input_count);
    if (wanted->kind != RT_EXTRA_IS_NUMBER)
        return rt_invocation_compute_extra(invocation, wanted);
    const dg_tensor *tensor =
        arguments_find(inputs, &invocation->selector->slots.items[wanted->slot]);
    return tensor && tensor->is_number;
}

/* The fast path. Binds the invocation in one pass if every input is a real, non-composite tensor
 * that bypasses autograd, and the guards need to know no more than that. */
static bool bind_fast_path(rt_invocation *invocation, dg_tensor *const *inputs, int input_count)
{
    const rt_variant_selector *selector = invocation->selector;
    if (!selector->fast_path_extras || selector->slots.count != input_count)
        return false;
    const rt_tensor **tensors = invocation->tensors;
    for (int i = 0; i < input_count; i++) {
        const dg_tensor *tensor = inputs[i];
        if (!tensor || tensor->poison || tensor->value || tensor->is_number || !tensor->storage ||
            !tensor_always_bypasses_autograd(tensor))
            return false;
        tensors[i] = &tensor->plain;
    }
    invocation->extras = selector->fast_path_extras;
    return true;
}

/* A missing, fake or poison tensor matches no route. */
static void bind_any_call(rt_invocation *invocation, dg_tensor *const *inputs, int input_count)
{
    static const rt_tensor absent = {.dtype = -1};
    const rt_variant_selector *selector = invocation->selector;
    for (int slot = 0; slot < selector->slots.count; slot++) {
        const dg_tensor *tensor = arguments_find(inputs, &selector->slots.items[slot]);
        invocation->tensors[slot] =
            tensor && !tensor->poison && !tensor->value ? &tensor->plain : &absent;
    }
    for (int i = 0; i < selector->extras.count; i++)
        invocation->extras[i] =
            read_extra(invocation, &selector->extras.items[i], inputs, input_count);
}

static const rt_route *find_route(rt_invocation *invocation, const rt_variant_selector *selector,
                                  dg_tensor *const *inputs, int input_count)
{
    if (!selector)
        return NULL;
    rt_invocation_bind(invocation, selector);
    if (!bind_fast_path(invocation, inputs, input_count))
        bind_any_call(invocation, inputs, input_count);
    return rt_invocation_select(invocation);
}

/* Takes the function's lock and compiles for the call. If `inputs` is NULL, it compiles only if
 * there is no variant yet. */
static dg_call_info handle_miss(dg_function *function, dg_tensor *const *inputs)
{
    RT_INVOCATION(invocation, function->invocation_pool);
    CATCH(handler)
        raise_again();
    function_lock(function);
    stale_drop_if_any(function);
    int count = function->model->info.input_count;
    /* Another thread may have compiled a matching variant while this one waited for the lock. */
    if (inputs ? find_route(&invocation, function->selector, inputs, count) != NULL
               : function->variants.count > 0)
        return (dg_call_info){0};
    rt_miss miss = explain_miss(function, inputs);
    dg_call_info call = compile_for_call(function, inputs, &miss);
    ENSURE(!inputs || find_route(&invocation, function->selector, inputs, count));
    return call;
}

/* Compiles until a route accepts the call. It repeats only if dg_refresh intervenes. */
static const rt_route *route_for_call(read_section *section, rt_invocation *invocation,
                                      dg_function *function, dg_tensor *const *inputs,
                                      dg_call_info *call)
{
    static dg_tensor *const no_inputs[1];
    inputs = inputs ? inputs : no_inputs;
    if (function->record_file >= 0)
        record_call(function, inputs);
    stale_drop_if_any(function);
    for (;;) {
        const rt_route *route = find_route(invocation, read_section_open(section, function), inputs,
                                           function->model->info.input_count);
        if (route) {
            call->variant = route->variant;
            return route;
        }
        read_section_close(section);
        *call = handle_miss(function, inputs);
    }
}

static bool has_fake(dg_tensor *const *inputs, int count)
{
    for (int i = 0; i < count; i++) {
        if (dg_is_fake(inputs[i]))
            return true;
    }
    return false;
}

static rt_run_settings settings_of(const dg_function *function, const rt_session_call *session)
{
    return (rt_run_settings){function->device, function->options.threads, function->options.profile,
                             session};
}

static void note_served(read_section *section, const rt_invocation *invocation,
                        const rt_route *route, dg_call_info call)
{
    if (section->function->hot)
        hot_sizes_note(section->function->hot, route, invocation);
    last_call = call;
    section->served = true;
}

/* The gradient of a call is a call of the variant's backward function. */
static void differentiate_call(const grad_node *node, const grad_step *step)
{
    backward_call call = backward_pass_begin(node, step);
    if (dg_call(call.function, call.arguments, call.gradients) != DG_OK)
        raise_again();
    backward_pass_end(node, step, call.gradients);
}

static grad_node *begin_effects(const rt_route *route, dg_tensor *const *inputs)
{
    grad_node *node = effects_before_run(route, inputs);
    if (node) {
        node->kind = GRAD_CALLBACK;
        node->differentiate = differentiate_call;
    }
    return node;
}

dg_status dg_call(dg_function *function, dg_tensor *const *inputs, dg_tensor **outputs)
{
    READ_SECTION(section);
    RT_INVOCATION(invocation, function ? function->invocation_pool : NULL);
    CATCH(handler)
        return model_poison_outputs(function ? function->model : NULL, outputs);
    EXPECT_NOT_NULL(function);
    model_expect_arrays(function->model, inputs, outputs);
    if (trace_graph() || has_fake(inputs, function->model->info.input_count)) {
        /* Inside another function's trace, or in fake mode, this function is inlined. */
        compiling_expect_uninterrupted();
        model_run(function->model, inputs, outputs);
        return DG_OK;
    }
    dg_call_info call = {0};
    const rt_route *route = route_for_call(&section, &invocation, function, inputs, &call);
    rt_run_settings settings = settings_of(function, NULL);
    grad_node *node = begin_effects(route, inputs);
    rt_invocation_run(&invocation, route, &settings);
    effects_after_run(&invocation, route, inputs, node, outputs);
    note_served(&section, &invocation, route, call);
    return DG_OK;
}

static void expect_call_arrays(const dg_function *function, const void *inputs, const void *outputs)
{
    EXPECT_NOT_NULL(function);
    if (function->model->info.input_count > 0)
        EXPECT_NOT_NULL(inputs);
    if (function->model->info.output_count > 0)
        EXPECT_NOT_NULL(outputs);
}

static dg_status call_into(dg_function *function, dg_tensor *const *inputs, dg_buffer *outputs,
                           const rt_session_call *session)
{
    READ_SECTION(section);
    RT_INVOCATION(invocation, function ? function->invocation_pool : NULL);
    CATCH(handler)
        return error_status();
    expect_call_arrays(function, inputs, outputs);
    if (trace_graph())
        raise_error(DG_ERROR_ARGUMENT, "a trace has no data to write to buffers; use dg_call");
    dg_call_info call = {0};
    const rt_route *route = route_for_call(&section, &invocation, function, inputs, &call);
    rt_run_settings settings = settings_of(function, session);
    grad_node *node = begin_effects(route, inputs);
    rt_invocation_run_into(&invocation, route, &settings, outputs);
    effects_after_run(&invocation, route, inputs, node, NULL);
    note_served(&section, &invocation, route, call);
    return DG_OK;
}

dg_status dg_call_into(dg_function *function, dg_tensor *const *inputs, dg_buffer *outputs)
{
    return call_into(function, inputs, outputs, NULL);
}

/* The route for the buffers, if there is one whose guards need no more than a buffer describes. */
static const rt_route *route_for_buffers(read_section *section, rt_invocation *invocation,
                                         dg_function *function, const dg_buffer *inputs)
{
    int count = function->model->info.input_count;
    stale_drop_if_any(function);
    const rt_variant_selector *selector = read_section_open(section, function);
    if (!selector || !selector->fast_path_extras || selector->slots.count != count ||
        function->record_file >= 0 || trace_graph())
        return NULL;
    rt_invocation_bind(invocation, selector);
    rt_invocation_bind_buffers(invocation, inputs);
    invocation->extras = selector->fast_path_extras;
    const rt_route *route = rt_invocation_select(invocation);
    const call_effects *effects = route ? route->effects : NULL;
    return effects && !effects->is_simple ? NULL : route;
}

/* Which inputs are scalar numbers, which a dg_buffer cannot say. In a foreign tracer's model that
 * is the same for all variants, so it is read from the first route. For any other model, none is.
 * Needs an open read section. */
static const bool *find_number_inputs(const dg_function *function)
{
    int count = function->model->info.input_count;
    bool *are_numbers = ARENA_ARRAY(scratch(), bool, count);
    const rt_variant_selector *selector = function->selector;
    if (!captured_model_of(function->model) || !selector || selector->routes.count == 0)
        return are_numbers;
    const rt_route *route = &selector->routes.items[0];
    for (int i = 0; route->spec_count == count && i < count; i++)
        are_numbers[i] = route->specs[i].is_number;
    return are_numbers;
}

static dg_status call_with_wrapped_buffers(dg_function *function, const dg_buffer *inputs,
                                           const bool *are_numbers, dg_buffer *outputs,
                                           const rt_session_call *session)
{
    int count = function->model->info.input_count;
    dg_tensor **tensors = ARENA_ARRAY(scratch(), dg_tensor *, count);
    if (dg_scope_begin() != DG_OK)
        raise_again();
    for (int i = 0; i < count; i++) {
        const dg_buffer *each = &inputs[i];
        tensors[i] =
            dg_tensor_wrap(each->dtype, each->rank, each->sizes, each->strides, each->data);
        if (are_numbers[i] && each->rank == 0 && !tensors[i]->poison)
            tensors[i]->is_number = true;
    }
    dg_status status = call_into(function, tensors, outputs, session);
    dg_status first = dg_scope_end();
    return first == DG_OK ? status : first;
}

dg_status function_call_buffers(dg_function *function, const dg_buffer *inputs, dg_buffer *outputs,
                                const rt_session_call *session)
{
    READ_SECTION(section);
    RT_INVOCATION(invocation, function ? function->invocation_pool : NULL);
    CATCH(handler)
        return error_status();
    expect_call_arrays(function, inputs, outputs);
    const rt_route *route = route_for_buffers(&section, &invocation, function, inputs);
    if (!route) {
        const bool *are_numbers = find_number_inputs(function);
        read_section_close(&section);
        return call_with_wrapped_buffers(function, inputs, are_numbers, outputs, session);
    }
    rt_run_settings settings = settings_of(function, session);
    rt_invocation_run_into(&invocation, route, &settings, outputs);
    note_served(&section, &invocation, route, (dg_call_info){.variant = route->variant});
    return DG_OK;
}

dg_status dg_call_buffers(dg_function *function, const dg_buffer *inputs, dg_buffer *outputs)
{
    return function_call_buffers(function, inputs, outputs, NULL);
}

dg_status dg_prepare(dg_function *function, dg_tensor *const *inputs)
{
    CATCH(handler)
        return error_status();
    EXPECT_NOT_NULL(function);
    if (trace_graph())
        raise_error(DG_ERROR_ARGUMENT, "a function cannot be prepared inside a trace");
    handle_miss(function, inputs);
    return DG_OK;
}

dg_status function_select(dg_function *function, dg_tensor *const *inputs, int repeats, int *chosen)
{
    READ_SECTION(section);
    RT_INVOCATION(invocation, function ? function->invocation_pool : NULL);
    CATCH(handler)
        return error_status();
    EXPECT_NOT_NULL(function);
    EXPECT_NOT_NULL(chosen);
    int count = function->model->info.input_count;
    if (count > 0)
        EXPECT_NOT_NULL(inputs);
    stale_drop_if_any(function);
    const rt_variant_selector *selector = read_section_open(&section, function);
    const rt_route *route = NULL;
    do
        route = find_route(&invocation, selector, inputs, count);
    while (--repeats > 0);
    *chosen = route ? route->variant : -1;
    return DG_OK;
}
