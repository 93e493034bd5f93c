/* The dg_session type. A session runs a function or an artifact through the same two callbacks. */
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

    /* The appends of all variants, in the scratch arena. May compile a first variant. */
    rt_append_vec (*appends)(void *owner);
} rt_session_model;

/* The appends of all routes, in the scratch arena. `selector` may be NULL. */
rt_append_vec rt_variant_selector_appends(const rt_variant_selector *selector);

/* For each input, the output that its name pairs it with (past... and present...), or -1. In the
 * scratch arena. */
int *rt_kv_cache_pairs(const rt_session_model *model);

dg_session *rt_session_new(const rt_session_model *model, const dg_session_options *options);

/* The rest is private to runtime/session/. */

/* What a session knows of one state, besides its value. Axes are -1 until they are known. */
typedef struct state_role {
    int input;
    int output;          /* -1 if it has none. */
    bool has_usual_name; /* The input and output are named past... and present... */
    /* Judged by name: a cache that one step fills, and that never grows. */
    bool is_cross_attention;
    /* The axes as inferred from names. `growing_axis` and `batch_axis` restart from these. */
    int named_growing_axis;
    int named_batch_axis;
    rt_state_value initial; /* Empty unless it was given. */
    int growing_axis;
    int batch_axis;
    bool guesses_batch; /* The batch axis is a guess, which the first step must confirm. */
    bool has_changed;   /* Since the start, other than by growing. */
} state_role;

struct dg_session {
    arena *arena; /* Holds the session itself. */
    rt_session_model model;
    dg_session_info info;
    atomic_bool is_busy;
    bool has_stepped; /* Since the start. Until then, only states with initial values exist. */
    bool has_grown_unevenly; /* Since the start, the states that grow have differed in length. */
    int64_t batch;           /* The size of axis 0 of the latest step's first input, or -1. */

    state_role *roles; /* This and `states` are by state. */
    rt_state *states;
    rt_state **by_input; /* NULL entries, here and in `by_output`, are not states. */
    rt_state **by_output;

    dg_buffer *inputs; /* This and `outputs` are the model's, states included. */
    dg_buffer *outputs;
    dg_buffer untrimmed; /* For dg_session_run_last: the output as the program gave it. */
};

/* Claims the session until the scratch arena is cleared. Raises an error if it is in use. */
dg_session *session_acquire(dg_session *session);

static inline const char *session_state_name(const dg_session *session, int state)
{
    return session->info.states[state]->name;
}

/* Initialises the states that have no initial value, to suit a step with those inputs. */
void session_start(dg_session *session, const dg_buffer *inputs);

/* Goes back to before the first step. */
void session_restart(dg_session *session);

/* Infers the growing and batch axes from the names of inputs, outputs and dims. */
void session_infer_axes_from_names(dg_session *session);

/* Finds the append that describes the state, and sets the state's growing axis from it. NULL if
 * there is none. */
const rt_append *session_apply_proof(dg_session *session, int state, rt_append_vec appends);

/* The batch axis of a state that has a value, or -1 if all rows share the state. Raises an error if
 * it cannot be inferred. */
int session_batch_axis(const dg_session *session, int state);

bool session_lengths_differ(const dg_session *session);

#endif
