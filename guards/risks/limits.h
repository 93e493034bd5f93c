/* What a path's risks mean for the dims: the limits that they set, and whether bounds pass them. */
#ifndef DIMGUARD_GUARDS_RISKS_LIMITS_H
#define DIMGUARD_GUARDS_RISKS_LIMITS_H

#include "guards/risks/risk_trials.h"

typedef struct path_limits {
    guard_vec limits;   /* Beyond one of these, data fails whichever sides it takes. */
    guard_vec sides;    /* What one side of a branch needs, where the other may serve instead. */
    sym on_strict_dims; /* What the limits ask of those, whatever the others are. */

    /* The first strict sizes at which data is seen to fail, or NULL. */
    const int64_t *failing;
    guard failed; /* Its `why` is the whole message. */

    /* A limit on strict dims that is neither proven nor seen to fail. Its `why` is NULL if there is
     * none. */
    guard doubted;
} path_limits;

/* Gives each whole path its risks and limits, in the scratch arena. */
void survey_assess(survey *subject);

/* Whether data is seen to fail just past each limit of an assessed path. */
bool limits_are_tight(const path *taken);

#endif
