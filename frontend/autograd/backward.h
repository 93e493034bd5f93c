/* The backward pass. */
#ifndef DIMGUARD_FRONTEND_AUTOGRAD_BACKWARD_H
#define DIMGUARD_FRONTEND_AUTOGRAD_BACKWARD_H

#include "frontend/tensor/history.h"

/* Fills `grads` with each input's gradient, or NULL where no path leads to it. There is a seed for
 * each output. While tracing all are fake, and paths stop at the trace's inputs and captured
 * tensors. */
void backward_to_inputs(dg_tensors outputs, dg_tensor *const *seeds, dg_tensors inputs,
                        dg_tensor **grads);

#endif
