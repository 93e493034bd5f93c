/* A stream's calls as the steps of a session. */
#ifndef DIMGUARD_TOOLS_REPLAY_STEPPER_H
#define DIMGUARD_TOOLS_REPLAY_STEPPER_H

#include <dimguard/replay.h>

#include "base/arena.h"

typedef struct stepper stepper;

/* Whether the model has state with the usual names. */
bool stepper_suits(const dg_model_info *model);

/* It lasts as long as scratch(). */
stepper *stepper_new(dg_function *function);

/* `inputs` has one for each of the model's. Those that are state give only their sizes, unless the
 * session's differ: it then starts again from them, which is not timed. */
dg_timed_call stepper_time_call(stepper *steps, arena *owner, dg_tensor *const *inputs);

#endif
