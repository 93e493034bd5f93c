/* The arguments of a call. */
#include "frontend/dispatch/op.h"

#include <string.h>

op_arg arg_tensor(dg_tensor *tensor)
{
    return (op_arg){.kind = ARG_TENSOR, .tensor = tensor};
}

op_arg arg_optional(dg_tensor *tensor)
{
    return (op_arg){.kind = ARG_OPTIONAL, .tensor = tensor};
}

op_arg arg_tensors(dg_tensors tensors)
{
    return (op_arg){.kind = ARG_TENSORS, .tensors = tensors};
}

op_arg arg_size(sym size)
{
    return (op_arg){.kind = ARG_INT, .integer = size};
}

op_arg arg_int(int64_t value)
{
    return arg_size(sym_const(value));
}

op_arg arg_ints(const dg_shape *list)
{
    return (op_arg){.kind = ARG_INTS, .list = *list};
}

op_arg arg_real(double value)
{
    return (op_arg){.kind = ARG_REAL, .real = value};
}

dg_tensors op_arg_tensors(const op_arg *arg)
{
    if (arg->kind == ARG_TENSORS)
        return arg->tensors;
    bool has_one = arg->kind == ARG_TENSOR || (arg->kind == ARG_OPTIONAL && arg->tensor);
    return (dg_tensors){has_one, &arg->tensor};
}

dg_tensor **op_arg_mutable_tensors(arena *owner, op_arg *arg)
{
    if (arg->kind != ARG_TENSORS)
        return &arg->tensor;
    dg_tensor **items = ARENA_COPY(owner, dg_tensor *, arg->tensors.items, arg->tensors.count);
    arg->tensors.items = items;
    return items;
}

dg_tensors op_tensors(const op_call *call, uint64_t args)
{
    VEC(dg_tensor *) selected = {0};
    for (int arg = 0; arg < call->arg_count; arg++) {
        bool is_selected = args >> (arg < 64 ? arg : 63) & 1;
        dg_tensors tensors = is_selected ? op_arg_tensors(&call->args[arg]) : (dg_tensors){0};
        for (int i = 0; i < tensors.count; i++)
            VEC_PUSH(scratch(), &selected, tensors.items[i]);
    }
    return (dg_tensors){selected.count, selected.items};
}

bool op_is_operand(const op_call *call, const dg_tensor *tensor)
{
    for (int arg = 0; arg < call->arg_count; arg++) {
        dg_tensors tensors = op_arg_tensors(&call->args[arg]);
        for (int i = 0; i < tensors.count; i++) {
            if (tensors.items[i] == tensor)
                return true;
        }
    }
    return false;
}

const char *op_short_name(const op_def *op)
{
    const char *start = strrchr(op->name, ':') + 1;
    return arena_strndup(scratch(), start, strcspn(start, "."));
}
