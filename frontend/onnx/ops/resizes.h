/* Interpolation, which sampling on a grid needs too. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_RESIZES_H
#define DIMGUARD_FRONTEND_ONNX_OPS_RESIZES_H

#include "frontend/onnx/translate.h"

typedef enum interpolation {
    NEAREST,
    LINEAR,
    CUBIC
} interpolation;

/* What cubic interpolation gives an element at each of these distances. */
dg_tensor *cubic_weights(dg_tensor *distances, double sharpness);

#endif
