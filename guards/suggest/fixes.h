/* Proposes declarations to replace ones that fail. The caller must prove each proposal. */
#ifndef DIMGUARD_GUARDS_SUGGEST_FIXES_H
#define DIMGUARD_GUARDS_SUGGEST_FIXES_H

#include "guards/verdict/verdict.h"

typedef struct proposed_fix {
    declarations declarations;
    bool leaves_out; /* It omits some declared sizes that work. */
} proposed_fix;

typedef VEC(proposed_fix) fix_vec;

/* Readable proposals come first, and among them those that keep the most sizes. All results are in
 * the scratch arena. */
fix_vec fixes_for_verdict(const survey *surveyed, const verdict *failed);

/* The declarations, widened just enough to admit the space's example. */
declarations fix_to_admit_example(const space *dims);

/* The declarations that the space's example meets. A dim whose declaration it fails becomes
 * free. */
declarations declarations_met_by_example(const space *dims);

#endif
