/* Finds the first declared size at which a requirement fails. */
#ifndef DIMGUARD_GUARDS_VERDICT_HAZARDS_H
#define DIMGUARD_GUARDS_VERDICT_HAZARDS_H

#include "guards/survey/survey.h"

typedef struct hazard_outcome {
    const guard *failed; /* The earliest requirement that fails at `point`. NULL if none fails. */
    const int64_t *point;
    const guard *undecided; /* If none fails, the earliest that is not proven, or NULL. */
} hazard_outcome;

/* In the scratch arena. */
hazard_outcome hazards_first_failure(const survey *surveyed);

#endif
