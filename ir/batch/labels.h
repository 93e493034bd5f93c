/* Which subaxes of each node run over a batch's rows, and which over the places in a row. A label
 * says that the node depends on the inputs along it. A broadcast or a table of positions has none.
 */
#ifndef DIMGUARD_IR_BATCH_LABELS_H
#define DIMGUARD_IR_BATCH_LABELS_H

#include "ir/facts/subaxis.h"

/* Attention's scores have two: the queries and the keys. */
#define MOST_PLACE_AXES 2

typedef struct label_set {
    bool has_rows;
    subaxis rows;
    int place_count;
    subaxis places[MOST_PLACE_AXES];
} label_set;

typedef struct node_labels {
    label_set set;
    bool is_shared;    /* All rows read the same value. */
    bool is_light;     /* It follows from the mask and integer inputs, with no product or table. */
    bool mixes_rows;   /* This node reads one row for another. */
    bool mixes_places; /* It reads one place for another, other than by reducing or picking. */
    bool spans_places; /* It does that, or reduces, scans or picks along the places. */
} node_labels;

typedef struct batch_labels {
    const ir_graph *graph;
    sym rows;
    int mask;   /* The input of the sizes [rows, length]; or -1, and then no places are labelled. */
    sym length; /* With a decoder's cache, only the last `new_places` of these have tokens. */
    sym new_places;
    label_set *inputs;
    const ir_node *ambiguous_input; /* It has the mask's fixed length, and may have places. */
    node_labels *nodes;             /* By id. */
} batch_labels;

/* The first input whose first axis could be the rows, or -1. */
int labels_first_batched_input(const ir_graph *graph);

/* In the scratch arena. The rows are the first axis of that input. */
batch_labels labels_of_rows(const ir_graph *graph, int input);
batch_labels labels_of_mask(const ir_graph *graph, int mask);

/* Of a graph that has the same inputs, whose labels are kept. */
batch_labels labels_of_rewritten(batch_labels original, const ir_graph *graph);

/* Sets `inputs` and `ambiguous_input`. */
void labels_find_inputs(batch_labels *labels);

/* Whether an input other than the mask has places. */
bool labels_have_tokens(const batch_labels *labels);

static inline const node_labels *labels_at(const batch_labels *labels, const ir_node *node)
{
    return &labels->nodes[node->id];
}

/* Adds it, unless the set has it. False if it clashes with another label or there is no room. */
bool label_set_add_rows(label_set *set, subaxis rows);
bool label_set_add_places(label_set *set, subaxis places);

/* The rows come first, if it has them. Returns the count. */
int label_set_list(const label_set *set, subaxis list[MOST_SUBAXES]);

split_shape label_set_split(const label_set *set, const shape *sizes);

#endif
