/* Ops that draw from distributions. */
#ifndef DIMGUARD_FRONTEND_OPS_ARRANGING_DISTRIBUTIONS_H
#define DIMGUARD_FRONTEND_OPS_ARRANGING_DISTRIBUTIONS_H

#include "frontend/dispatch/op.h"

/* These ops have no `samples`, since a random result cannot be compared with a recorded one. */
extern op_family distribution_ops;

/* Maps numbers in [0, 1) to [low, high), in the dtype. */
dg_tensor *scale_uniform(dg_tensor *uniforms, double low, double high, dg_dtype dtype);

#endif
