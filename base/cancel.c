#include "base/cancel.h"

#include <dimguard/cancel.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"

typedef struct watch {
    bool is_set;
    bool is_asking;
    const char *verdict; /* Why the work is to stop, or NULL. */
    double deadline;
    double next_question;
    dg_cancellation given;
} watch;

static _Thread_local watch current;

dg_status dg_set_cancellation(const dg_cancellation *cancellation)
{
    watch *own = &current;
    if (!cancellation) {
        *own = (watch){.is_asking = own->is_asking};
        return DG_OK;
    }
    CATCH(frame)
        return error_status();
    dg_cancellation given;
    options_read(&given, sizeof given, cancellation, "dg_cancellation");
    if (!(given.timeout_seconds >= 0 && given.interval_seconds >= 0))
        raise_error(DG_ERROR_ARGUMENT, "a time in dg_cancellation is negative or not a number");
    *own = (watch){true, own->is_asking, .given = given};
    if (given.timeout_seconds > 0)
        own->deadline = clock_seconds() + given.timeout_seconds;
    if (given.interval_seconds > 0)
        own->next_question = clock_coarse_seconds() + given.interval_seconds;
    return DG_OK;
}

static void ask(watch *own)
{
    if (!own->given.is_requested || own->is_asking || own->verdict)
        return;
    own->is_asking = true;
    if (own->given.is_requested(own->given.user))
        own->verdict = "the work was cancelled";
    own->is_asking = false;
    if (own->given.interval_seconds > 0)
        own->next_question = clock_coarse_seconds() + own->given.interval_seconds;
}

void cancel_ask_now(void)
{
    ask(&current);
}

bool cancel_is_due(void)
{
    watch *own = &current;
    if (!own->is_set || own->verdict)
        return own->verdict != NULL;
    double now = own->deadline > 0 || own->next_question > 0 ? clock_coarse_seconds() : 0;
    if (own->deadline > 0 && now >= own->deadline)
        own->verdict = "the deadline has passed";
    if (now >= own->next_question)
        ask(own);
    return own->verdict != NULL;
}

void cancel_point(void)
{
    if (cancel_is_due())
        raise_at(NULL, DG_ERROR_CANCELLED, "%s", current.verdict);
}

bool cancel_is_possible(void)
{
    return current.is_set;
}

bool cancel_is_asking(void)
{
    return current.is_asking;
}
