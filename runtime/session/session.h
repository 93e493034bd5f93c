/* What a dg_session is. It runs a function or an artifact through the same two callbacks. */
#ifndef DIMGUARD_RUNTIME_SESSION_SESSION_H
#define DIMGUARD_RUNTIME_SESSION_SESSION_H

#include <dimguard/session.h>

#include "runtime/dispatch.h"

typedef VEC(rt_append) rt_append_vec;

typedef struct rt_session_model {
    int input_count;
    const dg_tensor_info *const *inputs;
    int output_count;
    const dg_tensor_info *const *outputs;

    void *owner;
    dg_status (*call)(void *owner, const dg_buffer *inputs, dg_buffer *outputs,
                      const rt_session_call *session);

    /* Those of its variants, in the scratch arena. It may compile a first one. */
    rt_append_vec (*appends)(void *owner);
} rt_session_model;

/* The appends of all its routes, in the scratch arena. It may be NULL. */
rt_append_vec rt_dispatcher_appends(const rt_dispatcher *dispatcher);

/* For each input, the output that goes with it by the usual names, or -1. In the scratch arena. */
int *rt_usual_pairs(const rt_session_model *model);

dg_session *rt_session_new(const rt_session_model *model, const dg_session_options *options);

/* For the files of this folder. */

/* What a session knows of one state, beside its value. Axes are -1 until they are known. */
typedef struct state_role {
    int input;
    int output; /* -1 if it has none. */
    bool has_usual_name;
    bool is_cross_attention; /* By its name: a cache that one step fills, and that never grows. */
    int named_growing_axis;
    int named_batch_axis;
    rt_stored initial; /* Empty unless it was given. */
    int growing_axis;
    int batch_axis;
    bool guesses_batch; /* Nothing but its size at the start says that it is the batch. */
    bool has_changed;   /* Since the start, other than by growing. */
} state_role;

struct dg_session {
    arena *arena; /* Holds the session itself. */
    rt_session_model model;
    dg_session_info info;
    atomic_bool is_busy;
    bool has_stepped; /* Since the start. Until then, only the states that were given exist. */
    bool has_grown_unevenly; /* Since the start, the states that grow have differed in length. */
    int64_t batch;           /* The first size of the latest step's first input, or -1. */

    state_role *roles; /* By state, like the next. */
    rt_state *states;
    rt_state **by_input; /* NULL for what is no state, like the next. */
    rt_state **by_output;

    dg_buffer *inputs; /* Of the model, like the next. */
    dg_buffer *outputs;
    dg_buffer untrimmed;
};

/* The session, which is the caller's alone until the scratch arena is cleared. */
dg_session *session_take(dg_session *session);

static inline const char *session_state_name(const dg_session *session, int state)
{
    return session->info.states[state]->name;
}

/* Gives the states that were not given their first values, for a step with those inputs. */
void session_start(dg_session *session, const dg_buffer *inputs);

/* Goes back to before the first step. */
void session_restart(dg_session *session);

/* Fills in the axes that the names of ports and dims give. */
void session_name_axes(dg_session *session);

/* The append that proves how the state changes, which then gives its growing axis; or NULL. */
const rt_append *session_apply_proof(dg_session *session, int state, rt_append_vec appends);

/* Of a state that has a value. It is -1 if all rows share the state. Raises if nothing says. */
int session_batch_axis(const dg_session *session, int state);

bool session_lengths_differ(const dg_session *session);

#endif
