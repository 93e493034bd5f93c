/* Compile-time evaluation of values that depend only on constants, such as dequantised weights. */
#ifndef DIMGUARD_CODEGEN_WEIGHTS_FROZEN_H
#define DIMGUARD_CODEGEN_WEIGHTS_FROZEN_H

#include "ir/graph.h"
#include "runtime/tensor.h"

/* Copies the node and all its dependencies into another graph. */
ir_node *frozen_copy(ir_graph *graph, const ir_node *node);

/* Evaluates the node, in the scratch arena. Thread-safe. */
const rt_tensor *frozen_interpret(const ir_node *node);

/* A finished graph that computes the node, in the scratch arena; NULL if interpreting it would be
 * as quick as compiling. */
ir_graph *frozen_graph(const ir_node *node);

/* Releases the pages of the constants that the node depends on; see rt_buffer_page_out. */
void frozen_page_out(const ir_node *node);

#endif
