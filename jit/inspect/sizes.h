/* Helpers for dg_dim_sizes: sizes keyed by dim name. */
#ifndef DIMGUARD_JIT_INSPECT_SIZES_H
#define DIMGUARD_JIT_INSPECT_SIZES_H

#include <dimguard/inspect.h>

#include "base/arena.h"

/* Raises DG_ERROR_ARGUMENT if what a user gave lacks a name or an array, or repeats a name. */
void sizes_expect_valid(const dg_dim_sizes *sizes);

static inline dg_dim_sizes counterexample_of(const dg_error *error)
{
    return (dg_dim_sizes){error->counterexample_count, error->counterexample_dims,
                          error->counterexample_sizes};
}

/* The dim's index, or -1. */
int sizes_find(const dg_dim_sizes *sizes, const char *name);

/* The sizes that the inputs give to the dims. If `inputs` is NULL, all known dims with sizes of -1.
 * The caller holds the function's lock. */
dg_dim_sizes sizes_of_call(arena *owner, const dg_function *function, dg_tensor *const *inputs);

#endif
