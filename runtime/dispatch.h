/* The compiled guard function. */
#ifndef DIMGUARD_RUNTIME_DISPATCH_H
#define DIMGUARD_RUNTIME_DISPATCH_H

#include "runtime/tensor.h"

/* Where a call holds a 64-bit value that guards or programs read. */
typedef struct rt_source {
    int input;  /* An index into the inputs, or -1 for the extras. */
    int offset; /* In bytes, from the start of that rt_tensor or of the extras. */
} rt_source;

/* The index of the first variant whose conditions all hold, or -1. The extras hold what no
 * descriptor does, such as integer arguments. */
typedef int32_t (*rt_guard_fn)(const rt_tensor *const *inputs, const int64_t *extras);

static inline int64_t rt_source_read(rt_source source, const rt_tensor *const *inputs,
                                     const int64_t *extras)
{
    const void *base = source.input < 0 ? (const void *)extras : inputs[source.input];
    return ((const int64_t *)base)[source.offset / (int)sizeof(int64_t)];
}

#endif
