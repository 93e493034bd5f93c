/* What the builder's files share. */
#ifndef DIMGUARD_IR_INTERNAL_H
#define DIMGUARD_IR_INTERNAL_H

#include "base/dtype.h"
#include "base/error.h"
#include "ir/build.h"

/* Tensors up to this many elements are followed element by element while tracing. */
#define SMALL_TENSOR 64

/* Checks a node described on the stack, and gives the graph's own: folded, reused or new. */
ir_node *graph_add(ir_graph *graph, const ir_node *draft);

/* The expressions in the node's attributes, in the scratch arena. */
sym_vec node_attributes(const ir_node *node);

/* The node that gives an unbacked symbol its value. */
ir_node *graph_binder(const ir_graph *graph, const sym_symbol *symbol);

/* The op, and all of its arguments but the tensors and integers, in the scratch arena. */
const char *call_text(const ir_call *call);

/* The gather as a view, or as one within each row; NULL if its index allows neither. */
ir_node *gather_simplified(ir_node *source, ir_node *index, int axis);

void verify_node(const ir_node *node);

static inline bool shape_is_small(const shape *sizes)
{
    return shape_is_fixed(sizes) && shape_numel(sizes).value <= SMALL_TENSOR;
}

#endif
