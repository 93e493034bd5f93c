/* Declarations for the dims that have none. They are proposals: the caller proves them. */
#ifndef DIMGUARD_GUARDS_SUGGEST_SUGGESTION_H
#define DIMGUARD_GUARDS_SUGGEST_SUGGESTION_H

#include "guards/survey/survey.h"

typedef struct suggestion {
    declarations declarations; /* Those that there were, and the new ones. */
    bool adds;                 /* There are new ones. */
    bool is_complete;          /* They leave out no size that works, but for empty inputs. */
    bool needs_cover;          /* It is the path's guards that leave sizes out. */
} suggestion;

/* Whether a suggestion could say something of this dim. */
bool suggestion_may_bound(const space *dims, const dim *subject);

/* For a survey whose risks are assessed. It says the sizes that work by ranges if it can, then with
 * steps, derived dims and assumptions. No new range goes past `largest`, unless it starts there.
 * False if nothing simple says any. In the scratch arena. */
bool suggestion_for(const survey *subject, int64_t largest, suggestion *out);

#endif
