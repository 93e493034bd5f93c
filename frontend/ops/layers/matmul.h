/* The sizes of matrix products, for the layers that are made of them. */
#ifndef DIMGUARD_FRONTEND_OPS_LAYERS_MATMUL_H
#define DIMGUARD_FRONTEND_OPS_LAYERS_MATMUL_H

#include "frontend/ops/family.h"

/* The size `from_end` axes from the end, where 1 is the last axis. */
static inline sym last_size(const dg_shape *sizes, int from_end)
{
    return sizes->sizes[sizes->rank - from_end];
}

/* What the axes before the last two broadcast to. */
dg_shape broadcast_batch(const dg_shape *a, const dg_shape *b);

/* Requires equal inner sizes, and batches that broadcast. */
void require_matmul_sizes(const dg_shape *a, sym inner_a, const dg_shape *b, sym inner_b);

/* Raises unless the first `count` arguments have one dtype of the set, and at least that rank. */
void expect_matmul_operands(const op_call *call, int count, dtype_set accepted, int min_rank);

#endif
