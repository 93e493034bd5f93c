/* Explains why no route accepts a call. */
#ifndef DIMGUARD_RUNTIME_MISS_H
#define DIMGUARD_RUNTIME_MISS_H

#include "runtime/dispatch.h"

/* One tensor of a call, after composites are flattened. */
typedef struct rt_argument {
    leaf_key key;
    const char *name;
    const rt_tensor *tensor;
    bool is_number;
} rt_argument;

typedef struct rt_miss {
    const char *reason; /* The failed check, with the values that failed it. */
    dg_error error;     /* The error to raise if no new variant can be compiled. */
} rt_miss;

/* Explains by the closest route: the newest whose dtypes, ranks and layouts match, or else the
 * newest of all. In the scratch arena. */
rt_miss rt_explain_miss(const rt_variant_selector *selector, const rt_argument *arguments,
                        int count);

#endif
