/* A proof for its own sake, which no call waits for. It asks more than a compile does. */
#ifndef DIMGUARD_JIT_PROVE_CHECK_H
#define DIMGUARD_JIT_PROVE_CHECK_H

#include "guards/suggestion.h"
#include "jit/prove/prove.h"

typedef struct checked {
    proof proven; /* Its paths are assessed. */
    bool has_suggestion;
    suggestion suggestion;
} checked;

/* As prove_call, for dg_prove. */
checked prove_check(dg_function *function, arena *owner, dg_tensor *const *inputs);

#endif
