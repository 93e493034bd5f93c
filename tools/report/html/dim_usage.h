/* How a function's variants use each dim, from which the size map chooses what to draw. */
#ifndef DIMGUARD_TOOLS_REPORT_HTML_DIM_USAGE_H
#define DIMGUARD_TOOLS_REPORT_HTML_DIM_USAGE_H

#include <dimguard/inspect.h>

typedef struct dim_usage {
    int leader;  /* The first dim that equals it wherever a variant accepts a call, or itself. */
    bool varies; /* The variants accept more than one size of it. */
    bool is_guarded; /* Some variant has a guard on it. */

    /* The latest and the largest size that a variant was traced at; -1 if there is none. */
    int64_t latest;
    int64_t largest;
} dim_usage;

/* One for each of the dims, in scratch(). The caller holds the function's lock. */
const dim_usage *dim_usage_of(const dg_function *function, const dg_dim_sizes *dims);

#endif
