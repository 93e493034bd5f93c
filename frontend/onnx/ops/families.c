#include "frontend/onnx/translate.h"

extern const onnx_op onnx_arithmetic[], onnx_activations[], onnx_constants[], onnx_shapes[],
    onnx_slices[], onnx_indexing[], onnx_searches[], onnx_reductions[], onnx_products[],
    onnx_norms[], onnx_windows[], onnx_resizes[], onnx_control[], onnx_attention[],
    onnx_quantised[], onnx_recurrent[], onnx_losses[], onnx_grids[], onnx_signals[],
    onnx_sequences[], onnx_fused_attention[], onnx_detection[];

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
    {"Control flow", onnx_control},
    {"Recurrent layers", onnx_recurrent},
    {"Sequences", onnx_sequences},
    {"Losses", onnx_losses},
    {"Signals", onnx_signals},
    {0},
};
