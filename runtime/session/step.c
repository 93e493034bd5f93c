/* One step of a session: a call of its model, whose results become the state only on success. */
#include <string.h>

#include "base/cancel.h"
#include "base/error.h"
#include "runtime/destination.h"
#include "runtime/session/session.h"

/* A state that is not updated in place is double-buffered: this lends its previous buffer to the
 * call, as the output for its next value. */
static dg_buffer lend_spare(rt_state *state)
{
    rt_buffer *spare = state->spare;
    if (!spare || state->now.capacity > 0 || state->now.tensor.buffer->bytes == 0)
        return (dg_buffer){0};
    state->spare = NULL;
    return (dg_buffer){.data = spare->data, .capacity = spare->bytes, .allocation = spare};
}

/* The output named "logits", or else the first that is not a state. */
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
                         int trimmed_output)
{
    for (int i = 0; i < session->model.input_count; i++)
        session->inputs[i] = session->by_input[i]
                                 ? rt_tensor_as_contiguous_buffer(&session->by_input[i]->now.tensor)
                                 : *inputs++;
    for (int i = 0; i < session->model.output_count; i++) {
        session->outputs[i] =
            session->by_output[i] ? lend_spare(session->by_output[i]) : *outputs++;
        if (i == trimmed_output)
            session->outputs[i] = session->untrimmed;
    }
}

/* Takes the output buffers back. The call may have allocated for any of them, even if it failed. */
static void return_buffers(dg_session *session, dg_buffer *outputs, int trimmed_output)
{
    for (int i = 0; i < session->model.output_count; i++) {
        const dg_buffer *result = &session->outputs[i];
        rt_state *state = session->by_output[i];
        if (!state) {
            *(i == trimmed_output ? &session->untrimmed : outputs) = *result;
            outputs++;
        } else if (state->append) {
            rt_buffer_release(result->allocation);
        } else {
            state->next.tensor.buffer = result->allocation;
        }
    }
}

/* Completes the descriptor of the state's next value, and checks it against the current one. */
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
static bool extends_current_value(const rt_state *state, int axis)
{
    const rt_tensor *now = &state->now.tensor;
    const rt_tensor *next = &state->next.tensor;
    size_t bytes = rt_tensor_bytes(now);
    size_t rows = 1;
    for (int i = 0; i < now->rank; i++) {
        if (i == axis ? next->sizes[i] < now->sizes[i] : next->sizes[i] != now->sizes[i])
            return false;
        rows *= i < axis ? (size_t)now->sizes[i] : 1;
    }
    size_t next_bytes = rt_tensor_bytes(next);
    for (size_t row = 0; bytes > 0 && row < rows; row++)
        if (memcmp((const char *)now->data + row * (bytes / rows),
                   (const char *)next->data + row * (next_bytes / rows), bytes / rows) != 0)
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
    for (int i = 0; axis < 0 && i < state->now.tensor.rank; i++)
        if (state->next.tensor.sizes[i] > state->now.tensor.sizes[i])
            axis = i;
    role->has_changed = role->has_changed || !extends_current_value(state, axis);
    if (!role->has_changed)
        role->growing_axis = axis;
}

/* Gives the caller the output's last position. The program has computed only that one, or all if it
 * could not leave the others out. */
static void copy_last_position(const dg_session *session, int trimmed_output, dg_buffer *outputs)
{
    const dg_buffer *whole = &session->untrimmed;
    const char *name = session->model.outputs[trimmed_output]->name;
    if (whole->rank < 3)
        raise_at(name, DG_ERROR_SHAPE,
                 "the output '%s' has the sizes %s, and needs a batch, positions and values for a "
                 "last position to be taken",
                 name, rt_sizes_text(whole->sizes, whole->rank));
    rt_tensor all = rt_tensor_describe(whole->dtype, whole->rank, whole->sizes);
    all.data = whole->data;
    int axis = whole->rank - 2;
    int64_t end = all.sizes[axis];
    rt_tensor last = rt_tensor_slice(&all, axis, end > 0 ? end - 1 : 0, end);
    int output_index = 0;
    for (int i = 0; i < trimmed_output; i++)
        output_index += !session->by_output[i];
    rt_tensor to = rt_tensor_describe(whole->dtype, whole->rank, last.sizes);
    to.data = rt_destination_reserve(outputs, output_index, &to, NULL);
    rt_tensor_copy(&to, &last);
}

/* Optimum's merged decoders, which hold the first and later steps in one graph, return an empty
 * placeholder for a cross-attention cache that they were given and did not compute. */
static bool is_placeholder(const state_role *role, const rt_state *state)
{
    return role->is_cross_attention && !state->append && rt_tensor_numel(&state->next.tensor) == 0;
}

static void end_step(dg_session *session, bool failed)
{
    for (int i = 0; i < session->info.state_count; i++) {
        state_role *role = &session->roles[i];
        rt_state *state = &session->states[i];
        bool keeps_value = failed || is_placeholder(role, state);
        if (!keeps_value && role->output >= 0)
            note_change(role, state);
        role->has_changed |= !keeps_value && state->is_written;
        rt_state_end_step(state, keeps_value);
        if (failed && !session->has_stepped && !role->initial.tensor.buffer)
            rt_state_value_clear(&state->now);
    }
    session->has_stepped |= !failed;
    session->has_grown_unevenly |= !failed && session_lengths_differ(session);
}

static void step(dg_session *session, const dg_buffer *inputs, dg_buffer *outputs,
                 int trimmed_output)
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
    fill_buffers(session, inputs, outputs, trimmed_output);
    rt_session_call call = {session->info.state_count, session->states, session->by_output,
                            trimmed_output};
    dg_status status =
        session->model.call(session->model.owner, session->inputs, session->outputs, &call);
    return_buffers(session, outputs, trimmed_output);
    if (status != DG_OK)
        raise_again();
    for (int i = 0; i < session->info.state_count; i++)
        if (session->roles[i].output >= 0)
            describe_next(session, i);
    if (trimmed_output >= 0)
        copy_last_position(session, trimmed_output, outputs);
    /* The last cancellation point. After this the step is committed, so its outputs must not be
     * lost. */
    cancel_poll_now();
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
