/* Builds nodes that have several results, and calls of custom ops, which are such nodes. */
#ifndef DIMGUARD_IR_CALLS_H
#define DIMGUARD_IR_CALLS_H

#include "ir/graph.h"

typedef struct ir_type {
    dg_dtype dtype;
    dg_shape shape;
} ir_type;

/* Adds the IR_RESULTs of a node for which ir_has_results holds. The list is in the scratch arena.
 *
 * Where a size in `types` is a bare unbacked symbol whose id is at least `first_symbol`, the symbol
 * is bound to the actual result's size. Every other size is checked, so it may use only bound
 * symbols. */
ir_node **ir_add_results(ir_node *producer, const ir_type *types, int count, int first_symbol);

/* The operands are the tensors among the arguments, in order. A call is reused, and dropped if its
 * results are not needed, unless the op mutates, is nondeterministic or returns nothing. */
ir_node *ir_call_op(ir_graph *graph, const ir_call *call, ir_node *const *operands, int count);

/* Lets the graph's existing calls be dropped if their results are unused. For a graph that
 * recomputes what has already run. */
void ir_make_calls_optional(ir_graph *graph);

#endif
