/* A transformer's parts, in primitives. */
#ifndef DIMGUARD_TESTS_CODEGEN_LAYERS_H
#define DIMGUARD_TESTS_CODEGEN_LAYERS_H

#include "tests/codegen/harness.h"

#define WIDTH 48
#define HEADS 3

ir_node *input_of(graph_test *test, const dg_shape *sizes);
ir_node *with_number(ir_op op, ir_node *x, double number);
ir_node *softmax(ir_node *x);
ir_node *layer_norm(ir_node *x);
ir_node *times_shared(ir_node *x, ir_node *weights);
graph_test *encoder(codegen_context *context, int layers);

#endif
