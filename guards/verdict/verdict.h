/* Whether a survey keeps the promise of the declarations, and if not, where it first fails. */
#ifndef DIMGUARD_GUARDS_VERDICT_VERDICT_H
#define DIMGUARD_GUARDS_VERDICT_VERDICT_H

#include "guards/survey/survey.h"

typedef struct verdict {
    dg_error error;        /* Its kind is DG_OK for a pass. It has no fix. */
    const dim *constant;   /* The dim that became a constant, if that is the fault, */
    int64_t constant_size; /* and which. */
} verdict;

/* Whether the bounds may be compiled. It heeds the limits of a survey that has been assessed. */
verdict verdict_of(const survey *subject);

/* For an assessed survey: `unproven` if a check that depends on strict dims is not decided. */
verdict verdict_on_doubts(const survey *subject);

/* The event that leaves the dim only one size on the path, or NULL if it has more. */
const guard *event_that_fixes(const space *dims, const path *taken, const dim *subject);

/* The violation of a call whose sizes fail this declaration. */
dg_error out_of_bounds_error(const space *dims, const guard *failed, const int64_t *point);

#endif
