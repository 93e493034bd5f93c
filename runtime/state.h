/* One tensor that a session keeps from step to step. It may have room to grow along one axis. Its
 * memory may be shared with forks, and is copied before it is written. It lies on a GPU while the
 * steps append to it there. */
#ifndef DIMGUARD_RUNTIME_STATE_H
#define DIMGUARD_RUNTIME_STATE_H

#include "runtime/abi.h"
#include "runtime/tensor.h"

/* A zeroed one is empty. */
typedef struct rt_stored {
    rt_tensor tensor; /* With its real strides. It holds a reference to its buffer. */
    int axis;
    int64_t room; /* The size along that axis which the strides allow for; 0 if contiguous. */
} rt_stored;

typedef struct rt_state {
    rt_stored now;
    rt_buffer *spare; /* Memory that held it before, to use again. May be NULL. */

    /* Of the step under way. */
    const rt_append *append; /* NULL unless the program writes the next value in place. */
    bool is_written;         /* The model changes its input in place. */
    rt_stored next;
    rt_tensor overwritten; /* A copy of that part of `now`, which starts at the next field. */
    int64_t first_overwritten;
} rt_state;

/* What a session adds to a call. */
typedef struct rt_session_call {
    int state_count;
    rt_state *states;
    rt_state *const *by_output; /* NULL for an output that is no state. */
    int trimmed_output;         /* The one of which only the last position is wanted, or -1. */
} rt_session_call;

rt_stored rt_stored_share(const rt_stored *stored);
void rt_stored_clear(rt_stored *stored);

/* Memory for a tensor of those sizes, laid out with the room that `like` has. Not zeroed. */
rt_stored rt_state_allocate(rt_state *state, const rt_tensor *described, const rt_stored *like);

/* Takes over `next` as the value. With `keeps_spare`, the old one's memory is kept for use again.
 */
void rt_state_replace(rt_state *state, rt_stored *next, bool keeps_spare);

/* Makes the value contiguous, on the host and the state's own. */
void rt_state_make_plain(rt_state *state);

/* Brings the value to that device, unless it is there, and returns its address. */
const void *rt_state_move(rt_state *state, int64_t device);

/* RT_APPEND: fills in `next`, and keeps what the step may overwrite. */
void rt_state_append(rt_state *state, const rt_tensor *described, int64_t first, int64_t end,
                     int threads);

/* Ends a step. If it failed, the value is again what it was before. */
void rt_state_end_step(rt_state *state, bool failed);

void rt_state_clear(rt_state *state);

/* Copies `from` to the start of `to`, which is as large but perhaps longer along the axis. Both lie
 * in row-major order, with gaps at most after that axis. */
void rt_copy_start(const rt_tensor *to, const rt_tensor *from, int axis, int threads);

#endif
