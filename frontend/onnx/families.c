#include "frontend/onnx/families.h"

extern const onnx_op onnx_arithmetic[], onnx_activations[], onnx_constants[], onnx_shapes[],
    onnx_slices[], onnx_indexing[], onnx_searches[], onnx_reductions[], onnx_products[],
    onnx_norms[], onnx_convolutions[], onnx_pools[], onnx_resizes[], onnx_control[],
    onnx_attention[], onnx_quantised[], onnx_recurrent[], onnx_losses[], onnx_grids[],
    onnx_signals[], onnx_sequences[], onnx_fused_attention[], onnx_detection[], onnx_qlinear[],
    onnx_packed[], onnx_conversions[], onnx_einsum[], onnx_grouped_attention[],
    onnx_linear_attention[], onnx_bit_packing[], onnx_random[];

const onnx_family onnx_families[] = {
    {"Arithmetic and logic", onnx_arithmetic},
    {"Casts and identities", onnx_conversions},
    {"Activations", onnx_activations},
    {"Constants and sizes", onnx_constants},
    {"Shapes", onnx_shapes},
    {"Slices and padding", onnx_slices},
    {"Indexing", onnx_indexing},
    {"Searches", onnx_searches},
    {"Reductions", onnx_reductions},
    {"Matrices", onnx_products},
    {"Einstein sums", onnx_einsum},
    {"Attention", onnx_attention},
    {"Fused attention", onnx_fused_attention},
    {"Grouped attention", onnx_grouped_attention},
    {"Linear attention", onnx_linear_attention},
    {"Normalisation", onnx_norms},
    {"Convolution", onnx_convolutions},
    {"Pooling", onnx_pools},
    {"Resizing", onnx_resizes},
    {"Grids", onnx_grids},
    {"Detection", onnx_detection},
    {"Quantisation", onnx_quantised},
    {"Quantised layers", onnx_qlinear},
    {"Packed weights", onnx_packed},
    {"Packing bits", onnx_bit_packing},
    {"Control flow", onnx_control},
    {"Recurrent layers", onnx_recurrent},
    {"Sequences", onnx_sequences},
    {"Losses", onnx_losses},
    {"Signals", onnx_signals},
    {"Random numbers", onnx_random},
    {0},
};

const onnx_op *onnx_find_op(const char *name)
{
    for (const onnx_family *family = onnx_families; family->ops; family++) {
        for (const onnx_op *op = family->ops; op->name; op++) {
            if (strcmp(op->name, name) == 0)
                return op;
        }
    }
    return NULL;
}

dg_tensor *translated_as(const onnx_call *call, const char *op_type, int64_t opset,
                         dg_tensors inputs)
{
    onnx_node node = *call->node;
    node.op_type = op_type;
    node.opset = opset;
    node.op = onnx_find_op(op_type);
    ENSURE(node.op);
    onnx_call other = *call;
    other.node = &node;
    other.inputs = (dg_tensor **)inputs.items;
    other.input_count = inputs.count;
    node.op->translate(&other);
    return other.outputs[0];
}
