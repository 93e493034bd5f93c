/* The activations that recurrent and fused layers name in an attribute. */
#ifndef DIMGUARD_FRONTEND_ONNX_OPS_ACTIVATIONS_H
#define DIMGUARD_FRONTEND_ONNX_OPS_ACTIVATIONS_H

#include "frontend/onnx/translate.h"

typedef struct activation {
    const char *name;
    dg_tensor *(*formula)(dg_tensor *x, const double *parameters);
    int parameter_count;
    double parameters[2]; /* Alpha and beta. */
    unary_op unary;       /* Instead of a formula. */
} activation;

/* With its default parameters. The name's case does not matter, and an unknown one is refused. */
activation activation_named(const onnx_call *call, const char *name);

dg_tensor *activated(const activation *function, dg_tensor *x);

/* Applies the one named by the attribute `activation`, if any. `arguments` are its parameters. */
dg_tensor *fused_activation(const onnx_call *call, dg_tensor *x, const float *arguments, int count);

#endif
