/* Bounds on the elements of an integer node, found without knowing the elements. */
#ifndef DIMGUARD_IR_BOUNDS_H
#define DIMGUARD_IR_BOUNDS_H

#include "ir/graph.h"

/* Every element is in [least, most]. */
typedef struct bounds {
    sym least;
    sym most;
} bounds;

bounds bounds_of(const ir_node *node);
bounds bounds_of_dtype(dg_dtype dtype);

/* The tightest ones, for a node that follows from constants alone. */
bounds bounds_of_constant(const ir_node *node);

/* Far enough from the ends of 64 bits that a sum cannot wrap. */
bool bounds_are_moderate(bounds a);

#endif
