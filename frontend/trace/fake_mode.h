/* Fake mode is a trace that is never compiled, in a shape environment that outlives it. */
#ifndef DIMGUARD_FRONTEND_TRACE_FAKE_MODE_H
#define DIMGUARD_FRONTEND_TRACE_FAKE_MODE_H

#include "frontend/trace/trace.h"

/* Each function's effect lasts until the scratch arena is cleared. */

/* In fake mode, locks its environment. Whatever may use a symbol or the graph calls this first. */
void fake_mode_lock(void);

/* The same, and re-enters fake mode for a fake tensor that has outlived its mode. Raises if the
 * tensor is fake and belongs to another trace or environment. */
void fake_mode_join(const dg_tensor *tensor);

/* Enters fake mode in a new shape environment. */
void fake_mode_enter_private(void);

#endif
