/* The results of a custom op, branch or loop, whose sizes may be known only after it has run. */
#ifndef DIMGUARD_RUNTIME_RESULTS_H
#define DIMGUARD_RUNTIME_RESULTS_H

#include "base/vec.h"
#include "runtime/tensor.h"

typedef struct rt_results {
    arena *owner;
    VEC(rt_tensor) tensors; /* Contiguous. */

    /* For the error if the results differ from what was traced. */
    const char *producer;
    const char *where;
    int mutated_count; /* The leading results that are copies of mutated arguments. */
} rt_results;

/* The results are released with the arena at the latest. The strings must live as long. */
rt_results *rt_results_new(arena *owner, const char *producer, const char *where);

/* Takes a reference of its own to the tensor's buffer. */
void rt_results_add(rt_results *results, const rt_tensor *tensor);

void rt_results_release(rt_results *results);

/* These three raise DG_ERROR_FAKE_RULE if the results differ from what the caller expects. */
void rt_results_expect_count(const rt_results *results, int count);
int64_t rt_results_size(const rt_results *results, int index, int axis);
const rt_tensor *rt_results_expect(const rt_results *results, int index, dg_dtype dtype, int rank,
                                   const int64_t *sizes);

#endif
