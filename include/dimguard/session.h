/* A session keeps some of a model's outputs, its state, and passes them to the next call as inputs.
 * Start one with dg_function_session or dg_artifact_session. One thread uses a session at a time,
 * and many sessions may share a model. A function that fails leaves the state as it was. */
#ifndef DIMGUARD_SESSION_H
#define DIMGUARD_SESSION_H

#include <dimguard/buffer.h>
#include <dimguard/error.h>

typedef struct dg_session dg_session;

/* Zero is the default of every field but `size`. The session copies what the fields point to. */
typedef struct dg_session_options {
    size_t size; /* sizeof(dg_session_options) */

    /* The names of inputs, and of the output that each takes its next value from. By default, each
     * `past_key_values.X` goes with `present.X`, and `past_X` with `present_X`. */
    const char *const *state_inputs;
    const char *const *state_outputs;
    int state_count;

    /* Values to start from, by the input's name. Any other state starts empty along the axis that
     * grows, or as zeros. An input here that is paired with no output keeps its value. */
    const char *const *initial_names;
    const dg_buffer *initial_values;
    int64_t initial_count;
} dg_session_options;

/* Only the library allocates this struct, and may add fields at its end. */
typedef struct dg_session_info {
    int input_count; /* The inputs that are not state, in order. Likewise the outputs. */
    const dg_tensor_info *const *inputs;
    int output_count;
    const dg_tensor_info *const *outputs;
    int state_count;
    const dg_tensor_info *const *states; /* As the model describes their inputs. */
} dg_session_info;

/* What a step takes and gives, borrowed from the session. */
DG_API const dg_session_info *dg_session_get_info(const dg_session *session);

/* One step. It has a buffer for each input and output that dg_session_get_info counts. */
DG_API dg_status dg_session_run(dg_session *session, const dg_buffer *inputs, dg_buffer *outputs);

/* As dg_session_run, but the output called `logits`, or else the first, has only the last position
 * of its second-to-last axis. Its rank must be 3 or more. */
DG_API dg_status dg_session_run_last(dg_session *session, const dg_buffer *inputs,
                                     dg_buffer *outputs);

/* The length of the first state that grows, or 0 if none does. */
DG_API dg_status dg_session_length(dg_session *session, int64_t *out);

/* Copies the state of that input's name into the buffer, which is treated as an output buffer. */
DG_API dg_status dg_session_read_state(dg_session *session, const char *name, dg_buffer *out);

/* Goes back to the state that it started from. It keeps its memory for the next steps. */
DG_API dg_status dg_session_reset(dg_session *session);

/* Keeps the first `length` positions of each state that grows. It is an error if a state has
 * changed in another way, as a recurrent one does. */
DG_API dg_status dg_session_truncate(dg_session *session, int64_t length);

/* A new session in the same state. The two share its memory until one of them takes a step. */
DG_API dg_status dg_session_fork(dg_session *session, dg_session **out);

/* Makes row i of the batch what row `rows[i]` was. Rows may repeat, and their number may change. */
DG_API dg_status dg_session_reorder(dg_session *session, const int64_t *rows, int64_t count);

/* Frees it. Do so before its function or artifact is freed. */
DG_API void dg_session_free(dg_session *session);

#endif
