/* A size that has no expression, such as int(exp(n)), is bound to a symbol while running. Nothing
 * in the graph checks that a tensor of that size can exist, so the prover adds the condition. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_BYTE_LIMIT_H
#define DIMGUARD_GUARDS_ASSERTIONS_BYTE_LIMIT_H

#include "ir/facts/facts.h"

/* What a walk over one graph has seen so far. */
typedef struct computed_shapes {
    map from_inputs; /* Nodes and symbols that certainly depend on an input's elements. */
    map seen;
} computed_shapes;

/* Whether the node is the first of its shape and element size, and has a bound size that may follow
 * from the dims alone. Call it for each node of the graph, in order. */
bool byte_limit_applies(computed_shapes *walk, const ir_node *node);

/* The condition that the node's bytes fit in 64 bits, or true where bounds show that they do. As
 * for other sizes, an overflow that needs a huge value of an unbounded dim is ignored. So are the
 * axes that inputs decide. */
sym byte_limit_of(const computed_shapes *walk, facts *known, const ir_node *node);

#endif
