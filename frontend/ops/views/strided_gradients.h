/* Gradients between views of one storage, computed from their strides alone. */
#ifndef DIMGUARD_FRONTEND_OPS_VIEWS_STRIDED_GRADIENTS_H
#define DIMGUARD_FRONTEND_OPS_VIEWS_STRIDED_GRADIENTS_H

#include "frontend/tensor/tensor.h"

/* The gradient of `source`, given that of a view in its storage. Neither's elements are read. */
dg_tensor *gradient_of_view(dg_tensor *grad, const dg_tensor *source, const dg_tensor *view);

/* The gradient of what was written to a view, given that of its base after the write. Unless it is
 * NULL, `old_base_grad` receives the gradient of the base before the write. */
dg_tensor *gradient_of_write(dg_tensor *grad, const dg_tensor *base, const dg_tensor *view,
                             dg_tensor **old_base_grad);

#endif
