/* Checks that a graph's size arithmetic cannot overflow 64 bits within the declared bounds. */
#ifndef DIMGUARD_GUARDS_VERDICT_GRAPH_OVERFLOW_H
#define DIMGUARD_GUARDS_VERDICT_GRAPH_OVERFLOW_H

#include "ir/graph.h"

/* Raises DG_ERROR_OVERFLOW unless each expression that a call of the finished graph evaluates is
 * proven not to overflow: byte counts, strides, sizes, offsets of views, conditions and guards.
 * Expressions with an unbounded symbol are left to run time. */
void graph_expect_no_overflow(const ir_graph *graph);

#endif
