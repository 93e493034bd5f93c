/* Turns a path's risks into limits on the dims, and finds whether the declared bounds exceed
 * them. */
#ifndef DIMGUARD_GUARDS_RISKS_LIMITS_H
#define DIMGUARD_GUARDS_RISKS_LIMITS_H

#include "guards/risks/risk_trials.h"

typedef struct path_limits {
    guard_vec limits; /* Past any of these, some data fails whichever sides of branches it takes. */
    guard_vec sides;  /* Limits of one side of a branch; data can avoid them by taking the other. */
    sym on_strict_dims; /* What the limits require of strict dims, whatever the other dims are. */

    /* The first sizes of the strict dims at which a trial failed, or NULL. */
    const int64_t *failing;
    guard failed;        /* The limit that fails there. Its `why` is the whole message. */
    bool is_limit_loose; /* Earlier sizes past it passed; another check may fail at those. */
    /* The first sizes that a limit excludes although a trial passed there, or NULL. */
    const int64_t *excluded;

    /* A limit on strict dims that is neither proven nor seen to fail. Its `why` is NULL if there is
     * none. */
    guard unproven;
} path_limits;

/* Sets `risks` and `limits` on each complete path, in the scratch arena. */
void survey_assess_risks(survey *surveyed);

/* Whether a trial fails just past each limit of the path. survey_assess_risks must have run. */
bool limits_are_tight(const path *taken);

#endif
