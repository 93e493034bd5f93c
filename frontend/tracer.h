/* Starting and ending a trace. trace.h has what ops use while one is active. */
#ifndef DIMGUARD_FRONTEND_TRACER_H
#define DIMGUARD_FRONTEND_TRACER_H

#include "base/text.h"
#include "frontend/trace.h"
#include "ir/elements.h"

typedef VEC(dg_tensor *) tensor_vec;

typedef struct trace {
    ir_graph *graph;
    ir_element_rules rules;
    tensor_vec captures; /* The graph's last inputs, in order; its arena keeps them alive. */
    text *ops;           /* Receives a line for each op; may be NULL. */

    map captured;
    map numbers;
    tensor_vec fakes;
} trace;

/* Makes the trace, whose graph is set, this thread's active one until the scratch arena is cleared.
 * Fake tensors that outlive it become poison. */
void trace_activate(trace *tracing);

/* Makes a new tensor fake. */
void trace_give_value(dg_tensor *tensor, ir_node *value);

/* The only element of an integer node: an expression if it follows from sizes, else unbacked. */
sym trace_item(ir_node *value);

#endif
