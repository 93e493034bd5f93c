/* Contiguous arrays whose buffer an arena holds. */
#ifndef DIMGUARD_TOOLS_IO_ARRAY_H
#define DIMGUARD_TOOLS_IO_ARRAY_H

#include "runtime/tensor.h"

/* Not zeroed. */
rt_tensor array_allocate(arena *owner, dg_dtype dtype, int rank, const int64_t *sizes);

/* A copy in this dtype. */
rt_tensor array_convert(arena *owner, const rt_tensor *tensor, dg_dtype dtype);

#endif
