/* The one place where a graph is rewritten for a target. Fusion only decides what is stored. */
#ifndef DIMGUARD_CODEGEN_REWRITE_REWRITE_H
#define DIMGUARD_CODEGEN_REWRITE_REWRITE_H

#include "codegen/target/target.h"
#include "ir/build.h"

/* No concatenation in the result has more. */
#define MOST_CONCAT_PARTS 16

/* A convolution that gains by it stays one and reads its channels side by side, and what follows
 * it keeps them so. All others become matmuls. Quantised products multiply small integers, and
 * what expand.c knows is expanded. The result is the graph itself, or lives in the scratch arena.
 */
const ir_graph *rewrite_graph(const ir_graph *graph, const codegen_target *target);

/* For the files of this folder. */

/* A copy in which outputs that extend an input lie in an IR_APPEND, or the graph if it has none. */
const ir_graph *rewrite_appends(const ir_graph *graph);

/* A copy that computes only the slice of a matmul that is read, or the graph if none has one. */
const ir_graph *rewrite_dead_slices(const ir_graph *graph);

/* A copy that skips the padding under a mask, and one that only runs the rows in groups. They give
 * NULL where that cannot be proven right, or would gain nothing. */
const ir_graph *rewrite_padding(const ir_graph *graph);
const ir_graph *rewrite_row_groups(const ir_graph *graph);

/* Sets the graph's `wanted` for its first output that a product gives row by row, if it has one. */
void trim_to_wanted_positions(ir_graph *graph);

/* The node's value, from other nodes if it needs expanding. */
bool needs_expanding(const ir_node *node);
ir_node *expanded(ir_node *node);

/* A convolution's value, as a direct one or as a matmul. */
ir_node *convolution_direct(ir_node *windows, ir_node *filters, dg_dtype dtype);
ir_node *convolution_as_matmul(ir_node *windows, ir_node *filters);

bool convolution_can_be_direct(ir_node *windows, const ir_node *filters);

/* Of one that can be. A few channels leave most lanes idle, and a pointwise or depthwise
 * convolution on its own does too little to pay for moving the channels last and back. */
bool convolution_gains_from_direct(ir_node *windows, const ir_node *filters, bool feeds_another);

/* The pad with one axis moved to the end, as it is in `source`. */
ir_node *pad_with_axis_last(const ir_node *pad, int axis, ir_node *source, ir_node *fill);

/* Whether its values plainly fit 16 bits, or are such values times a scale. */
bool is_quantised(const ir_node *node);

/* A product in 8 or 16 bits; NULL unless both operands are quantised, and the weights constant.
 * These are a convolution's filters, or a matrix. */
ir_node *product_of_integers(const codegen_target *target, ir_node *left, ir_node *weights);

#endif
