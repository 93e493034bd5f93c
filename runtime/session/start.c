/* The sizes that a state starts with, where the caller gave it no value. */
#include <string.h>

#include "base/error.h"
#include "base/map.h"
#include "runtime/session/session.h"

#define UNKNOWN (-1)

typedef struct starter {
    dg_session *session;
    map dims; /* The sizes that the step's inputs and the given states have, by name. */
    int64_t batch;
    bool has_appends;
    rt_append_vec appends;
} starter;

void session_restart(dg_session *session)
{
    session->has_stepped = false;
    for (int i = 0; i < session->info.state_count; i++) {
        rt_stored initial = rt_stored_share(&session->roles[i].initial);
        rt_state_replace(&session->states[i], &initial, session->states[i].now.room > 0);
        session->roles[i].has_changed = false;
    }
}

static const rt_append *find_append(rt_append_vec appends, const state_role *role)
{
    for (int i = 0; i < appends.count; i++)
        if (appends.items[i].input == role->input && appends.items[i].output == role->output)
            return &appends.items[i];
    return NULL;
}

void session_find_growing_axes(dg_session *session)
{
    rt_append_vec appends = session->model.appends(session->model.owner);
    for (int i = 0; i < session->info.state_count; i++) {
        const rt_append *append = find_append(appends, &session->roles[i]);
        if (append && append->kind == RT_GROWS)
            session->roles[i].growing_axis = append->axis;
    }
}

static void note_dims(starter *start, const dg_tensor_info *input, int64_t rank,
                      const int64_t *sizes)
{
    for (int axis = 0; input->rank == rank && axis < rank; axis++)
        if (input->sizes[axis] < 0 && input->dims[axis] && sizes[axis] >= 0)
            *map_at_string(scratch(), &start->dims, input->dims[axis]) = (void *)&sizes[axis];
}

/* Whether the model gave the dim a name, and not only the one that says where it is. */
static bool is_named(const dg_tensor_info *port, int axis)
{
    return axis < port->rank && port->sizes[axis] < 0 && port->dims[axis] &&
           strcmp(port->dims[axis], arena_format(scratch(), "%s[%d]", port->name, axis)) != 0;
}

static bool has_unknown(const int64_t *sizes, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] == UNKNOWN)
            return true;
    return false;
}

/* What the compiler proved: which axis grows, and the dims that can have only one size. */
static void use_append(starter *start, state_role *role, int64_t *sizes, int rank)
{
    const rt_session_model *model = &start->session->model;
    if (!start->has_appends)
        start->appends = model->appends(model->owner);
    start->has_appends = true;
    const rt_append *append = find_append(start->appends, role);
    if (append && append->kind == RT_GROWS)
        role->growing_axis = append->axis;
    for (int axis = 0; append && axis < rank; axis++)
        if (sizes[axis] == UNKNOWN)
            sizes[axis] = axis == role->growing_axis ? 0 : append->fixed_sizes[axis];
}

/* An axis that nothing else explains grows if the output calls it by another name. Otherwise it is
 * the batch, which the first step confirms. */
static void guess_the_rest(const starter *start, int number, int64_t *sizes, bool has_empty_axis)
{
    const dg_session *session = start->session;
    state_role *role = &session->roles[number];
    const dg_tensor_info *input = session->info.states[number];
    const dg_tensor_info *output = session->model.outputs[role->output];
    for (int axis = 0; axis < input->rank; axis++) {
        if (sizes[axis] != UNKNOWN)
            continue;
        bool is_renamed = is_named(input, axis) && is_named(output, axis) &&
                          strcmp(input->dims[axis], output->dims[axis]) != 0;
        if (role->batch_axis < 0 && start->batch >= 0 && (has_empty_axis || !is_renamed)) {
            role->batch_axis = axis;
            role->guesses_batch = true;
            sizes[axis] = start->batch;
        } else if (is_renamed && !has_empty_axis) {
            has_empty_axis = true;
            sizes[axis] = 0;
        } else {
            raise_at(input->name, DG_ERROR_ARGUMENT,
                     "nothing says what size the dim '%s' of the state '%s' starts with, so give "
                     "its initial value",
                     input->dims[axis], input->name);
        }
    }
}

static void start_state(starter *start, int number)
{
    dg_session *session = start->session;
    state_role *role = &session->roles[number];
    const dg_tensor_info *input = session->info.states[number];
    int64_t sizes[DG_MAX_RANK] = {0};
    bool has_empty_axis = false;
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t *tied = input->sizes[axis] < 0 && input->dims[axis]
                                  ? map_get_string(&start->dims, input->dims[axis])
                                  : NULL;
        sizes[axis] = tied ? *tied : input->sizes[axis] < 0 ? UNKNOWN : input->sizes[axis];
        if (sizes[axis] == UNKNOWN && role->has_usual_name && input->rank >= 4 &&
            axis == input->rank - 2) {
            sizes[axis] = 0;
            has_empty_axis = true;
        }
    }
    if (has_unknown(sizes, input->rank))
        use_append(start, role, sizes, input->rank);
    guess_the_rest(start, number, sizes, has_empty_axis || role->growing_axis >= 0);
    rt_stored zeros = {.tensor = rt_tensor_allocate(input->dtype, input->rank, sizes)};
    memset(zeros.tensor.data, 0, rt_tensor_bytes(&zeros.tensor));
    rt_state_replace(&session->states[number], &zeros, false);
}

static int find_named_batch(const dg_session *session, const dg_tensor_info *state)
{
    const dg_tensor_info *first = session->info.input_count > 0 ? session->info.inputs[0] : NULL;
    const char *batch = first && first->rank > 0 && first->sizes[0] < 0 ? first->dims[0] : NULL;
    for (int axis = 0; batch && axis < state->rank; axis++)
        if (state->sizes[axis] < 0 && state->dims[axis] && strcmp(state->dims[axis], batch) == 0)
            return axis;
    return -1;
}

void session_find_batch_axes(dg_session *session)
{
    for (int i = 0; i < session->info.state_count; i++) {
        session->roles[i].batch_axis = find_named_batch(session, session->info.states[i]);
        session->roles[i].guesses_batch = false;
    }
}

void session_start(dg_session *session, const dg_buffer *inputs)
{
    const dg_session_info *info = &session->info;
    starter start = {session, .batch = info->input_count > 0 && inputs[0].rank > 0
                                           ? inputs[0].sizes[0]
                                           : UNKNOWN};
    session_find_batch_axes(session);
    for (int i = 0; i < info->state_count; i++) {
        const rt_tensor *now = &session->states[i].now.tensor;
        if (session->roles[i].initial.tensor.buffer)
            note_dims(&start, info->states[i], now->rank, now->sizes);
    }
    for (int i = 0; i < info->input_count; i++)
        note_dims(&start, info->inputs[i], inputs[i].rank, inputs[i].sizes);
    for (int i = 0; i < info->state_count; i++)
        if (!session->roles[i].initial.tensor.buffer)
            start_state(&start, i);
}
