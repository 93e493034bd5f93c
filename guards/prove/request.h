/* A request to the prover, and the steps that survey and judge it under given declarations. */
#ifndef DIMGUARD_GUARDS_PROVE_REQUEST_H
#define DIMGUARD_GUARDS_PROVE_REQUEST_H

#include "guards/suggest/fixes.h"
#include "guards/survey/tracing.h"

/* A function and a call of it, as the prover sees them. */
typedef struct proof_subject {
    tracer model;
    const dg_model_info *info;
    bool is_from_file;
    string_vec exported_dims; /* The bounds that the file's exporter recorded. */
    const dg_options *options;
    const size_contract *contract;
    signature_vec variants; /* The signature of each existing variant. */
    leaf_vec leaves;
    bool has_example; /* The leaves are those of a real call. */
} proof_subject;

/* The state of one proof. `contract` and `leaves` start from those of `subject`, and may change. */
typedef struct request {
    const proof_subject *subject;
    size_contract contract;
    leaf_vec leaves;
    signature_rules rules;
    const struct overlaps *overlaps;
    bool has_dropped_declarations;
    int max_paths;
    const char *note; /* Text to append to a verdict's message, or NULL. */
    bool is_check;    /* No call is waiting, so run-time checks on data are judged too. */
} request;

/* Results are in the scratch arena. */
request request_of(const proof_subject *subject, bool is_miss);

survey *request_survey(const request *r, signature *inputs, bool has_example);
/* As request_survey, for a new signature with `proposed` in place of the request's declarations. */
survey *request_survey_under(const request *r, const declarations *proposed, bool has_example);
/* The verdict on a survey. Raises DG_ERROR_OVERFLOW if size arithmetic may overflow within the
 * bounds. */
verdict request_judge(const request *r, survey *surveyed);

/* The first proposal under which the model traces and passes, or NULL. */
const proposed_fix *request_first_proven(const request *r, fix_vec proposals, bool has_example);

#endif
