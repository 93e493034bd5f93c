/* The tensors that one step gives together, whose sizes may be known only once it has run. */
#ifndef DIMGUARD_RUNTIME_RESULTS_H
#define DIMGUARD_RUNTIME_RESULTS_H

#include "base/vec.h"
#include "runtime/tensor.h"

typedef struct rt_results {
    arena *owner;
    VEC(rt_tensor) tensors; /* Contiguous. */

    /* For the error when they are not as promised. */
    const char *maker;
    const char *where;
    int hidden_count; /* So many come before the one that the user knows as result 0. */
} rt_results;

/* They are released with the arena, if not before. The strings must live as long. */
rt_results *rt_results_new(arena *owner, const char *maker, const char *where);

/* Takes a reference of its own to the tensor's buffer. */
void rt_results_add(rt_results *results, const rt_tensor *tensor);

void rt_results_release(rt_results *results);

/* These three raise DG_ERROR_FAKE_RULE if the results are not as the caller was promised. */
void rt_results_expect_count(const rt_results *results, int count);
int64_t rt_results_size(const rt_results *results, int index, int axis);
const rt_tensor *rt_results_expect(const rt_results *results, int index, dg_dtype dtype, int rank,
                                   const int64_t *sizes);

#endif
