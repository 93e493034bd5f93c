#include "base/cancel.h"

#include <dimguard/cancel.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"

typedef struct cancel_state {
    bool is_set;
    bool is_in_callback;
    const char *stop_reason; /* Why the work is to stop, or NULL. */
    double deadline;         /* 0 if there is none. */
    double next_poll;
    dg_cancellation options;
} cancel_state;

static _Thread_local cancel_state current;

dg_status dg_set_cancellation(const dg_cancellation *cancellation)
{
    cancel_state *state = &current;
    if (!cancellation) {
        *state = (cancel_state){.is_in_callback = state->is_in_callback};
        return DG_OK;
    }
    CATCH(frame)
        return error_status();
    dg_cancellation options;
    options_read(&options, sizeof options, cancellation, "dg_cancellation");
    if (!(options.timeout_seconds >= 0 && options.interval_seconds >= 0))
        raise_error(DG_ERROR_ARGUMENT, "a time in dg_cancellation is negative or not a number");
    *state = (cancel_state){true, state->is_in_callback, .options = options};
    if (options.timeout_seconds > 0)
        state->deadline = clock_seconds() + options.timeout_seconds;
    if (options.interval_seconds > 0)
        state->next_poll = clock_coarse_seconds() + options.interval_seconds;
    return DG_OK;
}

static void poll_callback(cancel_state *state)
{
    if (!state->options.is_requested || state->is_in_callback || state->stop_reason)
        return;
    state->is_in_callback = true;
    if (state->options.is_requested(state->options.user))
        state->stop_reason = "the work was cancelled";
    state->is_in_callback = false;
    if (state->options.interval_seconds > 0)
        state->next_poll = clock_coarse_seconds() + state->options.interval_seconds;
}

void cancel_poll_now(void)
{
    poll_callback(&current);
}

bool cancel_is_due(void)
{
    cancel_state *state = &current;
    if (!state->is_set || state->stop_reason)
        return state->stop_reason != NULL;
    double now = state->deadline > 0 || state->next_poll > 0 ? clock_coarse_seconds() : 0;
    if (state->deadline > 0 && now >= state->deadline)
        state->stop_reason = "the deadline has passed";
    if (now >= state->next_poll)
        poll_callback(state);
    return state->stop_reason != NULL;
}

void cancel_point(void)
{
    if (cancel_is_due())
        raise_at(NULL, DG_ERROR_CANCELLED, "%s", current.stop_reason);
}

bool cancel_is_possible(void)
{
    return current.is_set;
}

bool cancel_is_in_callback(void)
{
    return current.is_in_callback;
}
