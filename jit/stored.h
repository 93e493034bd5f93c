/* How each part of a compiled function lies in an archive. Each function both writes and reads. */
#ifndef DIMGUARD_JIT_STORED_H
#define DIMGUARD_JIT_STORED_H

#include "base/archive.h"
#include "jit/variant.h"

void pass_model_info(archive *io, dg_model_info *info);
void pass_contract(archive *io, contract *terms);

/* All but the program. When reading, `owner` is the archive's arena. */
void pass_variant(archive *io, arena *owner, variant *subject);

#endif
