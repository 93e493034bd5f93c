/* Marks say how an input's dims may vary. A function adopts them when it compiles, and from then on
 * the bounds are the function's, whether or not later inputs are marked. */
#ifndef DIMGUARD_MARKS_H
#define DIMGUARD_MARKS_H

#include <dimguard/tensor.h>

#define DG_UNBOUNDED INT64_MAX

/* With a bound, a step, a set or a relation the dim is strict: every size that it allows must run
 * without a recompile. With none it is relaxed: it may be guarded but not become a constant. */
typedef struct dg_mark_options {
    size_t size;      /* sizeof(dg_mark_options) */
    const char *name; /* Dims with one name are equal. The default is `INPUT[AXIS]`. */
    int64_t min;
    int64_t max;          /* 0 means no upper bound. */
    int64_t step;         /* Only min, min + step, ... */
    const int64_t *sizes; /* Only these sizes. */
    int size_count;
    bool is_static;     /* Specialised under every policy. */
    bool is_hint;       /* Dynamic from the first compile, but the model may specialise it. */
    const char *equals; /* An expression in other named dims, such as "2 * n + 1". */
} dg_mark_options;

/* Marks each of the axes; a negative one counts from the end. A composite passes the mark on to its
 * parts of the same rank. Nothing is marked if there is an error. */
DG_API dg_status dg_mark(dg_tensor *tensor, const int *axes, int axis_count,
                         const dg_mark_options *options);

/* Strict bounds, inclusive. `max` may be DG_UNBOUNDED. */
DG_API dg_status dg_mark_dynamic(dg_tensor *tensor, int axis, int64_t min, int64_t max);

/* Dynamic with no bounds: it may be guarded, but not become a constant. */
DG_API dg_status dg_mark_relaxed(dg_tensor *tensor, int axis);

/* Specialised under every policy. */
DG_API dg_status dg_mark_static(dg_tensor *tensor, int axis);

#endif
