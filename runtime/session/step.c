/* One step of a session: a call of its model, whose results become the state only on success. */
#include <string.h>

#include "base/cancel.h"
#include "base/error.h"
#include "runtime/destination.h"
#include "runtime/session/session.h"

/* A state that is not updated in place is double-buffered. */
static dg_buffer lend_spare(rt_state *state)
{
    rt_buffer *spare = state->spare;
    if (!spare || state->now.capacity > 0 || state->now.tensor.buffer->bytes == 0)
        return (dg_buffer){0};
    state->spare = NULL;
    return (dg_buffer){.data = spare->data, .capacity = spare->bytes, .allocation = spare};
}

static int find_logits(const dg_session *session)
{
    int first = -1;
    for (int i = session->model.output_count - 1; i >= 0; i--) {
        if (!session->by_output[i] && strcmp(session->model.outputs[i]->name, "logits") == 0)
            return i;
        first = session->by_output[i] ? first : i;
    }
    if (first < 0)
        raise_error(DG_ERROR_ARGUMENT,
                    "the model has no output but its state, so none has a last position");
    return first;
}

/* The states' buffers carry no strides. The call finds the real ones in rt_state. */
static void fill_buffers(dg_session *session, const dg_buffer *inputs, const dg_buffer *outputs,
                         int trimmed)
{
    for (int i = 0; i < session->model.input_count; i++)
        session->inputs[i] = session->by_input[i]
                                 ? rt_tensor_as_contiguous_buffer(&session->by_input[i]->now.tensor)
                                 : *inputs++;
    for (int i = 0; i < session->model.output_count; i++) {
        session->outputs[i] =
            session->by_output[i] ? lend_spare(session->by_output[i]) : *outputs++;
        if (i == trimmed)
            session->outputs[i] = session->untrimmed;
    }
}

/* Takes the output buffers back. The call may have allocated for any of them, even if it failed. */
static void return_buffers(dg_session *session, dg_buffer *outputs, int trimmed)
{
    for (int i = 0; i < session->model.output_count; i++) {
        const dg_buffer *result = &session->outputs[i];
        rt_state *state = session->by_output[i];
        if (!state) {
            *(i == trimmed ? &session->untrimmed : outputs) = *result;
            outputs++;
        } else if (state->append) {
            rt_buffer_release(result->allocation);
        } else {
            state->next.tensor.buffer = result->allocation;
        }
    }
}

static void describe_next(const dg_session *session, int number)
{
    const state_role *role = &session->roles[number];
    rt_state *state = &session->states[number];
    const rt_tensor *now = &state->now.tensor;
    rt_tensor *next = &state->next.tensor;
    const char *name = session_state_name(session, number);
    if (!state->append) {
        const dg_buffer *result = &session->outputs[role->output];
        rt_tensor created = rt_tensor_describe(result->dtype, result->rank, result->sizes);
        created.buffer = next->buffer;
        created.data = result->data;
        *next = created;
    }
    if (next->dtype != now->dtype || next->rank != now->rank)
        raise_at(name, next->rank == now->rank ? DG_ERROR_DTYPE : DG_ERROR_SHAPE,
                 "the state '%s' is %s%s, and cannot take its next value from '%s', which is %s%s",
                 name, dg_dtype_name((dg_dtype)now->dtype),
                 rt_sizes_text(now->sizes, (int)now->rank),
                 session->model.outputs[role->output]->name, dg_dtype_name((dg_dtype)next->dtype),
                 rt_sizes_text(next->sizes, (int)next->rank));
    if (!session->has_stepped && role->guesses_batch &&
        next->sizes[role->batch_axis] != now->sizes[role->batch_axis])
        raise_at(name, DG_ERROR_ARGUMENT,
                 "nothing says what size axis %d of the state '%s' starts with, so give its "
                 "initial value",
                 role->batch_axis, name);
}

/* Whether the next value is the current one, extended along the axis. */
static bool starts_with_now(const rt_state *state, int axis)
{
    const rt_tensor *now = &state->now.tensor;
    const rt_tensor *next = &state->next.tensor;
    size_t bytes = rt_tensor_bytes(now);
    size_t rows = 1;
    for (int own = 0; own < now->rank; own++) {
        if (own == axis ? next->sizes[own] < now->sizes[own] : next->sizes[own] != now->sizes[own])
            return false;
        rows *= own < axis ? (size_t)now->sizes[own] : 1;
    }
    size_t longer = rt_tensor_bytes(next);
    for (size_t row = 0; bytes > 0 && row < rows; row++)
        if (memcmp((const char *)now->data + row * (bytes / rows),
                   (const char *)next->data + row * (longer / rows), bytes / rows) != 0)
            return false;
    return true;
}

/* Notes whether the state changed other than by growing, which rules out truncating it. Without a
 * proof, compares the elements. */
static void note_change(state_role *role, const rt_state *state)
{
    if (state->append) {
        role->has_changed |= state->append->kind == RT_OVERWRITES;
        if (state->append->kind == RT_GROWS)
            role->growing_axis = state->append->axis;
        return;
    }
    if (role->is_cross_attention) { /* Assume it constant, unless its size changes. */
        int64_t before = rt_tensor_numel(&state->now.tensor);
        role->has_changed |= before > 0 && before != rt_tensor_numel(&state->next.tensor);
        return;
    }
    int axis = role->growing_axis;
    for (int own = 0; axis < 0 && own < state->now.tensor.rank; own++)
        if (state->next.tensor.sizes[own] > state->now.tensor.sizes[own])
            axis = own;
    role->has_changed = role->has_changed || !starts_with_now(state, axis);
    if (!role->has_changed)
        role->growing_axis = axis;
}

/* The program has computed one position, or all if it could not leave the others out. */
static void give_last_position(const dg_session *session, int trimmed, dg_buffer *outputs)
{
    const dg_buffer *whole = &session->untrimmed;
    const char *name = session->model.outputs[trimmed]->name;
    if (whole->rank < 3)
        raise_at(name, DG_ERROR_SHAPE,
                 "the output '%s' has the sizes %s, and needs a batch, positions and values for a "
                 "last position to be taken",
                 name, rt_sizes_text(whole->sizes, whole->rank));
    rt_tensor all = rt_tensor_describe(whole->dtype, whole->rank, whole->sizes);
    all.data = whole->data;
    int axis = whole->rank - 2;
    int64_t end = all.sizes[axis];
    rt_tensor last = rt_tensor_part(&all, axis, end > 0 ? end - 1 : 0, end);
    int own = 0;
    for (int i = 0; i < trimmed; i++)
        own += !session->by_output[i];
    rt_tensor to = rt_tensor_describe(whole->dtype, whole->rank, last.sizes);
    to.data = rt_destination_claim(outputs, own, &to, NULL);
    rt_tensor_copy(&to, &last);
}

/* A merged decoder gives an empty placeholder for a cache that it was given and did not compute. */
static bool is_placeholder(const state_role *role, const rt_state *state)
{
    return role->is_cross_attention && !state->append && rt_tensor_numel(&state->next.tensor) == 0;
}

static void end_step(dg_session *session, bool failed)
{
    for (int i = 0; i < session->info.state_count; i++) {
        state_role *role = &session->roles[i];
        rt_state *state = &session->states[i];
        bool stays = failed || is_placeholder(role, state);
        if (!stays && role->output >= 0)
            note_change(role, state);
        role->has_changed |= !stays && state->is_written;
        rt_state_end_step(state, stays);
        if (failed && !session->has_stepped && !role->initial.tensor.buffer)
            rt_stored_clear(&state->now);
    }
    session->has_stepped |= !failed;
    session->has_grown_unevenly |= !failed && session_lengths_differ(session);
}

static void step(dg_session *session, const dg_buffer *inputs, dg_buffer *outputs, int trimmed)
{
    CATCH(frame) {
        end_step(session, true);
        raise_again();
    }
    if (session->info.input_count > 0)
        EXPECT_NOT_NULL(inputs);
    if (session->info.output_count > 0)
        EXPECT_NOT_NULL(outputs);
    if (!session->has_stepped)
        session_start(session, inputs);
    fill_buffers(session, inputs, outputs, trimmed);
    rt_session_call call = {session->info.state_count, session->states, session->by_output,
                            trimmed};
    dg_status status =
        session->model.call(session->model.owner, session->inputs, session->outputs, &call);
    return_buffers(session, outputs, trimmed);
    if (status != DG_OK)
        raise_again();
    for (int i = 0; i < session->info.state_count; i++)
        if (session->roles[i].output >= 0)
            describe_next(session, i);
    if (trimmed >= 0)
        give_last_position(session, trimmed, outputs);
    /* The last cancellation point. After this the step is committed, so its outputs must not be
     * lost. */
    cancel_ask_now();
    cancel_point();
    session->batch = session->info.input_count > 0 && inputs[0].rank > 0 ? inputs[0].sizes[0] : -1;
    end_step(session, false);
}

dg_status dg_session_run(dg_session *session, const dg_buffer *inputs, dg_buffer *outputs)
{
    CATCH(frame)
        return error_status();
    step(session_acquire(session), inputs, outputs, -1);
    return DG_OK;
}

dg_status dg_session_run_last(dg_session *session, const dg_buffer *inputs, dg_buffer *outputs)
{
    CATCH(frame)
        return error_status();
    step(session, inputs, outputs, find_logits(session_acquire(session)));
    return DG_OK;
}
