/* Resolves a file's names, sorts its nodes topologically, and finds each node's op or function. */
#ifndef DIMGUARD_FRONTEND_ONNX_RESOLVE_H
#define DIMGUARD_FRONTEND_ONNX_RESOLVE_H

#include "frontend/onnx/proto.h"

/* What is not supported is noted in the file, and what is damaged raises. */
void onnx_resolve(onnx_file *file);

#endif
