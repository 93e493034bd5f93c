/* Classifies a path's run-time checks by whether sizes or data decide their outcome. */
#ifndef DIMGUARD_GUARDS_RISKS_RISKS_H
#define DIMGUARD_GUARDS_RISKS_RISKS_H

#include "guards/assertions/witness.h"
#include "guards/survey/survey.h"

/* A risk: an assertion that is not proven to hold for all data. Its conditions are in the space's
 * environment. */
typedef struct risk {
    assertion assertion;
    assertion_sources sources;
    sym may_pass; /* Where this is false, all data that reaches the check fails. */
    sym limit;    /* Where this is false, some data may fail because of the sizes. */

    /* The limit assumes typical inputs (see typical_value); others could fail at any size. It
     * counts only where a trial on typical inputs fails. */
    bool assumes_typical_inputs;
    /* The check constrains the data at every size, so the caller must meet it. */
    bool is_left_to_caller;
    bool is_undecided; /* It depends on sizes in a way that neither bounds nor trials settle. */
    const int64_t *first_failing; /* The first sizes of at least 2, if a trial failed there. */
} risk;

typedef VEC(risk) risk_vec;

typedef struct path_risks {
    survey *survey;
    const path *path;
    sym subspace;         /* The declared sizes that take the path and meet its requirements. */
    const int64_t *first; /* Its first point while limits are judged, if the solver found it. */
    risk_vec list;
    int64_t work; /* The remaining budget for trials, in elements. */
    /* A separate budget for limits on bytes, so that they cannot starve the model's checks. */
    int64_t work_on_bytes;
} path_risks;

/* In the scratch arena. */
path_risks *risks_of_path(survey *surveyed, const path *taken);

#endif
