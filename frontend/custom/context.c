#include "frontend/custom/context.h"

#include "base/error.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/trace.h"
#include "runtime/device.h"

static _Thread_local int refuse_aliases_depth;

static void allow_aliases(void *depth)
{
    --*(int *)depth;
}

void context_refuse_aliases(void)
{
    refuse_aliases_depth++;
    arena_defer(scratch(), allow_aliases, &refuse_aliases_depth);
}

static void end_scope(void *context)
{
    tensor_context *state = context;
    if (state->scope)
        scope_end_through(state->scope);
    state->scope = NULL;
}

static void finish(dg_op_context *call)
{
    tensor_context *state = call->frontend;
    if (!call->error && state->scope && scope_first_error(state->scope))
        call->error = error_clone(scope_first_error(state->scope));
    end_scope(state);
}

static tensor_context *tensor_context_of(dg_op_context *call)
{
    EXPECT_NOT_NULL(call);
    if (!call->frontend) {
        tensor_context *state = ARENA_NEW(call->arena, tensor_context);
        state->first_unbacked = -1;
        arena_defer(call->arena, end_scope, state);
        call->frontend = state;
        call->finish = finish;
    }
    return call->frontend;
}

dg_op_context *rule_begin(const custom_args *args, rt_callback_kind role)
{
    modes_set_scoped(modes_now());
    dg_op_context *call = ARENA_NEW(scratch(), dg_op_context);
    *call = (dg_op_context){args->op, .arena = scratch()};
    tensor_context *state = tensor_context_of(call);
    state->args = args;
    state->role = role;
    state->scope = scope_begin_callback();
    return call;
}

dg_tensors rule_end(dg_op_context *call, dg_status status)
{
    tensor_context *state = call->frontend;
    rt_context_end(call, status, state->role == RT_FAKE_RULE ? "fake rule" : "gradient");
    dg_tensor **results =
        ARENA_COPY(scope_arena(), dg_tensor *, state->returned.items, state->returned.count);
    for (int i = 0; i < state->returned.count; i++) {
        if (results[i])
            scope_adopt(tensor_retain(results[i]));
    }
    return (dg_tensors){state->returned.count, results};
}

static bool points_into(const rt_tensor *result, const dg_kernel_arg *arg)
{
    return arg->kind == DG_VALUE_TENSOR && (uintptr_t)result->data - (uintptr_t)arg->data <
                                               (uintptr_t)arg->count * dg_dtype_size(arg->dtype);
}

static bool is_alias(const dg_op_context *call, const dg_tensor *result)
{
    const tensor_context *state = call->frontend;
    bool aliases = false;
    for (int i = 0; i < state->returned.count; i++)
        aliases |= state->returned.items[i]->storage == result->storage;
    for (int i = 0; state->args && i < state->args->operands.count; i++)
        aliases |= custom_tensor(state->args, i)->storage == result->storage;
    rt_leaf_vec leaves = rt_op_leaves(call->op, call->arguments, call->argument_count);
    for (int i = 0; i < leaves.count; i++)
        aliases |= points_into(&result->plain, leaves.items[i].value);
    return aliases;
}

dg_status dg_op_return(dg_op_context *call, dg_tensor *result)
{
    CATCH(frame)
        return rt_context_note_error(call);
    tensor_context *state = tensor_context_of(call);
    if (!result && state->role == RT_GRADIENT) {
        VEC_PUSH(call->arena, &state->returned, NULL);
        return DG_OK;
    }
    EXPECT_NOT_NULL(result);
    tensor_expect_single(result);
    if (refuse_aliases_depth && state->role != RT_GRADIENT && is_alias(call, result))
        raise_error(DG_ERROR_UNDECLARED_ALIAS,
                    "result %d shares memory with an argument or another result, and callers will "
                    "get a copy; return a new tensor",
                    state->returned.count);
    if (call->results) {
        const rt_tensor *data = tensor_expect_data(result);
        rt_device_copy(rt_context_allocate(call, result->dtype, (int)data->rank, data->sizes),
                       data);
    }
    tensor_defer(call->arena, tensor_retain(result));
    VEC_PUSH(call->arena, &state->returned, result);
    return DG_OK;
}

dg_tensor *dg_op_tensor(dg_op_context *call, const dg_kernel_arg *arg)
{
    CATCH(frame) {
        rt_context_note_error(call);
        return tensor_poison();
    }
    tensor_context *state = tensor_context_of(call);
    if (!call->results || !arg || arg->kind != DG_VALUE_TENSOR)
        raise_error(DG_ERROR_ARGUMENT, "dg_op_tensor takes a tensor among a kernel's arguments");
    if (!state->scope)
        state->scope = scope_begin_callback();
    rt_tensor plain = rt_tensor_describe(arg->dtype, arg->rank, arg->sizes);
    plain.data = arg->data;
    plain.device = call->device;
    return tensor_from_descriptor(&plain);
}
