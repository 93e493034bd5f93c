/* A proof for its own sake, which no call waits for. It asks more than a compile does. */
#ifndef DIMGUARD_GUARDS_PROVE_CHECK_H
#define DIMGUARD_GUARDS_PROVE_CHECK_H

#include "guards/prove/prove.h"
#include "guards/suggest/suggestion.h"

typedef struct checked {
    proof proven; /* Its paths are assessed. */
    bool has_suggestion;
    suggestion suggestion;
} checked;

/* As prove_call, for dg_prove. */
checked prove_check(const proof_subject *subject, arena *owner);

#endif
