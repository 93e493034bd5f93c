/* Reading and changing a session's state between steps. */
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "runtime/destination.h"
#include "runtime/device.h"
#include "runtime/session/session.h"

/* NULL if the state has no value yet. */
static const rt_tensor *value_of(const dg_session *session, int state)
{
    const rt_tensor *now = &session->states[state].now.tensor;
    return now->buffer ? now : NULL;
}

/* A step reveals which axes grow. Before the first step, takes them from the compiler's proof, but
 * only if some state has a value. */
static void resolve_growing_axes(dg_session *session)
{
    bool needs_them = false;
    for (int i = 0; !session->has_stepped && i < session->info.state_count; i++)
        needs_them |= value_of(session, i) && session->roles[i].output >= 0;
    if (!needs_them)
        return;
    rt_append_vec appends = session->model.appends(session->model.owner);
    for (int i = 0; i < session->info.state_count; i++)
        session_apply_proof(session, i, appends);
}

static int64_t length_of(const dg_session *session)
{
    for (int i = 0; i < session->info.state_count; i++)
        if (value_of(session, i) && session->roles[i].growing_axis >= 0)
            return value_of(session, i)->sizes[session->roles[i].growing_axis];
    return 0;
}

dg_status dg_session_length(dg_session *session, int64_t *out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    resolve_growing_axes(session_acquire(session));
    *out = length_of(session);
    return DG_OK;
}

dg_status dg_session_read_state(dg_session *session, const char *name, dg_buffer *out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(name);
    EXPECT_NOT_NULL(out);
    int state = session_acquire(session)->info.state_count - 1;
    while (state >= 0 && strcmp(session_state_name(session, state), name) != 0)
        state--;
    if (state < 0)
        raise_at(name, DG_ERROR_ARGUMENT, "the session has no state '%s'", name);
    const rt_tensor *value = value_of(session, state);
    if (!value)
        raise_at(name, DG_ERROR_ARGUMENT, "the state '%s' has no sizes until the first step", name);
    rt_tensor copy = rt_tensor_describe((dg_dtype)value->dtype, (int)value->rank, value->sizes);
    copy.data = rt_destination_reserve(out, 0, &copy, NULL);
    rt_device_copy(&copy, value);
    return DG_OK;
}

dg_status dg_session_reset(dg_session *session)
{
    CATCH(frame)
        return error_status();
    session_restart(session_acquire(session));
    return DG_OK;
}

static void expect_truncatable(const dg_session *session, int state, int64_t length)
{
    const state_role *role = &session->roles[state];
    const char *name = session_state_name(session, state);
    if (role->has_changed)
        raise_at(name, DG_ERROR_UNSUPPORTED,
                 "the state '%s' has changed other than by growing, so truncating cannot undo its "
                 "steps; go back to a fork instead",
                 name);
    const rt_tensor *value = value_of(session, state);
    if (!session->has_stepped && value && role->output >= 0 && role->growing_axis < 0 &&
        !role->is_cross_attention)
        raise_at(name, DG_ERROR_UNSUPPORTED,
                 "until a step, nothing says whether the state '%s' grows", name);
    int64_t state_length =
        value && role->growing_axis >= 0 ? value->sizes[role->growing_axis] : length_of(session);
    if (length < 0 || length > state_length)
        raise_error(DG_ERROR_ARGUMENT,
                    "the state has the length %" PRId64 ", and cannot be truncated to %" PRId64,
                    state_length, length);
}

dg_status dg_session_truncate(dg_session *session, int64_t length)
{
    CATCH(frame)
        return error_status();
    resolve_growing_axes(session_acquire(session));
    for (int i = 0; i < session->info.state_count; i++)
        expect_truncatable(session, i, length);
    if (session->has_grown_unevenly || session_lengths_differ(session))
        raise_error(DG_ERROR_UNSUPPORTED, "the states have grown to different lengths, so no one "
                                          "length undoes their steps; go back to a fork instead");
    for (int i = 0; i < session->info.state_count; i++) {
        rt_state_value *now = &session->states[i].now;
        int axis = session->roles[i].growing_axis;
        if (axis < 0 || !value_of(session, i) || now->tensor.sizes[axis] == length)
            continue;
        if (now->capacity == 0 || now->axis != axis)
            now->capacity = now->tensor.sizes[axis];
        now->axis = axis;
        now->tensor.sizes[axis] = length;
    }
    return DG_OK;
}

/* Fills in the state's `next`, or returns false if it has no batch axis. */
static bool reorder_state(dg_session *session, int number, const int64_t *rows, int64_t count)
{
    rt_state *state = &session->states[number];
    const rt_tensor *now = &state->now.tensor;
    int axis = session_batch_axis(session, number);
    if (axis < 0)
        return false;
    const dg_tensor_info *input = session->info.states[number];
    if (axis < input->rank && input->sizes[axis] >= 0 && input->sizes[axis] != count)
        raise_at(input->name, DG_ERROR_SHAPE,
                 "the state '%s' must have %" PRId64 " rows, but %" PRId64 " were asked for",
                 input->name, input->sizes[axis], count);
    for (int64_t i = 0; i < count; i++)
        if (rows[i] < 0 || rows[i] >= now->sizes[axis])
            raise_error(DG_ERROR_INDEX,
                        "the row %" PRId64 " is out of range for a batch of %" PRId64, rows[i],
                        now->sizes[axis]);
    rt_tensor described = *now;
    described.sizes[axis] = count;
    state->next = rt_state_allocate(state, &described,
                                    state->now.axis == axis ? &(rt_state_value){0} : &state->now);
    for (int64_t i = 0; i < count && rt_tensor_numel(now) > 0; i++) {
        rt_tensor to = rt_tensor_slice(&state->next.tensor, axis, i, i + 1);
        rt_tensor from = rt_tensor_slice(now, axis, rows[i], rows[i] + 1);
        rt_device_copy(&to, &from);
    }
    return true;
}

static void reorder(dg_session *session, const int64_t *rows, int64_t count)
{
    CATCH(frame) {
        for (int i = 0; i < session->info.state_count; i++)
            rt_state_end_step(&session->states[i], true);
        raise_again();
    }
    bool has_values = false;
    bool has_rows = false;
    for (int i = 0; i < session->info.state_count; i++) {
        has_values |= value_of(session, i) && session->roles[i].output >= 0;
        has_rows |= value_of(session, i) && reorder_state(session, i, rows, count);
    }
    if (has_values && !has_rows)
        raise_error(DG_ERROR_UNSUPPORTED, "no state has an axis that could be the batch");
    for (int i = 0; i < session->info.state_count; i++)
        rt_state_end_step(&session->states[i], false);
    session->batch = count;
}

dg_status dg_session_reorder(dg_session *session, const int64_t *rows, int64_t count)
{
    CATCH(frame)
        return error_status();
    if (count < 0)
        raise_error(DG_ERROR_ARGUMENT, "the count of rows is negative");
    if (count > 0)
        EXPECT_NOT_NULL(rows);
    reorder(session_acquire(session), rows, count);
    return DG_OK;
}
