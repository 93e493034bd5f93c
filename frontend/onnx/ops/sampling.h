/* Interpolates a tensor at fractional coordinates. */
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
    bool aligns_corners; /* Reflect about the centres of the end elements, not their edges. */
} sampling;

/* From [batch, channels, ...] to [batch, channels, points]. `positions` has the coordinates for
 * each axis after the channels, as [batch, points], in elements. */
dg_tensor *sampled(dg_tensor *x, dg_tensor *const *positions, sampling by);

#endif
