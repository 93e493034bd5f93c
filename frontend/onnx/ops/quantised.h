/* The steps of linear quantisation. A zero point may always be NULL. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_QUANTISED_H
#define DIMGUARD_FRONTEND_ONNX_OPS_QUANTISED_H

#include "frontend/onnx/translate.h"

typedef struct quantised {
    dg_tensor *values;
    dg_tensor *scale;
    dg_tensor *zero_point;
} quantised;

/* Rounds values that are already divided by their scale, adds the zero point, and converts with
 * saturation. */
dg_tensor *round_and_saturate(dg_tensor *scaled, dg_tensor *zero_point, dg_dtype dtype);

/* Quantises to uint8, over a range that covers 0 and the elements of the tensor, or of each vector
 * along its last axis. */
quantised dynamically_quantised(dg_tensor *x, bool by_row);

/* Converts elements of the node's first input, or of its zero point, to float32. If that input has
 * a narrow float type, they are bit patterns and are looked up in a table. */
dg_tensor *decoded(const onnx_call *call, dg_tensor *codes);

/* Multiplies in int32, and then applies the scales to give floats. The bias may be NULL. */
dg_tensor *dequantised_matmul(quantised a, quantised b, dg_tensor *bias);

/* Expands a value for each block along the axis to one for each of `size` elements. */
dg_tensor *repeated_in_blocks(dg_tensor *parameter, int axis, sym block, sym size);

#endif
