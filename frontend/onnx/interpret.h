/* Interprets an ONNX graph: each node calls ops, which are traced or run eagerly. */
#ifndef DIMGUARD_FRONTEND_ONNX_INTERPRET_H
#define DIMGUARD_FRONTEND_ONNX_INTERPRET_H

#include <dimguard/lists.h>

#include "base/error.h"
#include "frontend/onnx/proto.h"

/* One node, with its values. */
typedef struct onnx_call {
    const onnx_node *node;
    dg_tensor **inputs; /* NULL where one is left out. */
    int input_count;
    dg_tensor **outputs; /* At least ONNX_MAX_FIXED_OUTPUTS slots, even if the node has fewer. */
    int output_count;
    struct onnx_scope *scope;
} onnx_call;

/* A translation may set this many outputs without checking `output_count`. */
#define ONNX_MAX_FIXED_OUTPUTS 4

/* The file must have no unsupported ops. */
void onnx_interpret(const onnx_file *file, dg_tensor *const *inputs, dg_tensor **outputs);

/* The outer values that a subgraph in one of the node's attributes reads, in the scratch arena. */
dg_tensors onnx_outer_values(const onnx_call *call, const onnx_graph *graph);

/* Interprets a subgraph. `outer_values` has a tensor for each name in `graph->outer_values`. */
void onnx_interpret_subgraph(const onnx_call *call, const onnx_graph *graph,
                             dg_tensor *const *inputs, dg_tensor *const *outer_values,
                             dg_tensor **outputs);

/* The node's attribute, or inside a function the one that it refers to. NULL if there is none. */
const onnx_attribute *onnx_find_attribute(const onnx_call *call, const char *name);

#endif
