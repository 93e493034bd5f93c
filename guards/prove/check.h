/* The proof behind `dimguard check` and dg_prove. No call is waiting for it, so it checks more than
 * a compile does. */
#ifndef DIMGUARD_GUARDS_PROVE_CHECK_H
#define DIMGUARD_GUARDS_PROVE_CHECK_H

#include "guards/prove/prove.h"
#include "guards/suggest/suggestion.h"

typedef struct check_result {
    proof proven; /* survey_assess_risks has run on its paths. */
    bool has_suggestion;
    suggestion suggestion;
} check_result;

/* As prove_call, for dg_prove. */
check_result prove_check(const proof_subject *subject, arena *owner);

#endif
