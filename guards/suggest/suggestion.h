/* Proposes declarations for undeclared dims. The caller must prove each proposal. */
#ifndef DIMGUARD_GUARDS_SUGGEST_SUGGESTION_H
#define DIMGUARD_GUARDS_SUGGEST_SUGGESTION_H

#include "guards/survey/survey.h"

typedef struct suggestion {
    declarations declarations; /* The existing declarations and the new ones. */
    bool adds;                 /* Whether there are new declarations. */
    bool is_complete;          /* No working size is excluded, apart from empty inputs. */
    bool needs_cover;          /* The path's guards exclude sizes, which --cover would add. */
} suggestion;

/* Whether a suggestion may add a declaration for this dim. */
bool suggestion_may_bound(const space *dims, const dim *candidate);

/* Describes the working sizes of a survey on which survey_assess_risks has run: by ranges if
 * possible, then with steps, derived dims and assumptions. No new range extends past `largest`,
 * unless it starts there. False if no simple description is found. In the scratch arena. */
bool suggestion_for(const survey *surveyed, int64_t largest, suggestion *out);

#endif
