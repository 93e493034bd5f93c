/* Measures call latency and the process's memory. */
#ifndef DIMGUARD_TOOLS_REPLAY_TIMING_H
#define DIMGUARD_TOOLS_REPLAY_TIMING_H

#include <dimguard/replay.h>

#include "base/arena.h"

/* Raises if the call fails. The reason for any recompile is copied to the arena. */
dg_timed_call time_call(arena *owner, dg_function *function, dg_tensor *const *inputs,
                        dg_tensor **outputs);

/* Seconds for one run of the guard function on these inputs. */
double time_dispatch(dg_function *function, dg_tensor *const *inputs);

/* Sorts the values. 0 if there are none. */
double median(double *values, int count);

/* By nearest rank, so that it is the time of a call that happened. Sorts the values. */
double percentile(double *values, int count, int percent);

/* Returns freed memory to the system, and resets the peak to the current use. */
void peak_memory_reset(void);

/* Resident bytes, or 0 where the system does not say. */
int64_t peak_memory(void);

/* Times the call that began at `start` and has just returned `status`. Raises if it failed. */
dg_timed_call timed_call_since(arena *owner, double start, dg_status status);

#endif
