#include "frontend/onnx/translate.h"

extern const onnx_op onnx_arithmetic[], onnx_activations[], onnx_constants[], onnx_shapes[],
    onnx_slices[], onnx_indexing[], onnx_searches[], onnx_reductions[], onnx_products[],
    onnx_norms[], onnx_windows[], onnx_resizes[], onnx_control[], onnx_attention[],
    onnx_quantised[], onnx_recurrent[], onnx_losses[], onnx_grids[], onnx_signals[],
    onnx_sequences[], onnx_fused_attention[];

const onnx_op *const onnx_families[] = {
    onnx_arithmetic,      onnx_activations,
    onnx_constants,       onnx_shapes,
    onnx_slices,          onnx_indexing,
    onnx_searches,        onnx_reductions,
    onnx_products,        onnx_norms,
    onnx_windows,         onnx_resizes,
    onnx_control,         onnx_attention,
    onnx_quantised,       onnx_recurrent,
    onnx_losses,          onnx_grids,
    onnx_signals,         onnx_sequences,
    onnx_fused_attention, NULL,
};
