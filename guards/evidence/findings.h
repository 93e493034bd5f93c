/* Describes the rest of a proof, beyond its variants: the rules that input data must follow, and
 * the sizes that are not covered. */
#ifndef DIMGUARD_GUARDS_EVIDENCE_FINDINGS_H
#define DIMGUARD_GUARDS_EVIDENCE_FINDINGS_H

#include <dimguard/inspect.h>

#include "guards/prove/check.h"

/* Fills in every field of `out` but the variants, in the signature's arena. */
void findings_describe(const check_result *result, dg_proof *out);

#endif
