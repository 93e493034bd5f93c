/* Whether a compiled graph can fail for want of 64 bits at sizes that its bounds allow. */
#ifndef DIMGUARD_GUARDS_VERDICT_GRAPH_OVERFLOW_H
#define DIMGUARD_GUARDS_VERDICT_GRAPH_OVERFLOW_H

#include "ir/graph.h"

/* Raises DG_ERROR_OVERFLOW unless each expression that a call of the finished graph evaluates is
 * proven not to overflow: bytes, strides, sizes, places in views, conditions and guards. Those with
 * a symbol that has no bound are left to each call. */
void graph_expect_no_overflow(const ir_graph *graph);

#endif
