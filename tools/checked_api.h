/* Wrappers of the public functions that reports use, which raise instead of returning a status.
 * Their results are in the innermost scope, or borrowed from the function. */
#ifndef DIMGUARD_TOOLS_CHECKED_API_H
#define DIMGUARD_TOOLS_CHECKED_API_H

#include <dimguard/inspect.h>

#include "base/error.h"

/* Rethrows the error if a public function failed. */
static inline void expect_ok(dg_status status)
{
    if (status != DG_OK)
        raise_again();
}

/* Opens a scope that ends with the innermost CATCH frame. Ending it does not replace the error that
 * is being raised. */
void scope_begin_for_frame(void);

dg_stats function_stats(dg_function *function);
const dg_variant_info *function_variant(dg_function *function, int id);
const dg_coverage *function_coverage(dg_function *function);
const dg_dim_sizes *function_dims(dg_function *function);
const dg_dim_bounds *function_bounds(dg_function *function, const char *dim);

/* Whether the declarations allow the sizes. Raises any other error. */
bool function_admits(dg_function *function, const dg_dim_sizes *sizes);

#endif
