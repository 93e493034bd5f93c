/* Constant folding. */
#ifndef DIMGUARD_IR_FOLD_H
#define DIMGUARD_IR_FOLD_H

#include "ir/graph.h"
#include "runtime/tensor.h"

/* Evaluates a node that depends only on constants. The graph owns the contiguous result. */
const rt_tensor *ir_constant_value(const ir_node *node);

/* An IR_CONSTANT or IR_INTS with the node's elements, or NULL if the node should not be folded. */
ir_node *fold_node(ir_node *node);

#endif
