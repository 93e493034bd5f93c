/* DIMGUARD_RECORD=FILE appends each call's sizes to a shapes file, as JSON Lines. */
#ifndef DIMGUARD_JIT_CALL_RECORD_SIZES_H
#define DIMGUARD_JIT_CALL_RECORD_SIZES_H

#include "jit/state.h"

/* Sets the descriptor, which the arena closes, or -1 if nothing is to be recorded. */
void record_open(arena *owner, int *file);

void record_call(dg_function *function, dg_tensor *const *inputs);

#endif
