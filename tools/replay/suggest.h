/* Declarations that would have served a stream without a recompile. */
#ifndef DIMGUARD_TOOLS_REPLAY_SUGGEST_H
#define DIMGUARD_TOOLS_REPLAY_SUGGEST_H

#include "guards/suggest/observed.h"
#include "tools/replay/feeder.h"

/* Each candidate is proven on a function of its own. An artifact, which cannot be traced, gets
 * none. In scratch(). */
proven_proposal suggest_declarations(dg_model *model, const dg_options *declared,
                                     const feeder *inputs);

#endif
