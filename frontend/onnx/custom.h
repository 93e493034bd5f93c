/* Translates ONNX nodes that call custom ops. */
#ifndef DIMGUARD_FRONTEND_ONNX_CUSTOM_H
#define DIMGUARD_FRONTEND_ONNX_CUSTOM_H

#include "frontend/onnx/proto.h"

/* The translation that calls the custom op DOMAIN::OP_TYPE, or NULL if none is defined. */
const struct onnx_op *onnx_custom_op(arena *owner, const onnx_node *node);

#endif
