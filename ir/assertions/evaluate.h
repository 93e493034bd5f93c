/* Interprets only the part of a graph that one assertion needs, on made-up inputs. */
#ifndef DIMGUARD_IR_ASSERTIONS_EVALUATE_H
#define DIMGUARD_IR_ASSERTIONS_EVALUATE_H

#include "ir/assertions/patterns.h"

typedef enum ir_outcome {
    OUTCOME_PASSES, /* Also if the data never gets there, or fails an earlier check. */
    OUTCOME_FAILS,
    OUTCOME_UNKNOWN, /* It takes too much work, or a custom op. */
} ir_outcome;

/* `dims` is indexed by symbol id, and must meet the graph's guards and requirements. `inputs` is
 * indexed by input. `*work` is the number of elements that may still be computed. */
ir_outcome ir_assertion_evaluate(const ir_graph *outermost, const ir_assertion *subject,
                                 const int64_t *dims, const ir_pattern *inputs, int64_t *work);

#endif
