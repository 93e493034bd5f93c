/* The part of an artifact that only the compiler reads. Each function both writes and reads. */
#ifndef DIMGUARD_JIT_ARTIFACT_COMPILER_PART_H
#define DIMGUARD_JIT_ARTIFACT_COMPILER_PART_H

#include "base/archive.h"
#include "jit/function/variant.h"

void pass_contract(archive *io, contract *terms);

/* All that its route lacks. When reading, `owner` is the archive's arena. */
void pass_variant(archive *io, arena *owner, variant *subject, const rt_route *route);

#endif
