/* Saves a compiled function to a file, and restores it. docs/artifacts.md gives the format. */
#ifndef DIMGUARD_JIT_ARTIFACT_ARTIFACT_H
#define DIMGUARD_JIT_ARTIFACT_ARTIFACT_H

#include "jit/function/function.h"

/* Gives a new function the declarations and variants that its model was saved with. */
void artifact_restore(dg_function *function);

#endif
