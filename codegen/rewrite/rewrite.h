/* Target-dependent graph rewrites. All of them are here: fusion only decides what is stored. */
#ifndef DIMGUARD_CODEGEN_REWRITE_REWRITE_H
#define DIMGUARD_CODEGEN_REWRITE_REWRITE_H

#include "codegen/target/target.h"
#include "ir/build.h"

/* No concat in the rewritten graph has more operands than this. */
#define MAX_CONCAT_PARTS 16

/* A reduction of rows shorter than this puts one row in each lane of a vector. */
#define SHORTEST_ROW 8

/* A convolution that is faster done directly gets a channels-last layout, which the following nodes
 * keep. Other convolutions become matmuls. Quantised products multiply small integers, and the
 * nodes that expand.c handles are expanded. The result is the graph itself, or is in the scratch
 * arena. */
const ir_graph *rewrite_graph(const ir_graph *graph, const codegen_target *target);

/* The rest is private to codegen/rewrite/. */

/* A copy in which outputs that extend an input lie in an IR_APPEND, or the graph if it has none. */
const ir_graph *rewrite_appends(const ir_graph *graph);

/* A copy that computes only the slice of a matmul that is read, or the graph if none has one. */
const ir_graph *rewrite_dead_slices(const ir_graph *graph);

/* A copy in which independent counted loops are adjacent, or the graph if it has too few. */
const ir_graph *rewrite_adjacent_loops(const ir_graph *graph);

/* rewrite_padding makes a copy that skips the padding under a mask, and rewrite_row_groups one that
 * only runs the batch rows in groups. They return NULL if that is not proven right, or would gain
 * nothing. */
const ir_graph *rewrite_padding(const ir_graph *graph, const codegen_target *target);
const ir_graph *rewrite_row_groups(const ir_graph *graph, const codegen_target *target);

/* Makes the first output that a matmul gives row by row, if there is one, compute only as many of
 * its last positions as the call asks for. Records that in the graph's `wanted`. */
void trim_to_wanted_positions(ir_graph *graph);

/* expand_node gives the node's value as other nodes if needs_expanding holds, and else the node. */
bool needs_expanding(const ir_node *node);
ir_node *expand_node(ir_node *node);

/* A convolution's value, as a direct one or as a matmul. */
ir_node *convolution_direct(ir_node *windows, ir_node *filters, dg_dtype dtype);
ir_node *convolution_as_matmul(const codegen_target *target, ir_node *windows, ir_node *filters);

/* The same windows, but 16-bit floats that are widened and then padded with zeros are padded
 * first. */
ir_node *convolution_pad_as_halves(ir_node *windows);

bool convolution_can_be_direct(ir_node *windows, const ir_node *filters);

/* For a convolution that can be direct. A few channels leave most lanes idle, and a lone pointwise
 * or depthwise convolution does too little work to pay for moving the channels last and back. */
bool convolution_gains_from_direct(ir_node *windows, const ir_node *filters, bool feeds_another);

/* The pad with one axis moved to the end, as it is in `source`. */
ir_node *pad_with_axis_last(const ir_node *pad, int axis, ir_node *source, ir_node *fill);

/* Products in 8 or 16 bits; NULL unless both operands are quantised and the target gains. The
 * convolution must be one that can be direct. */
ir_node *convolution_of_integers(const codegen_target *target, ir_node *windows, ir_node *filters);
ir_node *matmul_of_integers(const codegen_target *target, ir_node *left, ir_node *right);

#endif
