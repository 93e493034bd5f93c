/* Infers which axis of a state grows and which is its batch: from the compiler's proof if there is
 * one, else from the names of dims. */
#include <string.h>

#include "base/error.h"
#include "runtime/session/session.h"

/* A port is an input or an output of the model. */
static bool varies(const dg_tensor_info *port, int axis)
{
    return axis < port->rank && port->sizes[axis] < 0;
}

/* The name that the model gave the dim. NULL for a fixed size, or a default name INPUT[AXIS]. */
static const char *dim_name(const dg_tensor_info *port, int axis)
{
    if (!varies(port, axis) || !port->dims[axis] ||
        strcmp(port->dims[axis], arena_format(scratch(), "%s[%d]", port->name, axis)) == 0)
        return NULL;
    return port->dims[axis];
}

static bool has_dim_name(const dg_tensor_info *port, int axis, const char *name)
{
    return name && dim_name(port, axis) && strcmp(port->dims[axis], name) == 0;
}

static bool is_step_input_dim(const dg_session *session, const char *dim)
{
    for (int i = 0; i < session->info.input_count; i++)
        for (int axis = 0; axis < session->info.inputs[i]->rank; axis++)
            if (has_dim_name(session->info.inputs[i], axis, dim))
                return true;
    return false;
}

/* The position axis of a KV cache, or else the only dim that the output names differently. */
static int named_growing_axis(const dg_session *session, int state)
{
    const state_role *role = &session->roles[state];
    const dg_tensor_info *input = session->info.states[state];
    if (role->output < 0 || role->is_cross_attention)
        return -1;
    int position_axis = input->rank - 2;
    if (role->has_usual_name && input->rank >= 4 && varies(input, position_axis) &&
        !is_step_input_dim(session, dim_name(input, position_axis)))
        return position_axis;
    const dg_tensor_info *output = session->model.outputs[role->output];
    int found = -1;
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name = dim_name(input, axis);
        if (!name || !dim_name(output, axis) || has_dim_name(output, axis, name) ||
            is_step_input_dim(session, name))
            continue;
        if (found >= 0)
            return -1;
        found = axis;
    }
    return found;
}

/* The state's axis whose dim is that of axis 0 of the first input. Otherwise, as in time-major
 * models, the only axis whose dim the state shares with a step's inputs. */
static int named_batch_axis(const dg_session *session, int state)
{
    const dg_tensor_info *input = session->info.states[state];
    const dg_tensor_info *first = session->info.input_count > 0 ? session->info.inputs[0] : NULL;
    int found = -1;
    int count = 0;
    for (int axis = 0; first && axis < input->rank; axis++) {
        const char *name = dim_name(input, axis);
        if (has_dim_name(first, 0, name))
            return axis;
        if (has_dim_name(first, 1, name) ||
            (session->roles[state].output >= 0 && is_step_input_dim(session, name))) {
            found = axis;
            count++;
        }
    }
    return count == 1 ? found : -1;
}

void session_infer_axes_from_names(dg_session *session)
{
    for (int i = 0; i < session->info.state_count; i++) {
        state_role *role = &session->roles[i];
        role->named_growing_axis = named_growing_axis(session, i);
        role->named_batch_axis = named_batch_axis(session, i);
    }
}

const rt_append *session_apply_proof(dg_session *session, int state, rt_append_vec appends)
{
    state_role *role = &session->roles[state];
    for (int i = 0; i < appends.count; i++) {
        const rt_append *append = &appends.items[i];
        if (append->input == role->input && append->output == role->output) {
            role->growing_axis = append->kind == RT_GROWS ? append->axis : -1;
            return append;
        }
    }
    return NULL;
}

static bool has_varying_batch(const dg_session *session)
{
    for (int i = 0; i < session->info.state_count; i++)
        if (session->roles[i].batch_axis >= 0)
            return true;
    return session->info.input_count > 0 && varies(session->info.inputs[0], 0);
}

int session_batch_axis(const dg_session *session, int state)
{
    const state_role *role = &session->roles[state];
    const dg_tensor_info *input = session->info.states[state];
    const rt_tensor *value = &session->states[state].now.tensor;
    if (role->batch_axis >= 0)
        return role->batch_axis;
    bool must_vary = has_varying_batch(session) && input->rank >= 0;
    int possible = 0;
    int matching = 0;
    int found = -1;
    for (int axis = (int)value->rank - 1; axis >= 0; axis--) {
        if (axis == role->growing_axis || (must_vary && !varies(input, axis)))
            continue;
        possible++;
        if (value->sizes[axis] == session->batch) {
            found = axis;
            matching++;
        }
    }
    if (possible == 0)
        return -1;
    bool is_kv_cache = found == 0 && value->rank == 4 && strncmp(input->name, "past", 4) == 0;
    /* A state with no output is constant, and a fixed axis of it may match the batch by chance. */
    if (is_kv_cache || (matching == 1 && (role->output >= 0 || varies(input, found))))
        return found;
    raise_at(input->name, DG_ERROR_UNSUPPORTED,
             "nothing says which axis of the state '%s' is the batch: its sizes are %s",
             input->name, rt_sizes_text(value->sizes, (int)value->rank));
}

bool session_lengths_differ(const dg_session *session)
{
    int64_t length = -1;
    for (int i = 0; i < session->info.state_count; i++) {
        const rt_tensor *value = &session->states[i].now.tensor;
        int axis = session->roles[i].growing_axis;
        if (axis < 0 || !value->buffer)
            continue;
        if (length >= 0 && value->sizes[axis] != length)
            return true;
        length = value->sizes[axis];
    }
    return false;
}
