/* Convolution, which quantised layers need too. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_CONVOLUTIONS_H
#define DIMGUARD_FRONTEND_ONNX_OPS_CONVOLUTIONS_H

#include "frontend/onnx/translate.h"

#define CONVOLUTION_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"

/* Convolves as the node's attributes say. The bias may be NULL. */
dg_tensor *convolve(const onnx_call *call, dg_tensor *x, dg_tensor *weight, dg_tensor *bias);

#endif
