/* A state: one tensor that a session keeps from step to step, such as a KV cache. It may have spare
 * capacity along one axis. Forks share its memory, copy-on-write. It stays on the GPU while steps
 * append to it there. */
#ifndef DIMGUARD_RUNTIME_STATE_H
#define DIMGUARD_RUNTIME_STATE_H

#include "runtime/abi.h"
#include "runtime/tensor.h"

/* A state's value. All zeros is empty. */
typedef struct rt_state_value {
    rt_tensor tensor; /* Has the real strides, and holds a reference to its buffer. */
    int axis;
    int64_t capacity; /* The capacity along `axis`; 0 if the tensor is contiguous. */
} rt_state_value;

typedef struct rt_state {
    rt_state_value now;
    rt_buffer *spare; /* The previous value's memory, for reuse. May be NULL. */

    /* For the step in progress. */
    const rt_append *append; /* NULL unless the program writes the next value in place. */
    bool is_written;         /* The model changes its input in place. */
    rt_state_value next;
    rt_tensor overwritten; /* A backup of the part of `now` that starts at `first_overwritten`. */
    int64_t first_overwritten;
} rt_state;

/* What a session adds to a call. */
typedef struct rt_session_call {
    int state_count;
    rt_state *states;
    rt_state *const *by_output; /* NULL for an output that is not a state. */
    int trimmed_output;         /* The output of which only the last position is wanted, or -1. */
} rt_session_call;

rt_state_value rt_state_value_share(const rt_state_value *stored);
void rt_state_value_clear(rt_state_value *stored);

/* Memory for a tensor with the sizes of `described`, and the axis and capacity of `like`. Not
 * zeroed. */
rt_state_value rt_state_allocate(rt_state *state, const rt_tensor *described,
                                 const rt_state_value *like);

/* Moves `next` into the state. With `keeps_spare`, the old value's memory is kept for reuse. */
void rt_state_replace(rt_state *state, rt_state_value *next, bool keeps_spare);

/* Makes the value contiguous, unshared and on the host. */
void rt_state_make_contiguous_on_host(rt_state *state);

/* Brings the value to that device, unless it is there, and returns its address. */
const void *rt_state_move(rt_state *state, int64_t device);

/* Implements RT_APPEND: fills in `next`, and backs up what the step may overwrite. */
void rt_state_append(rt_state *state, const rt_tensor *described, int64_t first, int64_t end,
                     int threads);

/* Ends a step. If it failed, restores the previous value. */
void rt_state_end_step(rt_state *state, bool failed);

void rt_state_clear(rt_state *state);

/* Copies `from` to the start of `to`, which has the same sizes but may be longer along the axis.
 * Both are row-major, and may have spare capacity only along that axis. */
void rt_copy_prefix(const rt_tensor *to, const rt_tensor *from, int axis, int threads);

#endif
