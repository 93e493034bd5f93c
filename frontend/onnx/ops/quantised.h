/* The steps of linear quantisation. A zero point may always be NULL. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_QUANTISED_H
#define DIMGUARD_FRONTEND_ONNX_OPS_QUANTISED_H

#include "frontend/onnx/translate.h"

typedef struct quantised {
    dg_tensor *values;
    dg_tensor *scale;
    dg_tensor *zero_point;
} quantised;

/* The conversion saturates. */
dg_tensor *rounded_to(dg_tensor *scaled, dg_tensor *zero_point, dg_dtype dtype);

/* The matrix product, exact until it is scaled. The bias may be NULL. */
dg_tensor *float_product(quantised a, quantised b, dg_tensor *bias);

#endif
