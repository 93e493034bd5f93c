/* Proposes declarations that cover the sizes seen in past calls. */
#ifndef DIMGUARD_GUARDS_SUGGEST_OBSERVED_H
#define DIMGUARD_GUARDS_SUGGEST_OBSERVED_H

#include "guards/space/declarations.h"

typedef struct proven_proposal {
    string_vec words; /* Command-line arguments. */
    int variants;     /* 0 if nothing could be proven. */
} proven_proposal;

/* Returns how many variants the declarations need, or 0 if they refuse a call or cannot be proven.
 * In that case the latest error may carry a fix. */
typedef int (*proposal_prover)(const string_vec *words, void *context);

/* `seen` has a set of sizes for each dim. Returns the simplest declarations that `prove` accepts,
 * trying ranges, then steps, then sets, and keeping `seen`'s assumptions where possible. In the
 * scratch arena. */
proven_proposal suggest_for_observed(const declarations *seen, proposal_prover prove,
                                     void *context);

#endif
