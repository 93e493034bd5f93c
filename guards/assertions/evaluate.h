/* Runs a trial: interprets only the part of a graph that one assertion needs, on synthetic
 * inputs. */
#ifndef DIMGUARD_GUARDS_ASSERTIONS_EVALUATE_H
#define DIMGUARD_GUARDS_ASSERTIONS_EVALUATE_H

#include "guards/assertions/patterns.h"

typedef enum trial_outcome {
    OUTCOME_PASSES, /* Also if the data never reaches the assertion, or fails an earlier check. */
    OUTCOME_FAILS,
    OUTCOME_UNKNOWN, /* The trial would take too much work, or needs a custom op. */
} trial_outcome;

/* `dims` is indexed by symbol id, and must meet the graph's guards and requirements. `inputs` is
 * indexed by input. `*work` is the number of elements that may still be computed. */
trial_outcome assertion_evaluate(const ir_graph *outermost, const assertion *tested,
                                 const int64_t *dims, const data_pattern *inputs, int64_t *work);

#endif
