/* Labels the subaxes of each node that run over a batch's rows, and those that run over positions.
 * A position is a token's index in a padded row. It is real if it holds a token, and otherwise
 * padded. A label says that the node depends on the inputs along that subaxis, so a broadcast or a
 * constant table has none. */
#ifndef DIMGUARD_IR_BATCH_LABELS_H
#define DIMGUARD_IR_BATCH_LABELS_H

#include "ir/facts/subaxis.h"

/* Attention's scores have two position axes: the queries and the keys. */
#define MAX_POSITION_AXES 2

typedef struct label_set {
    bool has_rows;
    subaxis rows;
    int position_count;
    subaxis positions[MAX_POSITION_AXES];
} label_set;

typedef struct node_labels {
    label_set set;
    bool is_shared; /* All rows read the same value. */
    /* A mask or an index, as opposed to an activation: the node is computed from the mask,
     * non-float inputs and shared values, with no matmul, convolution or gather of floats. */
    bool is_auxiliary;
    bool mixes_rows; /* This node reads one row for another. */
    /* The node reads one position for another, other than by reducing, scanning or picking. */
    bool mixes_positions;
    bool spans_positions; /* The node mixes positions, or reduces, scans or picks along them. */
} node_labels;

typedef struct batch_labels {
    const ir_graph *graph;
    sym rows;
    int mask; /* The index of the [rows, length] mask input. If -1, no positions are labelled. */
    /* The padded length. With a KV cache, only the last `new_positions` are this call's tokens. */
    sym length;
    sym new_positions;
    label_set *inputs;
    /* An input with an axis of the mask's static length that may or may not be a position axis. */
    const ir_node *ambiguous_input;
    node_labels *nodes; /* By id. */
} batch_labels;

/* The first input whose first axis could be the rows, or -1. */
int labels_first_batched_input(const ir_graph *graph);

/* These label a graph, in the scratch arena. The rows are the first axis of the given input. */
batch_labels labels_of_rows(const ir_graph *graph, int input);
batch_labels labels_of_mask(const ir_graph *graph, int mask);

/* Labels a rewritten graph that has the original's inputs, reusing those inputs' labels. */
batch_labels labels_of_rewritten(batch_labels original, const ir_graph *graph);

/* Sets `inputs` and `ambiguous_input`. */
void labels_find_inputs(batch_labels *labels);

/* Whether an input other than the mask has positions. */
bool labels_have_tokens(const batch_labels *labels);

static inline sym size_at(const ir_node *node, int axis)
{
    return sym_simplify(node->shape.sizes[axis]);
}

static inline const node_labels *labels_at(const batch_labels *labels, const ir_node *node)
{
    return &labels->nodes[node->id];
}

/* These add a label unless the set has it. They return false if it clashes with another label or
 * the set is full. */
bool label_set_add_rows(label_set *set, subaxis rows);
bool label_set_add_positions(label_set *set, subaxis positions);

/* Lists the set's subaxes, with the rows first if it has them. Returns the count. */
int label_set_list(const label_set *set, subaxis list[MAX_SUBAXES]);

split_shape label_set_split(const label_set *set, const dg_shape *sizes);

#endif
