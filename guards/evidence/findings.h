/* What a proof says beyond its variants: of the data, and of the sizes that it does not cover. */
#ifndef DIMGUARD_GUARDS_EVIDENCE_FINDINGS_H
#define DIMGUARD_GUARDS_EVIDENCE_FINDINGS_H

#include <dimguard/inspect.h>

#include "guards/prove/check.h"

/* Fills in all but the variants, in the signature's arena. */
void findings_describe(const checked *result, dg_proof *out);

#endif
