/* Why no variant accepts a call. */
#ifndef DIMGUARD_JIT_MISS_H
#define DIMGUARD_JIT_MISS_H

#include "jit/variant.h"

/* The failed check, with the values that failed it, of the variant that came closest: the newest
 * whose dtypes, ranks and layouts fit, or else the newest. In the scratch arena. */
const char *miss_reason(const variant_vec *variants, const leaf_vec *leaves);

#endif
