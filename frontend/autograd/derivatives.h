/* One step of a backward pass. */
#ifndef DIMGUARD_FRONTEND_AUTOGRAD_DERIVATIVES_H
#define DIMGUARD_FRONTEND_AUTOGRAD_DERIVATIVES_H

#include "frontend/tensor/history.h"

/* Fills in the gradients of the node's edges from those of its results. */
void grad_node_differentiate(const grad_node *node, const grad_step *step);

#endif
