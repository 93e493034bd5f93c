/* Makes a model out of an ONNX file. */
#ifndef DIMGUARD_FRONTEND_ONNX_LOAD_H
#define DIMGUARD_FRONTEND_ONNX_LOAD_H

#include <dimguard/model.h>

/* The caller frees it. The flag is that of dg_load_options. */
dg_model *onnx_load(const char *path, const dg_load_options *options);

#endif
