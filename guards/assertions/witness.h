/* Looks for data that fails an assertion. Bounds only say that it may fail, so a counterexample is
 * reported only once such data has been run. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_WITNESS_H
#define DIMGUARD_GUARDS_ASSERTIONS_WITNESS_H

#include "guards/assertions/evaluate.h"
#include "guards/assertions/sources.h"

typedef struct witness_search {
    const ir_graph *graph;
    const char *const *input_names;
    const assertion *subject;
    const assertion_sources *sources;
    bool is_ordinary; /* Inputs whose numbers go into the value keep their ordinary ones. */
    int64_t *work;
    assertion_vec earlier; /* Data that fails one of these says nothing of the subject. */
} witness_search;

/* What such an input ordinarily holds: a mask has no padding, unless that is what is counted, and
 * an offset is 0. */
static inline int64_t ordinary_value(const assertion_sources *sources, int input)
{
    return sources->roles[input] == ROLE_SUMMED && !sources->is_inverted[input] &&
           !sources->counts_padding[input];
}

/* Tries a few kinds of data at these dims, by symbol id. OUTCOME_PASSES says only that those
 * passed. Otherwise `*data` may describe what failed, as "with no padding (mask all 1)". */
trial_outcome find_witness(const witness_search *search, const int64_t *dims, const char **data);

/* Looks for one set of inputs that is not seen to fail any of the assertions, whose sources are
 * given together. Returns how many of them, in order, the best one passes. */
int find_passing_data(const ir_graph *graph, const assertion_vec *subjects,
                      const assertion_sources *sources, const int64_t *dims, int64_t *work);

#endif
