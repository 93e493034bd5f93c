/* The sizes that a state starts with, where the caller gave it no value. */
#include <string.h>

#include "base/error.h"
#include "base/map.h"
#include "runtime/session/session.h"

#define UNKNOWN (-1)

typedef struct start_context {
    dg_session *session;
    map dims; /* The sizes that the step's inputs and the given states have, by name. */
    int64_t batch;
    bool has_appends;
    rt_append_vec appends;
} start_context;

static void forget_axes(state_role *role)
{
    role->growing_axis = role->named_growing_axis;
    role->batch_axis = role->named_batch_axis;
    role->guesses_batch = false;
}

void session_restart(dg_session *session)
{
    session->has_stepped = session->has_grown_unevenly = false;
    for (int i = 0; i < session->info.state_count; i++) {
        rt_state_value initial = rt_state_value_share(&session->roles[i].initial);
        rt_state_replace(&session->states[i], &initial, session->states[i].now.capacity > 0);
        session->roles[i].has_changed = false;
        forget_axes(&session->roles[i]);
    }
}

static void note_dims(start_context *start, const dg_tensor_info *input, int64_t rank,
                      const int64_t *sizes)
{
    for (int axis = 0; input->rank == rank && axis < rank; axis++)
        if (input->sizes[axis] < 0 && input->dims[axis] && sizes[axis] >= 0)
            *map_at_string(scratch(), &start->dims, input->dims[axis]) = (void *)&sizes[axis];
}

static int count_unknown(const int64_t *sizes, int rank)
{
    int count = 0;
    for (int axis = 0; axis < rank; axis++)
        count += sizes[axis] == UNKNOWN;
    return count;
}

/* What the compiler proved: which axis grows, and the dims that can have only one size. */
static void use_proof(start_context *start, int number, int64_t *sizes, int rank)
{
    const rt_session_model *model = &start->session->model;
    if (!start->has_appends)
        start->appends = model->appends(model->owner);
    start->has_appends = true;
    const rt_append *append = session_apply_proof(start->session, number, start->appends);
    for (int axis = 0; append && axis < rank; axis++)
        if (sizes[axis] == UNKNOWN)
            sizes[axis] = append->fixed_sizes[axis];
}

/* Takes an axis whose size is still unknown to be the batch, which the first step must confirm.
 * Raises for a `past` input with no axis that grows, where the axis could as well be the length of
 * a sliding window. */
static void guess_batch(const start_context *start, int number, int64_t *sizes, bool has_empty_axis)
{
    state_role *role = &start->session->roles[number];
    const dg_tensor_info *input = start->session->info.states[number];
    for (int axis = 0; axis < input->rank; axis++) {
        if (sizes[axis] != UNKNOWN)
            continue;
        if (role->batch_axis >= 0 || start->batch < 0 || (role->has_usual_name && !has_empty_axis))
            raise_at(input->name, DG_ERROR_ARGUMENT,
                     "nothing says what size the dim '%s' of the state '%s' starts with, so give "
                     "its initial value",
                     input->dims[axis], input->name);
        role->batch_axis = axis;
        role->guesses_batch = true;
        sizes[axis] = start->batch;
    }
}

static void start_state(start_context *start, int number)
{
    dg_session *session = start->session;
    state_role *role = &session->roles[number];
    const dg_tensor_info *input = session->info.states[number];
    int64_t sizes[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t *known_size = input->sizes[axis] < 0 && input->dims[axis]
                                        ? map_get_string(&start->dims, input->dims[axis])
                                        : NULL;
        sizes[axis] = known_size               ? *known_size
                      : input->sizes[axis] < 0 ? UNKNOWN
                                               : input->sizes[axis];
    }
    forget_axes(role);
    int empty_axis = role->is_cross_attention ? input->rank - 2 : role->growing_axis;
    if (count_unknown(sizes, input->rank) > (empty_axis >= 0 && sizes[empty_axis] == UNKNOWN))
        use_proof(start, number, sizes, input->rank);
    empty_axis = role->growing_axis >= 0 ? role->growing_axis : empty_axis;
    if (empty_axis >= 0 && sizes[empty_axis] == UNKNOWN)
        sizes[empty_axis] = 0;
    guess_batch(start, number, sizes, empty_axis >= 0);
    rt_state_value zeros = {.tensor = rt_tensor_allocate(input->dtype, input->rank, sizes)};
    memset(zeros.tensor.data, 0, rt_tensor_bytes(&zeros.tensor));
    rt_state_replace(&session->states[number], &zeros, false);
}

void session_start(dg_session *session, const dg_buffer *inputs)
{
    const dg_session_info *info = &session->info;
    start_context start = {session, .batch = info->input_count > 0 && inputs[0].rank > 0
                                                 ? inputs[0].sizes[0]
                                                 : UNKNOWN};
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
