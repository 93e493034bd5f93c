/* Finishes a graph: attaches its run-time checks, and removes dead nodes. */
#include "ir/internal.h"

void ir_graph_prune(ir_graph *graph)
{
    bool *live = ARENA_ARRAY(scratch(), bool, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count; i++)
        live[graph->outputs.items[i]->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const ir_node *node = graph->nodes.items[id];
        live[id] =
            live[id] || node->op == IR_INPUT || (ir_is_effect(node->op) && !node->is_optional);
        for (int i = 0; live[id] && i < node->operand_count; i++)
            live[node->operands[i]->id] = true;
    }
    int kept = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        ir_node *node = graph->nodes.items[id];
        bool stays = node->op == IR_RESULT ? node->operands[0]->id >= 0 : live[id];
        node->id = stays ? kept : -1;
        if (stays)
            graph->nodes.items[kept++] = node;
    }
    graph->nodes.count = kept;
    graph->interned = (map){0};
}

ir_node *graph_binder(const ir_graph *graph, const sym_symbol *symbol)
{
    ir_node *node = map_get_pointer(&graph->binders, symbol);
    ENSURE(node);
    return node;
}

/* An assertion runs as soon as its symbols have values: kernels after that point rely on it. */
static ir_check_vec *check_list_for(ir_graph *graph, const sym_predicate *predicate)
{
    const sym_symbol *newest = sym_newest_unbacked(predicate->condition);
    return newest && !newest->is_known_on_entry ? &graph_binder(graph, newest)->bind.assertions
                                                : &graph->requirements;
}

void ir_graph_finish(ir_graph *graph, ir_node *const *outputs, int count)
{
    for (int i = 0; i < count; i++)
        VEC_PUSH(graph->arena, &graph->outputs, outputs[i]);
    for (int id = 0; id < sym_symbol_count(graph->env); id++) {
        const sym_symbol *symbol = sym_symbol_at(graph->env, id);
        if (symbol->role == SYM_BACKED || symbol->is_known_on_entry)
            VEC_PUSH(graph->arena, &graph->parameters, symbol);
    }
    const sym_predicate_vec *predicates = sym_predicates(graph->env);
    for (int i = 0; i < predicates->count; i++) {
        const sym_predicate *predicate = &predicates->items[i];
        if (predicate->kind != SYM_GUARD) {
            ir_check_vec *checks = check_list_for(graph, predicate);
            VEC_PUSH(graph->arena, checks,
                     (ir_check){predicate->condition, predicate->where, predicate->why});
        }
    }
    ir_graph_prune(graph);
}
