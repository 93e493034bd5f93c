#include "ir/interpret.h"

#include <string.h>

#include "base/dtype.h"
#include "base/error.h"
#include "ir/step.h"
#include "runtime/control.h"
#include "runtime/custom/invoke.h"

static void run_checks(const ir_check_vec *checks, dg_status kind, const int64_t *symbols)
{
    for (int i = 0; i < checks->count; i++) {
        const ir_check *check = &checks->items[i];
        if (!step_evaluate(check->condition, symbols))
            raise_at(check->where, kind, "%s: %s is false at %s", check->why,
                     sym_text(check->condition), sym_values_text(check->condition, symbols));
    }
}

static const rt_tensor *operand_list(arena *owner, const step *s)
{
    rt_tensor *tensors = ARENA_ARRAY(owner, rt_tensor, s->node->operand_count);
    for (int i = 0; i < s->node->operand_count; i++)
        tensors[i] = *s->in[i];
    return tensors;
}

static const int64_t *values_of(arena *owner, const sym_vec *integers, const int64_t *symbols)
{
    int64_t *values = ARENA_ARRAY(owner, int64_t, integers->count);
    for (int i = 0; i < integers->count; i++)
        values[i] = step_evaluate(integers->items[i], symbols);
    return values;
}

static void run_body(const void *context, int body, const int64_t *symbols, const rt_tensor *inputs,
                     rt_tensor *outputs)
{
    const ir_graph *graph = ((const ir_region *)context)->bodies[body];
    const rt_tensor **input_pointers =
        ARENA_ARRAY(scratch(), const rt_tensor *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        input_pointers[i] = &inputs[i];
    rt_tensor *computed = ARENA_ARRAY(scratch(), rt_tensor, graph->outputs.count);
    ir_interpret(graph, symbols, input_pointers, computed);
    memcpy(outputs, computed, (size_t)graph->outputs.count * sizeof *outputs);
}

static rt_results *run_region(arena *owner, const step *s)
{
    const ir_region *region = s->node->region;
    rt_control_call call = {operand_list(owner, s), values_of(owner, &region->integers, s->symbols),
                            region->integers.count, .run_body = run_body, .context = region};
    return rt_control_run(owner, &region->attributes, &call);
}

static rt_results *run_call(arena *owner, const step *s)
{
    const ir_call *call = s->node->call;
    rt_op_inputs operands = {.tensors = operand_list(owner, s),
                             .integers = values_of(owner, &call->integers, s->symbols)};
    rt_results *results = rt_op_invoke(owner, call->op, &call->attributes, &operands);
    rt_results_expect_count(results, call->attributes.result_count);
    return results;
}

rt_tensor ir_interpret_node(arena *owner, const ir_node *node, const rt_tensor *const *operands,
                            int64_t *symbols)
{
    int64_t sizes[DG_MAX_RANK];
    for (int axis = 0; axis < node->shape.rank; axis++)
        sizes[axis] = step_evaluate(node->shape.sizes[axis], symbols);
    rt_tensor out = rt_tensor_describe(node->dtype, node->shape.rank, sizes);
    (void)rt_tensor_bytes(&out); /* Applies the size limit to views too, which take time to read. */
    step s = {node, operands, &out, symbols};
    switch (node->op) {
    case IR_CONSTANT:
        out.data = (void *)node->constant.data;
        return out;
    case IR_VIEW:
        step_view(&s, &out);
        return out;
    case IR_CHECK_INDEX:
        step_check_index(&s);
        return *operands[0];
    case IR_BIND:
        symbols[node->bind.symbol->id] =
            ir_producer(node) ? rt_results_size(operands[0]->data, node->result, node->axis)
                              : element_load_int(DG_INT64, operands[0]->data);
        run_checks(&node->bind.assertions, DG_ERROR_ASSERTION, symbols);
        return *operands[0];
    case IR_CALL:
    case IR_REGION:
        out.data = (node->op == IR_CALL ? run_call : run_region)(owner, &s);
        return out;
    case IR_RESULT:
        return *rt_results_expect(operands[0]->data, node->result, node->dtype, node->shape.rank,
                                  sizes);
    default:
        out = rt_tensor_allocate(node->dtype, node->shape.rank, sizes);
        rt_buffer_defer(owner, out.buffer);
        step_compute(&s);
        return out;
    }
}

void ir_interpret(const ir_graph *graph, const int64_t *parameters, const rt_tensor *const *inputs,
                  rt_tensor *outputs)
{
    CATCH(frame)
        raise_again();
    int64_t *symbols = ARENA_ARRAY(scratch(), int64_t, sym_symbol_count(graph->env));
    for (int i = 0; i < graph->parameters.count; i++)
        symbols[graph->parameters.items[i]->id] = parameters[i];
    run_checks(&graph->requirements, ir_requirement_kind(graph), symbols);

    rt_tensor *values = ARENA_ARRAY(scratch(), rt_tensor, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        const rt_tensor **operands = ARENA_ARRAY(scratch(), const rt_tensor *, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = &values[node->operands[i]->id];
        frame.where = node->where;
        values[id] = node->op == IR_INPUT ? *inputs[node->input]
                                          : ir_interpret_node(scratch(), node, operands, symbols);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const rt_tensor *value = &values[graph->outputs.items[i]->id];
        outputs[i] = rt_tensor_allocate((dg_dtype)value->dtype, (int)value->rank, value->sizes);
        rt_buffer_defer(scratch(), outputs[i].buffer);
        rt_tensor_copy(&outputs[i], value);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        rt_buffer_retain(outputs[i].buffer);
}
