/* Declarations that would have served a stream without a recompile. */
#ifndef DIMGUARD_TOOLS_REPLAY_SUGGEST_H
#define DIMGUARD_TOOLS_REPLAY_SUGGEST_H

#include "base/vec.h"
#include "tools/replay/feeder.h"

typedef struct suggestion {
    string_vec words; /* Of the command line. */
    int variants;     /* 0 if nothing could be proven. */
} suggestion;

/* The simplest that admit every call and are proven: ranges, then steps, then sets. They keep the
 * declared assumptions where the stream does. An artifact, which cannot be traced, gets none. In
 * scratch(). */
suggestion suggest_declarations(dg_model *model, const dg_options *declared, const feeder *inputs);

#endif
