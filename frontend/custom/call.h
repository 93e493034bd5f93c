/* Dispatches a custom op through the same path as the built-in ops. */
#ifndef DIMGUARD_FRONTEND_CUSTOM_CALL_H
#define DIMGUARD_FRONTEND_CUSTOM_CALL_H

#include "frontend/dispatch/bind.h"

/* As op_dispatch, on what bind_arguments gave. */
dg_tensors custom_dispatch(const dg_op *op, const value_vec *bound);

#endif
