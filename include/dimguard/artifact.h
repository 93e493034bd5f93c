/* Compiled functions as files. An artifact is executable code: trust it as a shared library. */
#ifndef DIMGUARD_ARTIFACT_H
#define DIMGUARD_ARTIFACT_H

#include <dimguard/function.h>

/* Writes the declarations, variants and weights. The file is replaced whole or not at all. */
DG_API dg_status dg_function_save(dg_function *function, const char *path);

/* Loads an ONNX file or an artifact, told apart by their contents. dg_compile on an artifact's
 * model gives the saved variants, takes no declarations, and makes a miss an error. */
DG_API dg_status dg_model_load(const char *path, dg_model **out);

#endif
