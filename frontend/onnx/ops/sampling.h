/* Reading a tensor between its elements. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_SAMPLING_H
#define DIMGUARD_FRONTEND_ONNX_OPS_SAMPLING_H

#include "frontend/onnx/translate.h"

typedef enum interpolation {
    NEAREST,
    LINEAR,
    CUBIC
} interpolation;

typedef enum border {
    BORDER_ZEROS,
    BORDER_EDGE,
    BORDER_REFLECTION
} border;

typedef struct sampling {
    interpolation mode;
    border outside;
    bool aligns_corners; /* It reflects at the middle of the outer elements, not at their edge. */
} sampling;

/* From [batch, channels, ...] to [batch, channels, points]. Each axis after the channels has its
 * places, [batch, points], counted in elements. */
dg_tensor *sampled(dg_tensor *x, dg_tensor *const *places, sampling by);

#endif
