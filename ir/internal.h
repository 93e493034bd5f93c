/* The graph builder's internals. guards/assertions/ uses a few of them too. */
#ifndef DIMGUARD_IR_INTERNAL_H
#define DIMGUARD_IR_INTERNAL_H

#include "base/dtype.h"
#include "base/error.h"
#include "ir/build.h"

/* Tensors of up to this many elements are evaluated element by element while tracing. */
#define SMALL_TENSOR 64

/* Verifies a draft node, and returns the graph's node for it: folded, reused or new. */
ir_node *graph_add(ir_graph *graph, const ir_node *draft);

/* The expressions in the node's attributes, in the scratch arena. */
sym_vec node_attributes(const ir_node *node);

/* The node that gives an unbacked symbol its value. */
ir_node *graph_binder(const ir_graph *graph, const sym_symbol *symbol);

/* The op, and all of its arguments but the tensors and integers, in the scratch arena. */
const char *call_text(const ir_call *call);

/* The gather rewritten as a view, or as a gather within each row; NULL if its index allows
 * neither. */
ir_node *gather_simplified(ir_node *source, ir_node *index, int axis);

void verify_node(const ir_node *node);

static inline bool shape_is_small(const dg_shape *sizes)
{
    return shape_is_fixed(sizes) && shape_numel(sizes).value <= SMALL_TENSOR;
}

#endif
