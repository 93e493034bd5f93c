#include "base/progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

#define QUIET_SECONDS 2 /* The line appears only after this long. */
#define REDRAW_NANOSECONDS 250000000
#define ERASE_LINE "\r\033[K"

static const char *const phase_names[] = {
    [PROGRESS_TRACING] = "tracing",
    [PROGRESS_PROVING] = "proving",
    [PROGRESS_GENERATING] = "generating code",
    [PROGRESS_PACKING] = "packing weights",
};

/* There is one terminal, so the first task owns the line until it ends. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    /* The owning process, or 0. A forked child sees its parent's id here. */
    _Atomic pid_t owner_pid;
    pthread_t draw_thread;
    bool has_ended;
    double start;
    progress_phase phase;
    int traces;
} line = {PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};

static _Thread_local bool thread_is_enabled;
/* This thread's task. Its first progress_note turns BEGUN into SHOWN, or into HIDDEN if it cannot
 * get the line. */
static _Thread_local enum {
    IDLE,
    BEGUN,
    SHOWN,
    HIDDEN
} state;

static void *draw(void *unused)
{
    bool is_visible = false;
    pthread_mutex_lock(&line.mutex);
    while (!line.has_ended) {
        double seconds = clock_seconds() - line.start;
        if (seconds >= QUIET_SECONDS) {
            (void)dprintf(STDERR_FILENO, ERASE_LINE "dimguard: %s, %d trace%s so far, %.0f s",
                          phase_names[line.phase], line.traces, line.traces == 1 ? "" : "s",
                          seconds);
            is_visible = true;
        }
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_nsec += REDRAW_NANOSECONDS;
        next.tv_sec += next.tv_nsec / 1000000000;
        next.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&line.ended, &line.mutex, &next);
    }
    pthread_mutex_unlock(&line.mutex);
    if (is_visible)
        (void)dprintf(STDERR_FILENO, ERASE_LINE);
    return unused;
}

static bool start_drawing(progress_phase phase)
{
    const char *terminal = getenv("TERM");
    pid_t none = 0;
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0) ||
        !atomic_compare_exchange_strong(&line.owner_pid, &none, getpid()))
        return false;
    line.has_ended = false;
    line.start = clock_seconds();
    line.phase = phase;
    line.traces = 0;
    /* Block all signals in the new thread, so that they go to the program's own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&line.draw_thread, NULL, draw, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!has_started)
        line.owner_pid = 0;
    return has_started;
}

static bool owns_line(void)
{
    return state == SHOWN && line.owner_pid == getpid();
}

void progress_enable(bool is_enabled)
{
    thread_is_enabled = is_enabled;
}

void progress_begin(void)
{
    state = thread_is_enabled ? BEGUN : IDLE;
}

void progress_note(progress_phase phase)
{
    if (state == BEGUN)
        state = start_drawing(phase) ? SHOWN : HIDDEN;
    if (!owns_line())
        return;
    pthread_mutex_lock(&line.mutex);
    line.phase = phase;
    line.traces += phase == PROGRESS_TRACING;
    pthread_mutex_unlock(&line.mutex);
}

void progress_end(void)
{
    if (owns_line()) {
        pthread_mutex_lock(&line.mutex);
        line.has_ended = true;
        pthread_cond_signal(&line.ended);
        pthread_mutex_unlock(&line.mutex);
        pthread_join(line.draw_thread, NULL);
        line.owner_pid = 0;
    }
    state = IDLE;
}
