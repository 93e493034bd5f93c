/* Turns a path's risks into limits on the dims, and finds whether the declared bounds exceed
 * them. */
#ifndef DIMGUARD_GUARDS_RISKS_LIMITS_H
#define DIMGUARD_GUARDS_RISKS_LIMITS_H

#include "guards/risks/risk_trials.h"

typedef struct path_limits {
    guard_vec limits;   /* Past any of these, some data fails whichever branch arms it takes. */
    guard_vec sides;    /* Limits of one branch arm, which data can avoid by taking the other. */
    sym on_strict_dims; /* What the limits require of strict dims, whatever the other dims are. */

    /* The first sizes of the strict dims at which a trial failed, or NULL. */
    const int64_t *failing;
    guard failed; /* Its `why` is the whole message. */
    bool is_late; /* Sizes past its limit passed first, and another check may fail at those. */
    const int64_t
        *excluded; /* The first sizes that a limit excludes but its trial passed, or NULL. */

    /* A limit on strict dims that is neither proven nor seen to fail. Its `why` is NULL if there is
     * none. */
    guard unproven;
} path_limits;

/* Sets `risks` and `limits` on each complete path, in the scratch arena. */
void survey_assess(survey *subject);

/* Whether a trial fails just past each limit of the path. survey_assess must have run. */
bool limits_are_tight(const path *taken);

#endif
