/* Splitting, which sequences need too. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_SLICES_H
#define DIMGUARD_FRONTEND_ONNX_OPS_SLICES_H

#include "frontend/onnx/translate.h"

/* As dg_split_with_sizes, for any number of pieces. */
dg_tensor **split_pieces(dg_tensor *x, int axis, sym_vec lengths);

#endif
