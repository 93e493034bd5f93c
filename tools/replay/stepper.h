/* Replays a stream's calls as the steps of a session. */
#ifndef DIMGUARD_TOOLS_REPLAY_STEPPER_H
#define DIMGUARD_TOOLS_REPLAY_STEPPER_H

#include <dimguard/replay.h>

#include "base/arena.h"

typedef struct stepper stepper;

/* Whether the model has inputs and outputs that pair up by name, as past... and present... */
bool stepper_supports(const dg_model_info *model);

/* It lasts as long as scratch(). */
stepper *stepper_new(dg_function *function);

/* `inputs` has a tensor for each of the model's inputs. For state inputs only the sizes are used,
 * unless they differ from the session's: it then restarts from those inputs, which is not timed. */
dg_timed_call stepper_time_call(stepper *steps, arena *owner, dg_tensor *const *inputs);

#endif
