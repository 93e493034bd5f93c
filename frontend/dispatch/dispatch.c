/* The op dispatcher, which every op goes through: it validates the operands, runs the op's `check`,
 * computes the results, and records the op for autograd. */
#include "frontend/dispatch/op.h"

#include "base/cancel.h"
#include "frontend/dispatch/admission.h"
#include "frontend/dispatch/cross_check.h"
#include "frontend/dispatch/execute.h"
#include "frontend/dispatch/tape.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/fake_mode.h"

const char op_internal_caller[] = "inside the library";

static void expect_tensors(const op_def *op, const op_arg *arg)
{
    dg_tensors tensors = op_arg_tensors(arg);
    bool is_list = arg->kind == ARG_TENSORS;
    if (is_list && (tensors.count < (op->run ? 0 : 1) || (tensors.count && !tensors.items)))
        raise_error(DG_ERROR_ARGUMENT, "the list of tensors is empty");
    for (int i = 0; i < tensors.count; i++) {
        if (!tensors.items[i] && is_list && op->lists_allow_null)
            continue;
        tensor_expect_single(tensors.items[i]);
        if (!trace_active())
            fake_mode_join(tensors.items[i]);
    }
}

/* Validates an argument's sizes, and replaces each of its tensors with trace_admit's result. */
static void admit(op_arg *arg)
{
    if (arg->kind == ARG_INT)
        size_expect_valid(arg->integer);
    if (arg->kind == ARG_INTS) {
        if (arg->list.rank < 0 || arg->list.rank > DG_MAX_RANK)
            raise_error(DG_ERROR_ARGUMENT, "a list holds 0 to %d sizes, not %d", DG_MAX_RANK,
                        arg->list.rank);
        for (int i = 0; i < arg->list.rank; i++)
            size_expect_valid(arg->list.sizes[i]);
    }
    dg_tensor **items = op_arg_mutable_tensors(scratch(), arg);
    for (int i = 0; i < op_arg_tensors(arg).count; i++)
        items[i] = items[i] ? trace_admit(items[i]) : NULL;
}

/* The first operand that shares the result's storage, or NULL. */
static dg_tensor *aliased_operand(dg_tensors operands, const dg_tensor *result)
{
    for (int i = 0; i < operands.count; i++) {
        if (operands.items[i] && operands.items[i]->storage == result->storage)
            return operands.items[i];
    }
    return NULL;
}

/* Calls the op's `run` with autograd off. The results carry no history from its inner calls, since
 * the op records its own. */
static dg_tensors run_op(op_call *call)
{
    arena *caller_arena = scratch();
    CATCH(frame)
        raise_again();
    modes wanted = modes_now();
    wanted.no_grad = true;
    modes_set_scoped(wanted);
    rt_buffer *old_keep_alive = call->keep_alive;
    dg_tensors result = call->op->run(call);
    if (call->keep_alive != old_keep_alive)
        rt_buffer_defer(caller_arena, rt_buffer_retain(call->keep_alive));
    dg_tensor **results = ARENA_COPY(scope_arena(), dg_tensor *, result.items, result.count);
    for (int i = 0; i < result.count; i++) {
        if (results[i] && op_is_operand(call, results[i]))
            scope_adopt(tensor_retain(results[i]));
        else if (results[i])
            results[i] = tensor_new_alias(trace_admit(results[i]));
    }
    return (dg_tensors){result.count, results};
}

static dg_tensors make_results(op_call *call)
{
    if (call->op->run)
        return run_op(call);
    dg_tensor **results = ARENA_ARRAY(scope_arena(), dg_tensor *, call->result_count);
    (trace_active() ? op_trace : op_interpret)(call, results);
    return (dg_tensors){call->result_count, results};
}

static dg_tensors apply_recorded(op_call *call, dg_tensors operands, int64_t device)
{
    grad_node *node = tape_begin(call);
    dg_tensors results = make_results(call);
    for (int i = 0; i < results.count; i++) {
        dg_tensor *result = results.items[i];
        dg_tensor *parent = result ? aliased_operand(operands, result) : NULL;
        if (result && !parent && result->value && !call->op->run)
            result->storage->device = device;
        if (parent && !op_is_operand(call, result) && !call->op->is_constant)
            history_note_view(result, parent);
    }
    if (node)
        tape_finish(call, node, results);
    return results;
}

static dg_tensors apply_composed(const op_call *call)
{
    dg_tensor **results = ARENA_ARRAY(scope_arena(), dg_tensor *, call->result_count);
    call->op->compose(call, results);
    for (int i = 0; i < call->result_count; i++)
        tensor_expect_valid(results[i]);
    return (dg_tensors){call->result_count, results};
}

static dg_tensors apply(const op_def *op, op_arg *args, int count)
{
    CATCH(frame)
        raise_again();
    fake_mode_lock();
    /* The arguments are copied because `admit` points them into this frame's arena, and a composite
     * op may have passed in its own array. */
    args = ARENA_COPY(scratch(), op_arg, args, count);
    for (int i = 0; i < count; i++)
        admit(&args[i]);
    modes wanted = modes_now();
    op_call call = {op, args, count, 1, .writes = op->writes, .is_nested = wanted.in_op};
    expect_no_inference_mix(&call);
    int64_t device = common_device(&call);
    wanted.in_op = true;
    modes_set_scoped(wanted);
    if (op->check)
        op->check(&call);
    dg_tensors operands = op_operands(&call);
    dg_tensors written = op_tensors(&call, call.writes);
    for (int i = 0; i < written.count; i++) {
        if (written.items[i])
            expect_writable(&call, written.items[i]);
    }
    dg_tensors results =
        op->compose ? apply_composed(&call) : apply_recorded(&call, operands, device);
    for (int i = 0; i < results.count; i++) {
        const dg_tensor *result = results.items[i];
        if (result && aliased_operand(operands, result) && !op_is_operand(&call, result))
            expect_viewable(&call, result);
    }
    return results;
}

dg_tensors op_dispatch(const op_def *op, op_arg *args, int count)
{
    CATCH(frame)
        raise_again();
    cancel_point();
    for (int i = 0; i < count; i++)
        expect_tensors(op, &args[i]);
    if (modes_now().cross_checks && !trace_active() && !op->compose)
        return op_cross_check(op, args, count, apply);
    return apply(op, args, count);
}

/* After an error, returns an empty list, or rethrows to an internal caller. */
static dg_tensors dispatch(const char *where, const op_def *op, op_arg *args, int count)
{
    CATCH(frame) {
        if (where == op_internal_caller)
            raise_again();
        return (dg_tensors){0};
    }
    if (where != op_internal_caller)
        frame.where = where;
    return op_dispatch(op, args, count);
}

dg_tensor *op_apply(const char *where, const op_def *op, op_arg *args, int count)
{
    dg_tensors results = dispatch(where, op, args, count);
    return results.count ? results.items[0] : tensor_poison();
}

dg_selection op_apply_selection(const char *where, const op_def *op, op_arg *args, int count)
{
    dg_tensors results = dispatch(where, op, args, count);
    if (results.count)
        return (dg_selection){results.items[0], results.items[1]};
    dg_tensor *poison = tensor_poison();
    return (dg_selection){poison, poison};
}

dg_tensors op_apply_list(const char *where, const op_def *op, op_arg *args, int count)
{
    dg_tensors results = dispatch(where, op, args, count);
    return results.items ? results : tensors_poison(1);
}
