/* Searches for input data that fails an assertion (a witness). Bounds show only that it may fail,
 * so a counterexample is reported only after such data has been run. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_WITNESS_H
#define DIMGUARD_GUARDS_ASSERTIONS_WITNESS_H

#include "guards/assertions/evaluate.h"
#include "guards/assertions/sources.h"

typedef struct witness_search {
    const ir_graph *graph;
    const char *const *input_names;
    const assertion *tested;
    const assertion_sources *sources;
    bool assumes_typical_inputs; /* Contributing inputs are held at their typical_value. */
    int64_t *work;               /* The remaining budget, as in assertion_evaluate. */
    assertion_vec earlier;       /* Data that fails one of these is no witness against `tested`. */
} witness_search;

/* The typical value of an input that contributes to a checked value: 0 for an offset, and "no
 * padding" for a mask, unless it is the padding that is counted. */
static inline int64_t typical_value(const assertion_sources *sources, int input)
{
    return sources->roles[input] == ROLE_SUMMED && !sources->is_inverted[input] &&
           !sources->counts_padding[input];
}

/* Tries a few data patterns at the sizes `dims`, by symbol id. OUTCOME_PASSES means only that those
 * patterns passed. On a failure `*data` may describe the data, as "with no padding (mask all
 * 1)". */
trial_outcome find_witness(const witness_search *search, const int64_t *dims, const char **data);

/* Searches for one set of inputs that fails none of the assertions. `sources` is their merged
 * sources. Returns how many of them, in order, the best set passes. */
int find_passing_data(const ir_graph *graph, const assertion_vec *assertions,
                      const assertion_sources *sources, const int64_t *dims, int64_t *work);

#endif
