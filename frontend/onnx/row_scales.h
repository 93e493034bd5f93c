#ifndef DIMGUARD_FRONTEND_ONNX_ROW_SCALES_H
#define DIMGUARD_FRONTEND_ONNX_ROW_SCALES_H

#include "frontend/onnx/proto.h"

/* Has each dynamic quantisation that only feeds matmuls take a scale for each row of its matrix, in
 * place of one for the whole tensor. */
void onnx_scale_rows(onnx_file *file);

#endif
