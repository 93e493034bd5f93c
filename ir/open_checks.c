/* Finds the run-time checks that depend on no data. */
#include "ir/internal.h"

typedef struct dependence {
    const ir_graph *graph;
    bool *is_seen;      /* By node id. */
    ir_node_vec unread; /* Seen, and not followed yet. */
    sym_symbol_vec backed;
    bool needs_data;
} dependence;

static void reach(dependence *found, ir_node *node)
{
    const ir_node *value = node->op == IR_BIND ? node->operands[0] : node;
    found->needs_data |= value->origin > IR_FROM_SIZES;
    if (!found->is_seen[node->id])
        VEC_PUSH(scratch(), &found->unread, node);
    found->is_seen[node->id] = true;
}

static void follow_size(dependence *found, sym size)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), size, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        const sym_symbol *symbol = symbols.items[i];
        if (symbol->role == SYM_BACKED)
            sym_collect(scratch(), symbol->self, &found->backed);
        else if (symbol->is_given) /* A loop's own are no data: the loop decides that. */
            found->needs_data |= symbol->outer != NULL;
        else
            reach(found, graph_binder(found->graph, symbol));
    }
}

static void follow_node(dependence *found, const ir_node *node)
{
    sym_vec attributes = node_attributes(node);
    for (int i = 0; i < attributes.count; i++)
        follow_size(found, attributes.items[i]);
    for (int axis = 0; axis < node->shape.rank; axis++)
        follow_size(found, node->shape.sizes[axis]);
    for (int i = 0; i < node->operand_count; i++)
        reach(found, node->operands[i]);
}

static void add_if_open(ir_open_check_vec *open, ir_node *node, sym condition, const char *where)
{
    dependence found = {node->graph,
                        .is_seen = ARENA_ARRAY(scratch(), bool, node->graph->nodes.count)};
    reach(&found, node);
    follow_size(&found, condition);
    while (found.unread.count > 0 && !found.needs_data)
        follow_node(&found, found.unread.items[--found.unread.count]);
    if (!found.needs_data)
        VEC_PUSH(scratch(), open, (ir_open_check){where, found.backed});
}

ir_open_check_vec ir_graph_open_checks(const ir_graph *graph)
{
    ir_open_check_vec open = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        ir_node *node = graph->nodes.items[id];
        if (node->op == IR_CHECK_INDEX && !node->check.is_required)
            add_if_open(&open, node, node->check.limit, node->where);
        for (int i = 0; node->op == IR_REGION && i < node->region->open_checks.count; i++)
            VEC_PUSH(scratch(), &open, node->region->open_checks.items[i]);
        for (int i = 0; node->op == IR_BIND && i < node->bind.assertions.count; i++) {
            const ir_check *each = &node->bind.assertions.items[i];
            add_if_open(&open, node, each->condition, each->where);
        }
    }
    return open;
}
