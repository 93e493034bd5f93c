/* Element types, and single elements in memory, which need not be aligned. */
#ifndef DIMGUARD_BASE_DTYPE_H
#define DIMGUARD_BASE_DTYPE_H

#include <dimguard/core.h>

#define DTYPE_COUNT 13

bool dtype_is_float(dg_dtype dtype);
bool dtype_is_half(dg_dtype dtype);    /* float16 or bfloat16 */
bool dtype_is_integer(dg_dtype dtype); /* Not bool. */
bool dtype_is_signed(dg_dtype dtype);  /* A signed integer. */

/* The range of an integer or bool dtype. The maximum of uint64 is clamped to INT64_MAX. */
int64_t dtype_min(dg_dtype dtype);
int64_t dtype_max(dg_dtype dtype);

static inline const void *element_at(dg_dtype dtype, const void *elements, int64_t position)
{
    return (const char *)elements + (size_t)position * dg_dtype_size(dtype);
}

/* Integer and bool dtypes. Storing wraps; a bool is stored as 0 or 1, and any other byte loads as
 * 1; a uint64 loads as its bits. */
int64_t element_load_int(dg_dtype dtype, const void *address);
void element_store_int(dg_dtype dtype, void *address, int64_t value);

/* Any dtype. Storing rounds to nearest, ties to even; to float16 and bfloat16 by way of float32. To
 * an integer it truncates and saturates, with NaN as 0. */
double element_load_float(dg_dtype dtype, const void *address);
void element_store_float(dg_dtype dtype, void *address, double value);

/* One element, converted as the cast primitive defines it. */
void element_convert(dg_dtype to, void *address, dg_dtype from, const void *source);

#endif
