/* What is to be proven, and how to survey and judge it under some declarations. */
#ifndef DIMGUARD_JIT_PROVE_REQUEST_H
#define DIMGUARD_JIT_PROVE_REQUEST_H

#include "guards/fixes.h"
#include "jit/state.h"

typedef struct request {
    const dg_function *function;
    contract terms;
    leaf_vec leaves;
    plan_rules rules;
    overlap_vec overlaps;
    bool is_released;
    int most_paths;
    const char *note; /* For the end of a verdict's message, or NULL. */
    bool is_check;    /* No call waits, so what would only be checked at run time is judged too. */
} request;

/* Results are in the scratch arena. `inputs` may be NULL. */
request request_of(const dg_function *function, dg_tensor *const *inputs, bool is_miss);

survey *request_survey(const request *r, plan *inputs, bool has_example);
survey *request_survey_under(const request *r, const declarations *proposed, bool has_example);
verdict request_judge(const request *r, survey *surveyed);

/* The first of the proposals under which the model has been traced and has passed, or NULL. */
const declarations *request_first_proven(const request *r, declarations_vec proposals,
                                         bool has_example);

#endif
