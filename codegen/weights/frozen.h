/* Values that follow from constants alone, such as dequantised weights, computed while compiling.
 */
#ifndef DIMGUARD_CODEGEN_WEIGHTS_FROZEN_H
#define DIMGUARD_CODEGEN_WEIGHTS_FROZEN_H

#include "ir/graph.h"
#include "runtime/tensor.h"

/* Brings the node, and all that it follows from, into another graph. */
ir_node *frozen_copy(ir_graph *graph, const ir_node *node);

/* In the scratch arena. Any thread may call it. */
const rt_tensor *frozen_interpret(const ir_node *node);

/* A finished graph that computes it, in the scratch arena; NULL if interpreting is as quick as
 * compiling that. */
ir_graph *frozen_graph(const ir_node *node);

/* Lets go of the pages of the constants that it follows from; see rt_buffer_page_out. */
void frozen_page_out(const ir_node *node);

#endif
