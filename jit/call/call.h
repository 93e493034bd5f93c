/* Internal entry points for calling a compiled function. */
#ifndef DIMGUARD_JIT_CALL_CALL_H
#define DIMGUARD_JIT_CALL_CALL_H

#include <dimguard/function.h>

#include "runtime/state.h"

/* Runs the guard function `repeats` times and nothing else, so that it can be timed. Gives the
 * variant that would serve the inputs, or -1. */
dg_status function_select(dg_function *function, dg_tensor *const *inputs, int repeats,
                          int *chosen);

/* As dg_call_buffers, for a session's step if that is not NULL. */
dg_status function_call_buffers(dg_function *function, const dg_buffer *inputs, dg_buffer *outputs,
                                const rt_session_call *session);

#endif
