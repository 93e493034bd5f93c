/* The tables of all the ops that are translated. */
#ifndef DIMGUARD_FRONTEND_ONNX_FAMILIES_H
#define DIMGUARD_FRONTEND_ONNX_FAMILIES_H

#include "frontend/onnx/translate.h"

typedef struct onnx_family {
    const char *title;
    const onnx_op *ops;
} onnx_family;

/* Both this list and each family's list of ops end with an empty entry. */
extern const onnx_family onnx_families[];

/* By the name in its table. NULL if there is none. */
const onnx_op *onnx_find_op(const char *name);

/* Translates the node as another op of the default domain, with the same attributes, and returns
 * the first output. */
dg_tensor *translated_as(const onnx_call *call, const char *op_type, int64_t opset,
                         dg_tensors inputs);

#endif
