/* Queries on ranges of axes, from `first` up to but not including `end`. Sizes are compared
 * syntactically, without the solver. */
#ifndef DIMGUARD_IR_AXES_H
#define DIMGUARD_IR_AXES_H

#include "ir/graph.h"

/* The product of the sizes in the range. */
sym shape_product(const dg_shape *sizes, int first, int end);

/* The fewest leading axes whose sizes multiply to `elements`; or -1. */
int shape_split(const dg_shape *sizes, sym elements);

/* The last axis before `end` whose size is not the constant 1; or -1. */
int shape_previous_axis(const dg_shape *sizes, int end);

/* Whether a size is the constant 0. */
bool shape_is_empty(const dg_shape *sizes);

/* Whether each axis in the range has size 1 or is broadcast. */
bool node_is_broadcast_along(const ir_node *node, int first, int end);

#endif
