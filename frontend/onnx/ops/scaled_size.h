/* The size that Resize gives an axis for a scale. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_SCALED_SIZE_H
#define DIMGUARD_FRONTEND_ONNX_OPS_SCALED_SIZE_H

#include "frontend/onnx/translate.h"

/* floor(size * scale) in float32: an expression in `size` if an exact one is found, else a value
 * that is computed at run time. */
sym scaled_size(sym size, dg_tensor *scale);

#endif
