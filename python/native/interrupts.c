/* Lets Ctrl-C stop work in the library. Python's C handler only sets a flag, and the program's
 * handler must then be run with the GIL. Polling with the GIL would slow the work, and deadlock
 * with a fork, which holds it while it waits for a compile. So once work has gone on for a while, a
 * handler is installed in front of Python's, and the GIL is taken only after that has fired. */
#include "python/native/native.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define POLL_SECONDS 0.01

static _Thread_local bool is_in_work;

/* Python's SIGINT handler, and whether it fired. Only the main thread installs `note_signal`, since
 * Python runs handlers on no other. */
static struct sigaction python_action;
static atomic_bool has_signal;

static void note_signal(int number, siginfo_t *details, void *context)
{
    if (python_action.sa_flags & SA_SIGINFO)
        python_action.sa_sigaction(number, details, context);
    else
        python_action.sa_handler(number);
    has_signal = true;
}

static bool is_ours(const struct sigaction *action)
{
    return (action->sa_flags & SA_SIGINFO) && action->sa_sigaction == note_signal;
}

static void start_listening(void)
{
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) != 0 || is_ours(&action) || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN)
        return;
    python_action = action;
    action.sa_sigaction = note_signal;
    action.sa_flags |= SA_SIGINFO;
    (void)sigaction(SIGINT, &action, NULL);
}

static void stop_listening(void)
{
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && is_ours(&action))
        (void)sigaction(SIGINT, &python_action, NULL);
}

/* Runs Python's signal handlers, and returns whether one raised. One that does not lets the work
 * continue, and may have installed another handler. */
static bool handler_raises(interruptible *work)
{
    IN_PYTHON;
    if (PyErr_CheckSignals() != 0)
        work->raised = take_exception();
    start_listening();
    return work->raised.type != NULL;
}

static bool is_interrupted(void *user)
{
    interruptible *work = user;
    if (work->has_been_polled)
        return work->is_listening && atomic_exchange(&has_signal, false) && handler_raises(work);
    work->has_been_polled = true;
    work->is_listening = syscall(SYS_gettid) == getpid();
    if (!work->is_listening)
        return false;
    start_listening();
    /* Handles a signal that arrived before the handler was installed. */
    return handler_raises(work);
}

void interruptible_begin(interruptible *work)
{
    *work = (interruptible){.is_outermost = !is_in_work};
    if (!work->is_outermost)
        return;
    is_in_work = true;
    dg_show_progress(true);
    (void)dg_set_cancellation(&(dg_cancellation){sizeof(dg_cancellation),
                                                 .is_requested = is_interrupted, .user = work,
                                                 .interval_seconds = POLL_SECONDS});
}

void interruptible_end(interruptible *work)
{
    if (!work->is_outermost)
        return;
    is_in_work = false;
    (void)dg_set_cancellation(NULL);
    if (work->is_listening)
        stop_listening();
    restore_exception(&work->raised);
}
