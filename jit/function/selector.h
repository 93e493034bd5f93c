/* Turns a set of variants into the routes and guard function of runtime/dispatch.h. */
#ifndef DIMGUARD_JIT_FUNCTION_SELECTOR_H
#define DIMGUARD_JIT_FUNCTION_SELECTOR_H

#include "jit/function/variant.h"

/* The selector points into the variants, which must outlive it. */
const rt_variant_selector *selector_new(arena *owner, const variant_vec *variants);

/* The selector for an artifact: built for the variants' target, and not loaded. An artifact
 * cannot compile for a new layout, so it copies inputs that are not contiguous. In the scratch
 * arena. */
const rt_variant_selector *selector_to_save(const variant_vec *variants);

/* The guard function as LLVM IR or assembly. */
const char *selector_listing(arena *owner, const variant_vec *variants, bool assembly);

#endif
