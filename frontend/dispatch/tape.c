#include "frontend/dispatch/tape.h"

#include "base/dtype.h"

static const taped_call *tape_of(const op_backward *back)
{
    return (const taped_call *)((const char *)back->call - offsetof(taped_call, call));
}

dg_tensor *op_saved_item(const op_backward *back, int arg, int item)
{
    dg_tensors tensors = op_arg_tensors(&back->call->args[arg]);
    if (item >= tensors.count || !tensors.items[item])
        return NULL;
    for (int earlier = 0; earlier < arg; earlier++)
        item += op_arg_tensors(&back->call->args[earlier]).count;
    return grad_node_unpack(tape_of(back)->node, tape_of(back)->operands[item]);
}

dg_tensor *op_saved(const op_backward *back, int arg)
{
    return op_saved_item(back, arg, 0);
}

dg_tensor *op_saved_result(const op_backward *back, int result)
{
    return grad_node_unpack(tape_of(back)->node, tape_of(back)->results[result]);
}

static void save_arguments(grad_node *node, taped_call *tape)
{
    op_call *call = &tape->call;
    call->args = ARENA_COPY(&node->arena, op_arg, call->args, call->arg_count);
    tape->operands = ARENA_ARRAY(&node->arena, saved_tensor, node->edge_count);
    for (int arg = 0, edge = 0; arg < call->arg_count; arg++) {
        op_arg *saved_arg = &call->args[arg];
        dg_tensor **items = op_arg_mutable_tensors(&node->arena, saved_arg);
        for (int item = 0; item < op_arg_tensors(saved_arg).count; item++, edge++) {
            if (items[item]) {
                tape->operands[edge] = grad_node_save(node, items[item]);
                items[item] = tape->operands[edge].tensor;
            }
        }
    }
}

grad_node *tape_begin(const op_call *call)
{
    dg_tensors operands = op_operands(call);
    if (call->op->is_constant || !history_should_record(operands))
        return NULL;
    grad_node *node = grad_node_new(call->op->name, op_tensors(call, OP_ALL_ARGS), 0);
    taped_call *tape = ARENA_NEW(&node->arena, taped_call);
    *tape = (taped_call){
        node, .call = {.op = call->op, .args = call->args, .arg_count = call->arg_count}};
    save_arguments(node, tape);
    node->context = tape;
    node->kind = call->op->gradient ? GRAD_OP : GRAD_REFUSED;
    return node;
}

static void note_writes(const op_call *call)
{
    dg_tensors written = op_tensors(call, call->writes);
    for (int i = 0; i < written.count; i++) {
        if (!written.items[i])
            continue;
        const char *name = arena_format(scratch(), "the in-place change by %s", call->op->name);
        grad_node *node = grad_node_new(name, op_tensors(call, OP_ALL_ARGS), 1);
        node->kind = GRAD_REFUSED;
        history_note_write(written.items[i], history_edge_to(node, 0, written.items[i]), name);
    }
}

void tape_finish(const op_call *call, grad_node *node, dg_tensors results)
{
    taped_call *tape = node->context;
    tape->call.result_count = node->result_count = results.count;
    tape->call.keep_alive = rt_buffer_defer(&node->arena, rt_buffer_retain(call->keep_alive));
    tape->results = ARENA_ARRAY(&node->arena, saved_tensor, results.count);
    for (int i = 0; i < results.count; i++) {
        dg_tensor *result = results.items[i];
        if (result)
            tape->results[i] = grad_node_save(node, result);
        if (result && dtype_is_float(result->dtype) && !op_is_operand(call, result))
            history_set(result, node, i);
    }
    note_writes(call);
}
