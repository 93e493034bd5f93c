/* Moves independent loops next to each other, as the two directions of a recurrent layer are. The
 * runtime can run loops side by side only if no kernel is launched between them. */
#include "codegen/rewrite/rewrite.h"

#include "base/error.h"

/* The operands of all loops in a group are in memory at once. */
#define MAX_GROUPED_LOOPS 8

/* Where a node goes, relative to a group of loops. */
typedef enum loop_order {
    BEFORE_LOOPS,
    WITH_LOOPS,
    AFTER_LOOPS
} loop_order;

static bool is_counted_loop(const ir_node *node)
{
    const rt_control *attributes = node->op == IR_REGION ? &node->region->attributes : NULL;
    return attributes && attributes->is_loop && !attributes->may_stop &&
           !attributes->is_over_rows && attributes->varying_count == 0;
}

/* Fills in `orders` from the loop `first` on, and returns the id of its group's last loop. No loop
 * moves past another effect, so errors keep their order and symbols are bound in time. */
static int find_group(const ir_graph *graph, int first, loop_order *orders)
{
    sym iterations = graph->nodes.items[first]->region->integers.items[0];
    int last = first;
    orders[first] = WITH_LOOPS;
    for (int id = first + 1, count = 1; id < graph->nodes.count && count < MAX_GROUPED_LOOPS;
         id++) {
        const ir_node *node = graph->nodes.items[id];
        orders[id] = BEFORE_LOOPS;
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i]->id >= first && orders[node->operands[i]->id] != BEFORE_LOOPS)
                orders[id] = node->op == IR_RESULT ? WITH_LOOPS : AFTER_LOOPS;
        if (!ir_is_effect(node->op) || orders[id] == WITH_LOOPS)
            continue;
        if (orders[id] == AFTER_LOOPS || !is_counted_loop(node) ||
            !sym_same(node->region->integers.items[0], iterations))
            break;
        orders[id] = WITH_LOOPS;
        last = id;
        count++;
    }
    return last;
}

/* A graph with an IR_APPEND is not reordered, since writes to that memory must stay after the nodes
 * that read the old values. */
static bool may_have_group(const ir_graph *graph)
{
    int loops = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        if (graph->nodes.items[id]->op == IR_APPEND)
            return false;
        loops += is_counted_loop(graph->nodes.items[id]);
    }
    return loops > 1;
}

const ir_graph *rewrite_adjacent_loops(const ir_graph *graph)
{
    if (!may_have_group(graph))
        return graph;
    ir_graph *copy = ir_graph_like(scratch(), graph);
    CATCH(frame)
        raise_again();
    ir_node **copies = ARENA_ARRAY(scratch(), ir_node *, graph->nodes.count);
    loop_order *orders = ARENA_ARRAY(scratch(), loop_order, graph->nodes.count);
    for (int first = 0, last = 0; first < graph->nodes.count; first = last + 1) {
        last =
            is_counted_loop(graph->nodes.items[first]) ? find_group(graph, first, orders) : first;
        for (loop_order order = BEFORE_LOOPS; order <= AFTER_LOOPS; order++) {
            for (int id = first; id <= last; id++) {
                frame.where = graph->nodes.items[id]->where;
                if (orders[id] == order)
                    copies[id] = ir_copy_over(copy, graph->nodes.items[id], copies);
            }
        }
    }
    for (int i = 0; i < graph->outputs.count; i++)
        VEC_PUSH(copy->arena, &copy->outputs, copies[graph->outputs.items[i]->id]);
    ir_graph_prune(copy);
    return copy;
}
