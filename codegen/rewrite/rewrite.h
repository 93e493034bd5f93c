/* Rewrites a graph's convolutions and products of small integers, before fusion. */
#ifndef DIMGUARD_CODEGEN_REWRITE_REWRITE_H
#define DIMGUARD_CODEGEN_REWRITE_REWRITE_H

#include "codegen/cpu/target.h"
#include "ir/build.h"

/* For a CPU, a convolution that gains by it stays one and reads its channels side by side,
 * and what follows it keeps them so. Products of small integers become such convolutions. All other
 * convolutions, and all if `cpu` is NULL, become matmuls. The result is the graph itself, or lives
 * in the scratch arena. */
const ir_graph *rewrite_graph(const ir_graph *graph, const cpu_target *cpu);

/* For the files of this folder. */

/* A convolution's value, as a direct one or as a matmul. */
ir_node *convolution_direct(ir_node *windows, ir_node *filters, dg_dtype dtype);
ir_node *convolution_as_matmul(ir_node *windows, ir_node *filters);

bool convolution_can_be_direct(ir_node *windows, const ir_node *filters);

/* Of one that can be. A few channels leave most lanes idle, and a pointwise or depthwise
 * convolution on its own does too little to pay for moving the channels last and back. */
bool convolution_gains_from_direct(ir_node *windows, const ir_node *filters, bool feeds_another);

/* A cast that changes nothing, and so keeps views before and after it apart. */
ir_node *copy_of(ir_node *x);

/* The pad with one axis moved to the end, as it is in `source`. */
ir_node *pad_with_axis_last(const ir_node *pad, int axis, ir_node *source, ir_node *fill);

/* Whether its values plainly fit 16 bits, or are such values times a scale. */
bool is_quantised(const ir_node *node);

/* The convolution in 8 or 16 bits; NULL unless both operands are quantised, and the filters
 * constant. */
ir_node *convolution_of_integers(const cpu_target *cpu, ir_node *windows, ir_node *filters);

#endif
