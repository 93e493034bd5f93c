/* A size that has no expression, such as int(exp(n)), is bound to a symbol while running. Nothing
 * in the graph checks that a tensor of that size can exist, so the prover adds the condition. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_BYTE_LIMIT_H
#define DIMGUARD_GUARDS_ASSERTIONS_BYTE_LIMIT_H

#include "guards/assertions/magnitudes.h"

/* What a walk over one graph has seen so far. */
typedef struct byte_limit_walk {
    arena *owner;
    facts *known;
    map values; /* By local symbol: its interval, widened to mention no local symbol. */
    const magnitudes *magnitudes;
    map seen; /* The pairs of shape and element size. */
} byte_limit_walk;

/* Whether the node is the first of its shape and element size, and has a run-time size that the
 * dims may limit, such as a count. Call it for each node of the graph, in order. */
bool byte_limit_applies(byte_limit_walk *walk, const ir_node *node);

/* Whether data sets such a size on some side of a branch or in some iterations, and the dims set it
 * elsewhere. */
bool byte_limit_may_be_set_by_data(const byte_limit_walk *walk, const ir_node *node);

/* The condition that the node's bytes fit in 64 bits, or true where bounds show that they do. As
 * for other sizes, an overflow that needs a huge value of an unbounded dim is ignored. So are the
 * axes that an input's values set. */
sym byte_limit_of(byte_limit_walk *walk, const ir_node *node);

#endif
