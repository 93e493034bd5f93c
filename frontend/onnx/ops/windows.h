/* The attributes of the ops that slide a window. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_WINDOWS_H
#define DIMGUARD_FRONTEND_ONNX_OPS_WINDOWS_H

#include "frontend/onnx/translate.h"

#define CONVOLUTION_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"
#define POOL_ATTRIBUTES "auto_pad ceil_mode dilations kernel_shape pads strides"

/* Convolves as the node's attributes say. The bias may be NULL. */
dg_tensor *convolve(const onnx_call *call, dg_tensor *x, dg_tensor *weight, dg_tensor *bias);

#endif
