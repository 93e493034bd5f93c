/* Declarations for the sizes that calls were seen to have. */
#ifndef DIMGUARD_GUARDS_SUGGEST_OBSERVED_H
#define DIMGUARD_GUARDS_SUGGEST_OBSERVED_H

#include "guards/space/declarations.h"

typedef struct proven_proposal {
    string_vec words; /* Of the command line. */
    int variants;     /* 0 if nothing could be proven. */
} proven_proposal;

/* The variants that the declarations need, or 0 if they refuse a call or cannot be proven. The
 * latest error may then have a fix. */
typedef int (*proposal_prover)(const string_vec *words, void *context);

/* `seen` has a set of sizes for each dim. This gives the simplest that pass: ranges, then steps,
 * then sets. They keep its assumptions where they can. In the scratch arena. */
proven_proposal suggest_for_observed(const declarations *seen, proposal_prover prove,
                                     void *context);

#endif
