#include "frontend/dispatch/execute.h"

#include "frontend/tensor/scope.h"
#include "frontend/trace/dependencies.h"
#include "frontend/trace/trace.h"
#include "ir/interpret.h"

/* Builds the results in the graph, from a value for each operand. */
static ir_node **decompose(op_call *call, ir_graph *graph, ir_node **values)
{
    call->graph = graph;
    for (int i = 0, used = 0; i < call->arg_count; i++) {
        call->args[i].values = values + used;
        used += op_arg_tensors(&call->args[i]).count;
    }
    ir_node **results = ARENA_ARRAY(scratch(), ir_node *, call->result_count);
    call->op->decompose(call, results);
    return results;
}

static op_placement placement_of(const op_call *call, int result, const dg_shape *sizes)
{
    if (call->op->layout)
        return call->op->layout(call, result, sizes);
    return (op_placement){.layout = tensor_contiguous_layout(sizes)};
}

static dg_tensor *view_at(const op_call *call, const op_placement *placement, const dg_shape *sizes,
                          ir_node *value)
{
    dg_tensor *base = call->args[placement->base].tensor;
    if (placement->is_base)
        return scope_adopt(tensor_retain(base));
    return tensor_new_view(base, sizes, &placement->layout, value);
}

static bool meta_matches(const op_meta *meta, const ir_node *value)
{
    if (meta->dtype != value->dtype || meta->shape.rank != value->shape.rank)
        return false;
    for (int axis = 0; axis < meta->shape.rank; axis++) {
        sym predicted = meta->shape.sizes[axis];
        sym built = value->shape.sizes[axis];
        if (!sym_same(predicted, built) && !sym_is(predicted, OP_SIZE_FROM_DATA) &&
            !sym_prove(sym_eq(predicted, built)))
            return false;
    }
    return true;
}

void op_trace(op_call *call, dg_tensor **results)
{
    dg_tensors operands = op_tensors(call, OP_ALL_ARGS);
    ir_node **inputs = ARENA_ARRAY(scratch(), ir_node *, operands.count);
    for (int i = 0; i < operands.count; i++)
        inputs[i] = trace_value(operands.items[i]);
    op_meta *metas = ARENA_ARRAY(scratch(), op_meta, call->result_count);
    call->op->meta(call, metas);
    ir_node **values = decompose(call, trace_graph(), inputs);

    for (int i = 0; i < call->result_count; i++) {
        const dg_shape *sizes = &values[i]->shape;
        if (!meta_matches(&metas[i], values[i]))
            raise_error(DG_ERROR_INTERNAL, "%s promises %s %s but builds %s %s", call->op->name,
                        dg_dtype_name(metas[i].dtype), shape_text(&metas[i].shape),
                        dg_dtype_name(values[i]->dtype), shape_text(sizes));
        call->branches_on_view = call->op->reads_strides && trace_next_view_branches();
        op_placement placement = placement_of(call, i, sizes);
        results[i] = placement.is_view ? view_at(call, &placement, sizes, values[i])
                                       : tensor_new_fake(values[i], &placement.layout);
        if (call->op->reads_strides)
            trace_note_view_or_copy(call->args[0].tensor, results[i], placement.may_be_view);
    }
    trace_note_op(call->op->name, operands.items, operands.count, results, call->result_count);
}

/* Wraps the interpreter's result in a tensor, and copies it if the op's layout needs other
 * strides. */
static dg_tensor *with_layout(const op_call *call, int result, const rt_tensor *computed)
{
    dg_tensor *tensor = tensor_from_descriptor(computed);
    op_placement placement = placement_of(call, result, &tensor->shape);
    bool has_same_strides = true;
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        has_same_strides &= sym_same(placement.layout.strides[axis], tensor->layout.strides[axis]);
    if (has_same_strides)
        return tensor;
    dg_tensor *moved = tensor_new_real(tensor->dtype, &tensor->shape, &placement.layout);
    rt_tensor_copy(&moved->plain, computed);
    return moved;
}

/* Makes the results as views, or returns false if they must be computed. Either all of an op's
 * results are views or none is. */
static bool try_make_views(const op_call *call, ir_node *const *values, dg_tensor **results)
{
    for (int i = 0; i < call->result_count; i++) {
        op_placement placement = placement_of(call, i, &values[i]->shape);
        if (!placement.is_view)
            return false;
        results[i] = view_at(call, &placement, &values[i]->shape, NULL);
    }
    return true;
}

void op_interpret(op_call *call, dg_tensor **results)
{
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), false);
    dg_tensors operands = op_tensors(call, OP_ALL_ARGS);
    ir_node **inputs = ARENA_ARRAY(scratch(), ir_node *, operands.count);
    const rt_tensor **data = ARENA_ARRAY(scratch(), const rt_tensor *, operands.count);
    for (int i = 0; i < operands.count; i++) {
        inputs[i] = ir_input(graph, operands.items[i]->dtype, &operands.items[i]->shape);
        data[i] = &operands.items[i]->plain;
    }
    ir_node **values = decompose(call, graph, inputs);
    if (try_make_views(call, values, results))
        return;

    for (int i = 0; i < operands.count; i++)
        tensor_expect_on_cpu(operands.items[i]);
    ir_graph_finish(graph, values, call->result_count);
    rt_tensor *computed = ARENA_ARRAY(scratch(), rt_tensor, call->result_count);
    ir_interpret(graph, NULL, data, computed);
    for (int i = 0; i < call->result_count; i++)
        rt_buffer_defer(scratch(), computed[i].buffer);
    for (int i = 0; i < call->result_count; i++)
        results[i] = with_layout(call, i, &computed[i]);
}
