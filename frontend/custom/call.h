/* Dispatches a custom op through the same path as the built-in ops. */
#ifndef DIMGUARD_FRONTEND_CUSTOM_CALL_H
#define DIMGUARD_FRONTEND_CUSTOM_CALL_H

#include "frontend/dispatch/bind.h"

/* Like op_dispatch, for the values from bind_arguments. */
dg_tensors custom_dispatch(const dg_op *op, const value_vec *bound);

#endif
