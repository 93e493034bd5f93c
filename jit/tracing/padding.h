/* What the option `padding` does to a trace. */
#ifndef DIMGUARD_JIT_TRACING_PADDING_H
#define DIMGUARD_JIT_TRACING_PADDING_H

#include "guards/inputs/signature.h"
#include "ir/graph.h"

/* The number of the graph's input with that name. Raises unless it can be a mask. */
int padding_find_input(const signature *inputs, const char *name);

/* Records the requirements that the mask has the tokens' rows, and their length plus that of any
 * cache. Otherwise a model might just broadcast the mask, and nothing would say which tokens are
 * padding. */
void padding_require_sizes(const ir_graph *graph, int mask, const char *name);

/* Replaces each output that has a token axis by one that is 0 wherever the mask is 0. */
void padding_zero_outputs(ir_graph *graph, int mask, dg_tensor **outputs, int count);

#endif
