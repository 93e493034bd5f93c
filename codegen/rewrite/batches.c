/* Applies the proofs of ir/batch/: runs a batch's rows in groups, and skips its padding. */
#include "base/error.h"
#include "codegen/rewrite/rewrite.h"
#include "codegen/rewrite/row_groups/packing.h"
#include "ir/batch/batch.h"

/* A copy of the graph with one more output: the positions that each batch row needs. */
static const ir_graph *with_needed_positions(const padding_proof *proof)
{
    const ir_graph *graph = proof->labels.graph;
    ir_graph *copy = ir_graph_like(scratch(), graph);
    CATCH(frame)
        raise_again();
    ir_node **nodes = ARENA_ARRAY(scratch(), ir_node *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        frame.where = graph->nodes.items[id]->where;
        nodes[id] = ir_copy_over(copy, graph->nodes.items[id], nodes);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        VEC_PUSH(copy->arena, &copy->outputs, nodes[graph->outputs.items[i]->id]);
    frame.where = NULL;
    VEC_PUSH(copy->arena, &copy->outputs, batch_needed_positions(proof, nodes));
    ir_graph_prune(copy);
    return copy;
}

static const ir_graph *in_groups(arena *owner, const batch_labels *labels,
                                 const codegen_target *target)
{
    const ir_node_vec *outputs = &labels->graph->outputs;
    row_packing plan = {labels, row_groups_assign_levels(labels),
                        .needed = labels->mask < 0 ? NULL : outputs->items[outputs->count - 1],
                        .is_for_gpu = target->gpu_architecture != 0};
    if (!plan.levels)
        return NULL;
    plan.budget = row_groups_budget(labels, target->group_bytes);
    return sym_is(plan.budget, 0) ? NULL : row_groups_pack(owner, &plan);
}

const ir_graph *rewrite_padding(const ir_graph *graph, const codegen_target *target)
{
    arena *owner = scratch();
    CATCH(frame) {
        raise_unless_too_large();
        return NULL;
    }
    const padding_proof *proof = batch_find_padding(graph, false);
    if (!proof)
        return NULL;
    batch_labels labels =
        labels_of_rewritten(proof->labels, rewrite_dead_slices(with_needed_positions(proof)));
    return in_groups(owner, &labels, target);
}

const ir_graph *rewrite_row_groups(const ir_graph *graph, const codegen_target *target)
{
    arena *owner = scratch();
    CATCH(frame) {
        raise_unless_too_large();
        return NULL;
    }
    int input = labels_first_batched_input(graph);
    if (input < 0)
        return NULL;
    batch_labels labels = labels_of_rows(graph, input);
    return in_groups(owner, &labels, target);
}
