/* An ONNX file's metadata, which does not affect what it computes. */
#ifndef DIMGUARD_FRONTEND_ONNX_METADATA_H
#define DIMGUARD_FRONTEND_ONNX_METADATA_H

#include <dimguard/model.h>

#include "frontend/onnx/wire.h"

/* Reads it from a whole ModelProto. */
const dg_model_metadata *onnx_parse_metadata(arena *owner, wire_message model);

#endif
