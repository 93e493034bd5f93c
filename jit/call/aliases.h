/* Outputs that are views of real tensors. */
#ifndef DIMGUARD_JIT_CALL_ALIASES_H
#define DIMGUARD_JIT_CALL_ALIASES_H

#include "frontend/tensor/tensor.h"

/* A view with the sizes of `like`. From `position` on, `geometry` has its offset from the base's
 * and its strides; with `was_copied`, those in a contiguous copy of the base. NULL if the base's
 * storage has no such view. */
dg_tensor *alias_in(const dg_tensor *base, bool was_copied, const rt_tensor *like,
                    const rt_tensor *geometry, int position);

#endif
