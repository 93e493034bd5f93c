#include "frontend/onnx/translate.h"

extern const onnx_op onnx_arithmetic[], onnx_activations[], onnx_constants[], onnx_shapes[],
    onnx_slices[], onnx_indexing[], onnx_searches[], onnx_reductions[], onnx_products[],
    onnx_norms[], onnx_windows[], onnx_resizes[], onnx_control[], onnx_attention[],
    onnx_quantised[], onnx_recurrent[], onnx_losses[], onnx_grids[], onnx_signals[],
    onnx_sequences[], onnx_fused_attention[], onnx_detection[], onnx_qlinear[];

const onnx_family onnx_families[] = {
    {"Arithmetic and logic", onnx_arithmetic},
    {"Activations", onnx_activations},
    {"Constants and sizes", onnx_constants},
    {"Shapes", onnx_shapes},
    {"Slices and padding", onnx_slices},
    {"Indexing", onnx_indexing},
    {"Searches", onnx_searches},
    {"Reductions", onnx_reductions},
    {"Products", onnx_products},
    {"Attention", onnx_attention},
    {"Fused attention", onnx_fused_attention},
    {"Normalisation", onnx_norms},
    {"Convolution and pooling", onnx_windows},
    {"Resizing", onnx_resizes},
    {"Grids", onnx_grids},
    {"Detection", onnx_detection},
    {"Quantisation", onnx_quantised},
    {"Quantised layers", onnx_qlinear},
    {"Control flow", onnx_control},
    {"Recurrent layers", onnx_recurrent},
    {"Sequences", onnx_sequences},
    {"Losses", onnx_losses},
    {"Signals", onnx_signals},
    {0},
};

dg_tensor *translated_as(const onnx_call *call, const char *op_type, int64_t opset,
                         dg_tensors inputs)
{
    onnx_node node = *call->node;
    node.op_type = op_type;
    node.opset = opset;
    node.op = NULL;
    for (const onnx_family *family = onnx_families; family->ops; family++) {
        for (const onnx_op *op = family->ops; op->name; op++)
            node.op = strcmp(op->name, op_type) == 0 ? op : node.op;
    }
    ENSURE(node.op);
    onnx_call other = *call;
    other.node = &node;
    other.inputs = (dg_tensor **)inputs.items;
    other.input_count = inputs.count;
    node.op->translate(&other);
    return other.outputs[0];
}
