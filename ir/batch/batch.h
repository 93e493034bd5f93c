/* Proofs about a batch: that its rows are independent, and that its padding cannot reach an output.
 * Graphs must be finished, and results are in the scratch arena. labels.h defines "position". */
#ifndef DIMGUARD_IR_BATCH_BATCH_H
#define DIMGUARD_IR_BATCH_BATCH_H

#include "ir/batch/labels.h"

/* The first node at which a proof fails. */
typedef struct batch_fault {
    const ir_node *node; /* NULL if the proof holds. */
    const char *why;     /* What the node does, such as "reduces over the rows". */
    bool may_be_bounded; /* A mask is applied there, so tighter bounds might prove it. */
} batch_fault;

/* Proves that each row of each output depends only on the same row of the inputs. */
batch_fault batch_prove_rows(const batch_labels *labels);

/* A pick: a view or a gather that reads one position of its operand's subaxis `from`. */
typedef struct picked_position {
    const ir_node *node;
    subaxis from;
    dg_shape index_sizes; /* A gather's index, cut to one element along each axis that repeats. */
    bool is_last;         /* It must be the last real position. */
} picked_position;

/* A padding proof assumes that a row's mask holds only 0 and 1, that the row has a real position,
 * and the conditions from `picks` on. Any other row is computed in full, padding included. */
typedef struct padding_proof {
    batch_labels labels;
    batch_fault leak;
    int padding;         /* What the mask holds at a padded position. */
    bool as_if_declared; /* Outputs may have any values at padded positions. */

    VEC(picked_position) picks; /* Each of these nodes reads a real position. */
    bool needs_prefix;          /* No padding comes before a real position. */
    /* Selects that wrap a negative index. No index is negative at a real position. */
    ir_node_vec wrapping_selects;
    int_vec bounded_inputs; /* These inputs' elements are at most `input_bound` in magnitude. */
    double input_bound;
} padding_proof;

/* Proves that no output depends on the padded positions, and that each output with positions is 0
 * at the padded ones, unless it is auxiliary (see node_labels). `mask` is the index of an input of
 * rank 2. */
padding_proof batch_prove_padding(const ir_graph *graph, int mask);

/* Tries inputs that could be a mask, and returns the first proof that holds, or NULL. With
 * `as_if_declared`, outputs may have any values at padded positions, as if the mask were declared,
 * which would zero them there. */
const padding_proof *batch_find_padding(const ir_graph *graph, bool as_if_declared);

/* Replaces each output that has positions with one that is 0 wherever the mask is 0. The graph is
 * not yet finished. */
void batch_zero_padding(ir_graph *graph, int mask, ir_node **outputs, int count);

/* Builds an int64[rows, 2] node: the first position that each row needs computed, and the count
 * from there. `nodes` holds the copies of the proof's nodes to build on, indexed by original id. */
ir_node *batch_needed_positions(const padding_proof *proof, ir_node *const *nodes);

#endif
