/* DIMGUARD_RECORD=FILE appends each call's sizes to a shapes file, as JSON Lines. */
#ifndef DIMGUARD_JIT_INSPECT_RECORD_SIZES_H
#define DIMGUARD_JIT_INSPECT_RECORD_SIZES_H

#include <dimguard/function.h>

#include "base/arena.h"

/* Each row says under this key which model was called, as NAME#IDENTITY. The name is only for
 * people. */
#define SHAPES_FILE_MODEL_KEY "dimguard.model"

/* Sets the function's `record_file`, which is -1 if nothing is to be recorded, and `record_tag`. */
void record_open(dg_function *function);

void record_call(dg_function *function, dg_tensor *const *inputs);

/* The value of SHAPES_FILE_MODEL_KEY in the rows of the function's model. */
const char *record_tag(arena *owner, const dg_function *function);

#endif
