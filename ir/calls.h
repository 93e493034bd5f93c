/* Builds nodes that have several results, and calls of custom ops, which are such nodes. */
#ifndef DIMGUARD_IR_CALLS_H
#define DIMGUARD_IR_CALLS_H

#include "ir/graph.h"

typedef struct ir_type {
    dg_dtype dtype;
    shape shape;
} ir_type;

/* The IR_RESULTs of a node for which ir_has_results holds, in the scratch arena.
 *
 * Each unbacked symbol from the id `first_symbol` on that is a size by itself is bound to that size
 * of the real result. Every other size is checked, so it may use only symbols that are bound. */
ir_node **ir_add_results(ir_node *maker, const ir_type *types, int count, int first_symbol);

/* The operands are the tensors among the arguments, in order. A call is reused, and dropped if its
 * results are not needed, unless the op mutates, is nondeterministic or returns nothing. */
ir_node *ir_call_op(ir_graph *graph, const ir_call *call, ir_node *const *operands, int count);

/* For a graph that repeats what has run already: its calls so far run only for their results. */
void ir_make_calls_optional(ir_graph *graph);

#endif
