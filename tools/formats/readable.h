/* Formats numbers, sizes and lists for people. Results are in scratch(). */
#ifndef DIMGUARD_TOOLS_FORMATS_READABLE_H
#define DIMGUARD_TOOLS_FORMATS_READABLE_H

#include <dimguard/inspect.h>

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

__attribute__((format(printf, 1, 2), returns_nonnull)) const char *format(const char *pattern, ...);
const char *join(const char *const *words, int count, const char *separator);

/* Rounded for reading, with a unit: "3.21 ms", "86.2 MiB", "unbounded" for negative bytes. */
const char *format_seconds(double seconds);
const char *format_bytes(int64_t bytes);

/* "batch=2, seq=9" */
const char *format_sizes(const dg_dim_sizes *sizes);

/* "float32[batch, seq, 384]" */
const char *format_tensor(const dg_tensor_info *tensor);

#endif
