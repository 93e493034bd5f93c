/* NumPy's rule for sizes that broadcast. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_BROADCAST_H
#define DIMGUARD_FRONTEND_OPS_COMMON_BROADCAST_H

#include "ir/graph.h"

/* Requires that the sizes broadcast against each other. */
void require_broadcast(const dg_shape *a, const dg_shape *b);

/* Requires that `from` broadcasts to exactly `to`. */
void require_broadcast_to(const dg_shape *from, const dg_shape *to);

/* The common sizes in their simplest provable form, once require_broadcast has passed. */
dg_shape broadcast_shape(const dg_shape *a, const dg_shape *b);

#endif
