/* Judges a survey: whether the model works at all declared sizes, and if not, where it first
 * fails. */
#ifndef DIMGUARD_GUARDS_VERDICT_VERDICT_H
#define DIMGUARD_GUARDS_VERDICT_VERDICT_H

#include "guards/survey/survey.h"

typedef struct verdict {
    dg_error error;        /* Its kind is DG_OK for a pass. The caller adds any fix. */
    const dim *constant;   /* The dim that became a constant, if that is the fault. */
    int64_t constant_size; /* The size that it became. */
} verdict;

/* Whether the declarations may be compiled. If survey_assess_risks has run, the limits from data
 * count too. */
verdict verdict_of(const survey *surveyed);

/* After survey_assess_risks: the verdict `unproven` if a check that depends on strict dims is
 * undecided. */
verdict verdict_on_undecided(const survey *surveyed);

/* The predicate that fixes the dim to a single size on the path, or NULL if the dim can vary. */
const guard *predicate_that_fixes(const space *dims, const path *taken, const dim *tested);

/* The violation of a call whose sizes fail this declaration. */
dg_error out_of_bounds_error(const space *dims, const guard *failed, const int64_t *point);

#endif
