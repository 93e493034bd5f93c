#include "ir/batch/ties.h"

#include "base/error.h"
#include "ir/facts/subaxis.h"

/* Where an input's axis lies in a node. */
typedef struct tracked_axis {
    subaxis at;
    int origin; /* The input's index * DG_MAX_RANK + its axis. */
} tracked_axis;

typedef VEC(tracked_axis) tracked_axis_vec;

static int root_of(axis_ties ties, int member)
{
    while (ties.parents[member] != member)
        member = ties.parents[member] = ties.parents[ties.parents[member]];
    return member;
}

int ties_class(axis_ties ties, int input, int axis)
{
    return root_of(ties, input * DG_MAX_RANK + axis);
}

/* Ties the axis to the list's entry for the same subaxis. Returns whether there is one. */
static bool tie_to(axis_ties ties, const tracked_axis_vec *list, tracked_axis axis)
{
    for (int i = 0; i < list->count; i++) {
        if (subaxis_same(list->items[i].at, axis.at)) {
            int root = root_of(ties, axis.origin);
            ties.parents[root] = root_of(ties, list->items[i].origin);
            return true;
        }
    }
    return false;
}

static void follow(axis_ties ties, tracked_axis_vec *tracked, const ir_node *node, int operand,
                   tracked_axis from)
{
    tracked_axis to = from;
    subaxis_effect effect = subaxis_forward(node, operand, from.at, &to.at);
    if (effect == SUBAXIS_COMBINED && node->op == IR_MATMUL) {
        to.at = subaxis_in_other_factor(node, operand, from.at);
        (void)tie_to(ties, &tracked[node->operands[1 - operand]->id], to);
    } else if (effect <= SUBAXIS_SCANNED && !tie_to(ties, &tracked[node->id], to)) {
        VEC_PUSH(scratch(), &tracked[node->id], to);
    }
}

axis_ties ties_find(const ir_graph *graph, sym size)
{
    int count = graph->inputs.count * DG_MAX_RANK;
    axis_ties ties = {ARENA_ARRAY(scratch(), int, count)};
    for (int i = 0; i < count; i++)
        ties.parents[i] = i;
    tracked_axis_vec *tracked = ARENA_ARRAY(scratch(), tracked_axis_vec, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        for (int axis = 0; node->op == IR_INPUT && axis < node->shape.rank; axis++) {
            tracked_axis input_axis = {subaxis_whole(&node->shape, axis),
                                       node->input * DG_MAX_RANK + axis};
            if (sym_same(input_axis.at.extent, size))
                VEC_PUSH(scratch(), &tracked[id], input_axis);
        }
        for (int i = 0; i < node->operand_count; i++) {
            const tracked_axis_vec *source = &tracked[node->operands[i]->id];
            for (int k = 0; k < source->count; k++)
                follow(ties, tracked, node, i, source->items[k]);
        }
    }
    return ties;
}
