/* Describes, for a dg_proof, how a session would keep each state of the model. */
#ifndef DIMGUARD_JIT_COMPILE_STATES_H
#define DIMGUARD_JIT_COMPILE_STATES_H

#include <dimguard/inspect.h>

#include "codegen/context.h"
#include "guards/prove/prove.h"

/* Fills in the proof's states. `memories` has one for each path. */
void states_describe(arena *owner, const dg_model_info *model, const proof *proven,
                     const codegen_memory *memories, dg_proof *out);

#endif
