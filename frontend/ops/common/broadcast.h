/* NumPy's rule for sizes that broadcast. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_BROADCAST_H
#define DIMGUARD_FRONTEND_OPS_COMMON_BROADCAST_H

#include "ir/graph.h"

/* Requires that the sizes broadcast against each other. */
void require_broadcast(const shape *a, const shape *b);

/* Requires that `from` broadcasts to exactly `to`. */
void require_broadcast_to(const shape *from, const shape *to);

/* The common sizes in their simplest provable form, once require_broadcast has passed. */
shape broadcast_shape(const shape *a, const shape *b);

#endif
