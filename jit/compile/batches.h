/* Reports what is proven about a batch's rows and padding. */
#ifndef DIMGUARD_JIT_COMPILE_BATCHES_H
#define DIMGUARD_JIT_COMPILE_BATCHES_H

#include "codegen/context.h"
#include "guards/prove/prove.h"

/* Raises a constraint violation if the padding of that input can reach an output on some path.
 * `mask` may be NULL. */
void batches_expect_no_leak(const proof *proven, const char *mask);

/* Fills in `rows` and `padding`. `mask` may be NULL, and `memories` has one for each path. */
void batches_describe(arena *owner, const proof *proven, const char *mask,
                      const codegen_memory *memories, dg_proof *out);

#endif
