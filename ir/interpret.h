/* The reference interpreter. It defines what each primitive means, and runs eager mode and constant
 * folding. */
#ifndef DIMGUARD_IR_INTERPRET_H
#define DIMGUARD_IR_INTERPRET_H

#include "ir/graph.h"
#include "runtime/tensor.h"

/* Runs a finished graph. `parameters` are the values of graph->parameters, and the inputs may have
 * any strides. The outputs are contiguous, and their references are the caller's. */
void ir_interpret(const ir_graph *graph, const int64_t *parameters, const rt_tensor *const *inputs,
                  rt_tensor *outputs);

/* Evaluates one node, which is not an input. `symbols` is indexed by symbol id. The result may be a
 * view of an operand; otherwise `owner` owns its data. For an IR_CALL or IR_REGION, `data` points
 * to an rt_results. */
rt_tensor ir_interpret_node(arena *owner, const ir_node *node, const rt_tensor *const *operands,
                            int64_t *symbols);

#endif
