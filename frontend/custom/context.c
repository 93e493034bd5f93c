#include "frontend/custom/context.h"

#include "base/error.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/trace.h"
#include "runtime/device.h"

static _Thread_local int alias_refusals;

static void allow_aliases(void *refusals)
{
    --*(int *)refusals;
}

void context_refuse_aliases(void)
{
    alias_refusals++;
    arena_defer(scratch(), allow_aliases, &alias_refusals);
}

static void end_scope(void *context)
{
    tensor_context *own = context;
    if (own->scope)
        scope_end_through(own->scope);
    own->scope = NULL;
}

static void finish(dg_op_context *call)
{
    tensor_context *own = call->frontend;
    if (!call->error && own->scope && scope_first_error(own->scope))
        call->error = error_clone(scope_first_error(own->scope));
    end_scope(own);
}

static tensor_context *tensor_context_of(dg_op_context *call)
{
    EXPECT_NOT_NULL(call);
    if (!call->frontend) {
        tensor_context *own = ARENA_NEW(call->arena, tensor_context);
        own->first_unbacked = -1;
        arena_defer(call->arena, end_scope, own);
        call->frontend = own;
        call->finish = finish;
    }
    return call->frontend;
}

dg_op_context *rule_begin(const custom_args *args, rt_role role)
{
    modes_hold(modes_now());
    dg_op_context *call = ARENA_NEW(scratch(), dg_op_context);
    *call = (dg_op_context){args->op, .arena = scratch()};
    tensor_context *own = tensor_context_of(call);
    own->args = args;
    own->role = role;
    own->scope = scope_begin_model();
    return call;
}

dg_tensors rule_end(dg_op_context *call, dg_status status)
{
    tensor_context *own = call->frontend;
    rt_context_end(call, status, own->role == RT_FAKE_RULE ? "fake rule" : "gradient");
    dg_tensor **results =
        ARENA_COPY(scope_arena(), dg_tensor *, own->returned.items, own->returned.count);
    for (int i = 0; i < own->returned.count; i++) {
        if (results[i])
            scope_adopt(tensor_retain(results[i]));
    }
    return (dg_tensors){own->returned.count, results};
}

static bool lies_in(const rt_tensor *result, const dg_kernel_arg *arg)
{
    return arg->kind == DG_VALUE_TENSOR && (uintptr_t)result->data - (uintptr_t)arg->data <
                                               (uintptr_t)arg->count * dg_dtype_size(arg->dtype);
}

static bool is_alias(const dg_op_context *call, const dg_tensor *result)
{
    const tensor_context *own = call->frontend;
    bool found = false;
    for (int i = 0; i < own->returned.count; i++)
        found |= own->returned.items[i]->storage == result->storage;
    for (int i = 0; own->args && i < own->args->operands.count; i++)
        found |= custom_tensor(own->args, i)->storage == result->storage;
    rt_leaf_vec leaves = rt_op_leaves(call->op, call->arguments, call->argument_count);
    for (int i = 0; i < leaves.count; i++)
        found |= lies_in(&result->plain, leaves.items[i].value);
    return found;
}

dg_status dg_op_return(dg_op_context *call, dg_tensor *result)
{
    CATCH(frame)
        return rt_context_note_error(call);
    tensor_context *own = tensor_context_of(call);
    if (!result && own->role == RT_GRADIENT) {
        VEC_PUSH(call->arena, &own->returned, NULL);
        return DG_OK;
    }
    EXPECT_NOT_NULL(result);
    tensor_expect_single(result);
    if (alias_refusals && own->role != RT_GRADIENT && is_alias(call, result))
        raise_error(DG_ERROR_UNDECLARED_ALIAS,
                    "result %d shares memory with an argument or another result, and callers will "
                    "get a copy; return a new tensor",
                    own->returned.count);
    if (call->results) {
        const rt_tensor *data = tensor_expect_data(result);
        rt_device_copy(rt_context_allocate(call, result->dtype, (int)data->rank, data->sizes),
                       data);
    }
    tensor_defer(call->arena, tensor_retain(result));
    VEC_PUSH(call->arena, &own->returned, result);
    return DG_OK;
}

dg_tensor *dg_op_tensor(dg_op_context *call, const dg_kernel_arg *arg)
{
    CATCH(frame) {
        rt_context_note_error(call);
        return tensor_poison();
    }
    tensor_context *own = tensor_context_of(call);
    if (!call->results || !arg || arg->kind != DG_VALUE_TENSOR)
        raise_error(DG_ERROR_ARGUMENT, "dg_op_tensor takes a tensor among a kernel's arguments");
    if (!own->scope)
        own->scope = scope_begin_model();
    rt_tensor plain = rt_tensor_describe(arg->dtype, arg->rank, arg->sizes);
    plain.data = arg->data;
    plain.device = call->device;
    return tensor_from_plain(&plain);
}
