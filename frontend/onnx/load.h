/* Makes a model out of an ONNX file. */
#ifndef DIMGUARD_FRONTEND_ONNX_LOAD_H
#define DIMGUARD_FRONTEND_ONNX_LOAD_H

#include <dimguard/model.h>

/* The caller frees the model. `options` must not be NULL. */
dg_model *onnx_load(const char *path, const dg_load_options *options);

#endif
