/* The part of an artifact that only the compiler reads. Each function both writes and reads. */
#ifndef DIMGUARD_JIT_ARTIFACT_COMPILER_PART_H
#define DIMGUARD_JIT_ARTIFACT_COMPILER_PART_H

#include "base/archive.h"
#include "jit/function/variant.h"

void serialize_contract(archive *io, size_contract *contract);

/* Serializes the fields that the variant's route lacks. When reading, `owner` is the archive's
 * arena. */
void serialize_variant(archive *io, arena *owner, variant *subject, const rt_route *route);

#endif
