/* Computes what is known while tracing. */
#ifndef DIMGUARD_IR_FOLD_H
#define DIMGUARD_IR_FOLD_H

#include "ir/graph.h"
#include "runtime/tensor.h"

/* Computes a node that follows from constants alone. It is contiguous, and the graph's. */
const rt_tensor *ir_constant_value(const ir_node *node);

/* A constant, or a list of expressions, with the node's elements; NULL if it is better computed. */
ir_node *fold_node(ir_node *node);

#endif
