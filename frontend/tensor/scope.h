/* The internal interface to scopes, which own tensors and record errors. */
#ifndef DIMGUARD_FRONTEND_TENSOR_SCOPE_H
#define DIMGUARD_FRONTEND_TENSOR_SCOPE_H

#include "frontend/tensor/tensor.h"

typedef struct scope scope;

/* Hands one reference to the innermost scope, even if this raises. Returns the tensor. */
dg_tensor *scope_adopt(dg_tensor *tensor);

/* Begins a scope around a model's body or any other callback. dg_scope_end cannot end it, and it
 * also records the errors of nested scopes. */
scope *scope_begin_callback(void);

/* The first error recorded in the scope, or NULL. */
const dg_error *scope_first_error(const scope *target);

/* Ends the scope, and any that were left open inside it. */
void scope_end_through(void *last);

#endif
