/* The ops that write to a tensor. */
#include "frontend/ops/common/composites.h"
#include "frontend/ops/mutation/forms.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/trace.h"

/* The value must already have the target's dtype and sizes. */
static dg_tensor *assign(const op_call *call, dg_tensor *target, dg_tensor *value)
{
    dg_tensor *both[] = {target, trace_admit(value)};
    bool is_recorded = history_should_record((dg_tensors){2, both});
    grad_edge edge = is_recorded ? history_edge(both[1]) : (grad_edge){0};
    tensor_write(target, both[1]);
    trace_note_op("aten::copy_", both, 2, both, 1);
    if (is_recorded)
        history_note_write(target, edge, call->op->name);
    return scope_adopt(tensor_retain(target));
}

static dg_tensor *assign_broadcast(const op_call *call, dg_tensor *value)
{
    dg_tensor *target = call->args[0].tensor;
    require_broadcast_to(&value->shape, &target->shape);
    value = dg_to(value, target->dtype);
    return assign(call, target, dg_expand(value, sizes_of(target)));
}

static void compose_copy(const op_call *call, dg_tensor **results)
{
    results[0] = assign_broadcast(call, call->args[1].tensor);
}

static void compose_fill(const op_call *call, dg_tensor **results)
{
    expect_rank(call, 1, 0);
    compose_copy(call, results);
}

static void compose_zero(const op_call *call, dg_tensor **results)
{
    results[0] = assign_broadcast(call, dg_zeros(DG_NO_SIZES, op_dtype(call, 0)));
}

static dg_tensor *apply_into(const op_call *call, op_arg *args, int count, dg_tensor *target)
{
    const op_def *functional = op_find(call->op->traits);
    ENSURE(functional);
    dg_tensor *value = op_apply(op_internal_caller, functional, args, count);
    if (dtype_kind(value->dtype) > dtype_kind(target->dtype))
        raise_error(DG_ERROR_DTYPE, "%s gives %s, which cannot be stored in %s; convert it first",
                    call->op->name, dg_dtype_name(value->dtype), dg_dtype_name(target->dtype));
    require_sizes(value, sizes_of(target),
                  arena_format(scratch(), "the result of %s", call->op->name));
    return assign(call, target, dg_to(value, target->dtype));
}

void compose_in_place(const op_call *call, dg_tensor **results)
{
    dg_tensor *target = call->args[0].tensor;
    op_arg *args = ARENA_COPY(scratch(), op_arg, call->args, call->arg_count);
    /* The gradient may need the elements that are about to be overwritten. */
    bool is_recorded = history_should_record(op_tensors(call, OP_ALL_ARGS));
    for (int i = 0; is_recorded && i < call->arg_count; i++) {
        dg_tensor **items = op_arg_mutable_tensors(scratch(), &args[i]);
        for (int k = 0; k < op_arg_tensors(&args[i]).count; k++) {
            if (items[k] && items[k]->storage == target->storage)
                items[k] = dg_clone(items[k]);
        }
    }
    results[0] = apply_into(call, args, call->arg_count, target);
}

void compose_out(const op_call *call, dg_tensor **results)
{
    int last = call->arg_count - 1;
    results[0] = apply_into(call, call->args, last, call->args[last].tensor);
}

static const op_def copy_op = {
    .name = "aten::copy_",
    .signature = "(Tensor(a!) self, Tensor src) -> Tensor(a!)",
    .compose = compose_copy,
    .writes = 1,
    .crosses_devices = true,
};

static const op_def fill_op = {
    .name = "aten::fill_.Tensor",
    .signature = "(Tensor(a!) self, Tensor value) -> Tensor(a!)",
    .compose = compose_fill,
    .writes = 1,
};

static const op_def zero_op = {
    .name = "aten::zero_",
    .signature = "(Tensor(a!) self) -> Tensor(a!)",
    .compose = compose_zero,
    .writes = 1,
};

static const op_def index_put_in_place = {
    .name = "aten::index_put_",
    .signature =
        "(Tensor(a!) self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor(a!)",
    .traits = "aten::index_put",
    .compose = compose_in_place,
    .writes = 1,
    .lists_allow_null = true,
};

/* The elementwise ops' forms are generated from their own tables instead. */
IN_PLACE_FORM(aten, clamp, ".Tensor", ", Tensor? min=None, Tensor? max=None")
IN_PLACE_FORM(aten, masked_fill, ".Tensor", ", Tensor mask, Tensor value")
IN_PLACE_FORM(aten, scatter, ".src", ", int dim, Tensor index, Tensor src")
IN_PLACE_FORM(aten, scatter_add, "", ", int dim, Tensor index, Tensor src")
OUT_FORM(aten, matmul, "", "Tensor self, Tensor other", 2)
OUT_FORM(aten, cat, "", "Tensor[] tensors, int dim=0", 2)

op_family writing_ops = {&copy_op,
                         &fill_op,
                         &zero_op,
                         &index_put_in_place,
                         &clamp_in_place,
                         &masked_fill_in_place,
                         &scatter_in_place,
                         &scatter_add_in_place,
                         &matmul_out,
                         &cat_out,
                         NULL};
