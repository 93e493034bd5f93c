#include "frontend/dispatch/admission.h"

#include "frontend/tensor/history.h"
#include "frontend/tensor/modes.h"
#include "runtime/device.h"

static bool inference_rules_apply(const op_call *call)
{
    return !modes_now().inference && !call->is_nested;
}

void expect_no_inference_mix(const op_call *call)
{
    dg_tensors operands = op_operands(call);
    bool has_inference = false;
    bool has_normal = false;
    for (int i = 0; i < operands.count; i++) {
        const dg_tensor *item = operands.items[i];
        if (item && !tensor_is_constant(item))
            *(item->storage->is_inference ? &has_inference : &has_normal) = true;
    }
    if (has_inference && has_normal && inference_rules_apply(call))
        raise_error(DG_ERROR_INFERENCE_MIXED,
                    "%s mixes inference and normal tensors, and an inference tensor cannot take "
                    "part in autograd; call it in inference mode, or on a clone of that tensor",
                    call->op->name);
}

static void expect_not_inference(const op_call *call, const dg_tensor *tensor, const char *verb)
{
    if (tensor->storage->is_inference && !tensor_is_constant(tensor) && inference_rules_apply(call))
        raise_error(DG_ERROR_NEEDS_INFERENCE_MODE,
                    "%s %s an inference tensor, which needs inference mode; begin that mode, or "
                    "use a clone of the tensor",
                    call->op->name, verb);
}

void expect_viewable(const op_call *call, const dg_tensor *operand)
{
    expect_not_inference(call, operand, "gives a view of");
}

static void expect_recordable(const op_call *call, const dg_tensor *target)
{
    const tensor_history *target_history = &target->history;
    if (target_history->creation == DG_CREATION_INFERENCE_MODE)
        raise_error(DG_ERROR_INFERENCE_VIEW_UPDATE,
                    "%s changes a view that was made in inference mode, so autograd cannot follow "
                    "it; take the view again with grad on, or change it with grad off",
                    call->op->name);
    if (target_history->creation == DG_CREATION_NO_GRAD_MODE)
        raise_error(DG_ERROR_NO_GRAD_VIEW_UPDATE,
                    "%s changes a view that was made with grad off or by a compiled function, so "
                    "autograd cannot follow it; change a clone, or change it with grad off",
                    call->op->name);
    if ((target_history->base ? &target_history->base->history : target_history)
            ->is_leaf_or_leaf_view)
        raise_error(DG_ERROR_LEAF_UPDATE,
                    "%s changes a leaf that requires grad, or a view of one; turn grad off for "
                    "the update, or change a clone",
                    call->op->name);
}

static void expect_no_internal_overlap(const op_call *call, const dg_tensor *target)
{
    sym overlaps = sym_const(0);
    for (int axis = 0; axis < target->shape.rank; axis++)
        overlaps = sym_or(overlaps, sym_and(sym_eq(target->layout.strides[axis], sym_const(0)),
                                            sym_gt(target->shape.sizes[axis], sym_const(1))));
    overlaps = sym_and(overlaps, sym_gt(shape_numel(&target->shape), sym_const(0)));
    if (sym_is(overlaps, 0))
        return;
    const char *why = arena_format(scratch(),
                                   "%s must not change a tensor whose elements share memory, as "
                                   "after dg_expand; change a clone of it",
                                   call->op->name);
    if (sym_prove(overlaps))
        raise_error(DG_ERROR_OVERLAP, "%s", why);
    sym_require(sym_not(overlaps), "%s", why);
}

void expect_writable(const op_call *call, dg_tensor *target)
{
    dg_tensors operands = op_operands(call);
    if (target->storage->frozen || target->storage->is_read_only)
        raise_error(DG_ERROR_FROZEN, "%s changes a tensor that is %s; change a clone of it",
                    call->op->name, target->storage->frozen ? "frozen" : "read-only");
    expect_not_inference(call, target, "changes");
    if (history_should_record(operands) && call->op->has_out)
        raise_error(DG_ERROR_OUT_REQUIRES_GRAD,
                    "%s is not differentiable, and one of its tensors requires grad; use the form "
                    "that returns its result, or turn grad off",
                    call->op->name);
    if (history_should_record(operands))
        expect_recordable(call, target);
    expect_no_internal_overlap(call, target);
}

int64_t common_device(const op_call *call)
{
    dg_tensors operands = op_operands(call);
    int64_t device = RT_CPU;
    for (int i = 0; i < operands.count && device == RT_CPU; i++)
        device = operands.items[i] ? operands.items[i]->storage->device : RT_CPU;
    for (int i = 0; i < operands.count && !call->is_nested && !call->op->crosses_devices; i++) {
        const dg_tensor *item = operands.items[i];
        if (item && item->storage->device != device &&
            (item->storage->device != RT_CPU || item->shape.rank > 0))
            raise_error(
                DG_ERROR_DEVICE, "%s has tensors on %s and on %s; move one with dg_to_device",
                call->op->name, rt_device_name(device), rt_device_name(item->storage->device));
    }
    return device;
}
