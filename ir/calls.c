#include "ir/calls.h"

#include "ir/internal.h"
#include "runtime/custom/invoke.h"

/* The shape [0], for nodes that have no elements. */
static const dg_shape no_elements = {.rank = 1};

static void bind_if_size(ir_node *producer, const ir_type *types, int count,
                         const sym_symbol *symbol)
{
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < types[i].shape.rank; axis++) {
            if (!sym_same(types[i].shape.sizes[axis], symbol->self))
                continue;
            ir_node draft = {.op = IR_BIND, .dtype = DG_INT64, .shape = no_elements, .axis = axis};
            draft.operands = &producer;
            draft.operand_count = 1;
            draft.result = i;
            draft.bind.symbol = symbol;
            graph_add(producer->graph, &draft);
            return;
        }
    }
}

ir_node **ir_add_results(ir_node *producer, const ir_type *types, int count, int first_symbol)
{
    const sym_env *env = producer->graph->env;
    /* Oldest first: an assertion runs where its newest symbol is bound. */
    for (int id = first_symbol; id < sym_symbol_count(env); id++) {
        if (sym_symbol_at(env, id)->role == SYM_UNBACKED)
            bind_if_size(producer, types, count, sym_symbol_at(env, id));
    }
    ir_node **results = ARENA_ARRAY(scratch(), ir_node *, count);
    for (int i = 0; i < count; i++) {
        ir_node draft = {.op = IR_RESULT, .dtype = types[i].dtype, .shape = types[i].shape};
        draft.operands = &producer;
        draft.operand_count = 1;
        draft.result = i;
        results[i] = graph_add(producer->graph, &draft);
    }
    return results;
}

static bool is_pure(const ir_call *call)
{
    rt_leaf_vec leaves =
        rt_op_leaves(call->op, call->attributes.arguments, call->attributes.argument_count);
    for (int i = 0; i < leaves.count; i++) {
        if (leaves.items[i].is_mutated)
            return false;
    }
    return call->attributes.result_count > 0 && !(call->op->info.tags & DG_TAG_NONDETERMINISTIC);
}

ir_node *ir_call_op(ir_graph *graph, const ir_call *call, ir_node *const *operands, int count)
{
    arena *owner = graph->arena;
    ir_call *kept = ARENA_COPY(owner, ir_call, call, 1);
    kept->attributes.where = arena_strdup(owner, current_where());
    kept->attributes.arguments =
        rt_arguments_copy(owner, call->attributes.arguments, call->attributes.argument_count);
    kept->integers.items = ARENA_COPY(owner, sym, call->integers.items, call->integers.count);
    ir_node draft = {.op = IR_CALL, .dtype = DG_BOOL, .shape = no_elements, .call = kept};
    draft.operands = (ir_node **)operands;
    draft.operand_count = count;
    draft.is_optional = is_pure(call);
    return graph_add(graph, &draft);
}

void ir_make_calls_optional(ir_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++)
        graph->nodes.items[id]->is_optional |= graph->nodes.items[id]->op == IR_CALL;
}
