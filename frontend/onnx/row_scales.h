#ifndef DIMGUARD_FRONTEND_ONNX_ROW_SCALES_H
#define DIMGUARD_FRONTEND_ONNX_ROW_SCALES_H

#include "frontend/onnx/proto.h"

/* Sets `scales_rows` on each dynamic quantisation whose readers, such as matmuls, accept a scale
 * for each row instead of one for the whole tensor. */
void onnx_scale_rows(onnx_file *file);

#endif
