/* Why no route accepts a call. */
#ifndef DIMGUARD_RUNTIME_MISS_H
#define DIMGUARD_RUNTIME_MISS_H

#include "runtime/dispatch.h"

/* One tensor of a call, with composites taken apart. */
typedef struct rt_argument {
    leaf_key key;
    const char *name;
    const rt_tensor *tensor;
    bool is_number;
} rt_argument;

typedef struct rt_miss {
    const char *reason; /* The failed check, with the values that failed it. */
    dg_error error;     /* What the call is where nothing can be compiled. */
} rt_miss;

/* Judged by the route that came closest: that of the newest variant whose dtypes, ranks and layouts
 * fit, or else of the newest. In the scratch arena. */
rt_miss rt_explain_miss(const rt_dispatcher *dispatcher, const rt_argument *given, int count);

#endif
