/* Gradients between tensors of one storage, from their layouts alone. */
#ifndef DIMGUARD_FRONTEND_AUTOGRAD_STRIDED_H
#define DIMGUARD_FRONTEND_AUTOGRAD_STRIDED_H

#include "frontend/autograd/history.h"

/* The gradient of `source`, given that of a view in its storage. Neither's elements are read. */
dg_tensor *gradient_of_view(dg_tensor *grad, const dg_tensor *source, const dg_tensor *view);

/* Completes a node whose result is the view, and whose edge is the base's. */
void differentiate_as_view(grad_node *node, const dg_tensor *base, const dg_tensor *view);

/* Completes a node whose result is the base after a write to the view. Its edges are those of what
 * was written, and of the base before. */
void differentiate_as_write(grad_node *node, const dg_tensor *base, const dg_tensor *view);

#endif
