/* Variants go stale when a fake rule that they were traced with is overridden. */
#ifndef DIMGUARD_JIT_COMPILE_STALE_VARIANTS_H
#define DIMGUARD_JIT_COMPILE_STALE_VARIANTS_H

#include "jit/function/function.h"
#include "runtime/custom/registry.h"

/* Drops the stale variants. Calls that are under way may finish on a dropped variant, so its memory
 * stays until a refresh. */
void stale_drop_variants(dg_function *function);

static inline void stale_drop_if_any(dg_function *function)
{
    if (function->overrides_seen != rt_override_count())
        stale_drop_variants(function);
}

#endif
