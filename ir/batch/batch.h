/* What a graph does with a batch: whether its rows are independent, and whether its padding can
 * reach an output. Graphs are finished ones, and results lie in the scratch arena. */
#ifndef DIMGUARD_IR_BATCH_BATCH_H
#define DIMGUARD_IR_BATCH_BATCH_H

#include "ir/batch/labels.h"

/* The first node at which a proof fails. */
typedef struct batch_fault {
    const ir_node *node; /* NULL if it holds. */
    const char *why;     /* What the node does, such as "reduces over the rows". */
    bool may_be_bounded; /* A mask is applied there, so tighter bounds might prove it. */
} batch_fault;

/* Whether each row of each output follows from that row of the inputs alone. */
batch_fault batch_prove_rows(const batch_labels *labels);

/* A node that reads one of an operand's places. */
typedef struct picked_place {
    const ir_node *node;
    subaxis from;
    shape index_sizes; /* A gather's index, cut to one element along each axis that repeats. */
} picked_place;

/* It assumes of a row that its mask holds only 0 and 1, that it has a real place, and what the last
 * fields say. Any other row has to be computed whole. */
typedef struct padding_proof {
    batch_labels labels;
    batch_fault leak;
    int padding; /* What the mask holds at a padded place. */
    bool as_if_declared;

    VEC(picked_place) picks; /* Each reads a real place. */
    bool needs_prefix;       /* No padding comes before a real place. */
    int_vec bounded_inputs;  /* No element of these is further from 0 than the next. */
    double input_bound;
} padding_proof;

/* Whether no output depends on the padded places, and each output that has places is 0 at them.
 * The mask is an input of rank 2. */
padding_proof batch_prove_padding(const ir_graph *graph, int mask);

/* A proof that holds, for any input that could be a mask; or NULL. With `as_if_declared`, outputs
 * may have any values at padded places. */
const padding_proof *batch_find_padding(const ir_graph *graph, bool as_if_declared);

/* Makes each of these values 0 wherever the mask is. Their graph is not yet finished. */
void batch_zero_padding(ir_graph *graph, int mask, ir_node **outputs, int count);

/* int64[rows, 2]: the first place that each row needs computed, and how many from there. It is
 * built over `nodes`, which are copies of the proof's graph's, by id. */
ir_node *batch_needed_places(const padding_proof *proof, ir_node *const *nodes);

#endif
