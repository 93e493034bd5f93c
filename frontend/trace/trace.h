/* The tracer. While a trace is active on a thread, every op adds primitives to its graph and gives
 * fake tensors. Otherwise ops run eagerly. */
#ifndef DIMGUARD_FRONTEND_TRACE_TRACE_H
#define DIMGUARD_FRONTEND_TRACE_TRACE_H

#include "frontend/tensor/active_trace.h"

/* The tensor that an op is to use: while tracing, a real one's stand-in. Raises unless it is valid
 * here. For a fake tensor that has outlived its fake mode, it re-enters that mode until the scratch
 * arena is cleared. */
dg_tensor *trace_admit(dg_tensor *tensor);

/* A user's dg_int as a sym. Raises if it is poison, or belongs to another trace. */
sym size_expect_valid(dg_int size);

/* The tensor's elements in the active trace. */
ir_node *trace_value(dg_tensor *tensor);

/* The value of a one-element integer node: an expression if sizes determine it, else an unbacked
 * symbol. */
sym trace_item(ir_node *value);
sym trace_unbacked_item(ir_node *element); /* The same, but always unbacked. */

/* Notes an op for the dump of the graph. */
void trace_note_op(const char *name, dg_tensor *const *operands, int operand_count,
                   dg_tensor *const *results, int result_count);

/* The functions below work on real tensors too, so that importers also run eagerly. Their results
 * are in the scratch arena. */

/* The elements of an integer or bool tensor in row-major order; their count is specialised. They
 * are expressions in the dims where they follow from sizes, backed symbols where they come from a
 * small integer input, and otherwise unbacked symbols. */
sym_vec trace_ints(dg_tensor *tensor);

/* Whether trace_ints would need no unbacked symbol. */
bool trace_ints_are_backed(dg_tensor *tensor);

/* The elements of a tensor of any dtype, or NULL if they are not known while tracing. */
const double *trace_constant_floats(dg_tensor *tensor, int *count);

/* The descriptor of a real tensor on any device. Raises if its data is not known here. */
const rt_tensor *tensor_expect_data(const dg_tensor *tensor);

/* An int64 tensor with these elements. */
dg_tensor *trace_tensor_of_ints(const dg_shape *sizes, const sym *elements);

#endif
