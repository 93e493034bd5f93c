#include "jit/function/process_gate.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include <dimguard/function.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/progress.h"

/* The wait is bounded, since a model's body could be waiting for a lock that the forking thread
 * holds. */
#define WAIT_LIMIT_SECONDS 30

typedef struct watcher {
    struct watcher *next;
    struct watcher **link; /* The pointer to this entry, for unlinking. */
    void (*repair)(void *);
    void *context;
} watcher;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int compilers;           /* Threads between compiling_begin and its end. */
    int in_background;       /* Those of them that exit must wait for. */
    int forking;             /* Threads that are about to fork, which block new compiles. */
    bool forked_mid_compile; /* This process was forked in the middle of a compile. */
    bool is_exiting;         /* The process has begun to exit. */
    watcher *watchers;
} gate = {PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static _Thread_local int depth; /* Of nested compiling_begin calls. */
static _Thread_local bool is_background;
static _Thread_local bool began_in_callback; /* The compile began inside a cancellation callback. */

/* Waits until no other thread is counted, or the time limit passes. The caller holds the mutex. */
static void await_none(const int *count, bool counts_self)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += WAIT_LIMIT_SECONDS;
    for (int timed_out = 0; !timed_out && *count > counts_self;)
        timed_out = pthread_cond_timedwait(&gate.changed, &gate.mutex, &deadline);
}

static void count_down(int *count)
{
    pthread_mutex_lock(&gate.mutex);
    --*count;
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&gate.mutex);
}

static void before_fork(void)
{
    pthread_mutex_lock(&gate.mutex);
    gate.forking++;
    await_none(&gate.compilers, depth > 0);
}

static void after_fork_in_parent(void)
{
    gate.forking--;
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&gate.mutex);
}

static void after_fork_in_child(void)
{
    gate.forked_mid_compile = gate.forked_mid_compile || gate.compilers > (depth > 0);
    gate.compilers = depth > 0;
    gate.in_background = is_background;
    gate.forking = 0;
    gate.changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (const watcher *each = gate.watchers; each; each = each->next)
        each->repair(each->context);
    pthread_mutex_unlock(&gate.mutex);
}

static void watch_forks(void)
{
    (void)pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void lock_gate(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&gate.mutex);
}

static void compiling_end(void *unused)
{
    (void)unused;
    if (--depth > 0)
        return;
    progress_end();
    count_down(&gate.compilers);
}

void dg_show_progress(bool shows)
{
    progress_enable(shows);
}

void compiling_expect_uninterrupted(void)
{
    if (depth > 0 && cancel_is_in_callback() && !began_in_callback)
        raise_error(DG_ERROR_ARGUMENT, "a signal handler or a cancellation's callback that "
                                       "interrupts a compile cannot use a compiled function");
}

void compiling_begin(void)
{
    compiling_expect_uninterrupted();
    /* Poll for cancellation before entering the gate, since the callback may need a lock that a
     * forking thread holds. */
    if (depth == 0)
        cancel_poll_now();
    if (depth++ == 0) {
        began_in_callback = cancel_is_in_callback();
        lock_gate();
        while (gate.forking > 0)
            pthread_cond_wait(&gate.changed, &gate.mutex);
        gate.compilers++;
        pthread_mutex_unlock(&gate.mutex);
        progress_begin();
    }
    arena_defer(scratch(), compiling_end, NULL);
    if (gate.forked_mid_compile)
        raise_error(DG_ERROR_LIMIT,
                    "this process was forked during a compile that took more than %d s longer, so "
                    "it can only run the variants that there were",
                    WAIT_LIMIT_SECONDS);
}

static void unwatch(void *resource)
{
    watcher *removed = resource;
    pthread_mutex_lock(&gate.mutex);
    *removed->link = removed->next;
    if (removed->next)
        removed->next->link = removed->link;
    pthread_mutex_unlock(&gate.mutex);
}

void fork_watch(arena *owner, void (*repair)(void *), void *context)
{
    watcher *added = ARENA_NEW(owner, watcher);
    lock_gate();
    *added = (watcher){gate.watchers, &gate.watchers, repair, context};
    if (added->next)
        added->next->link = &added->next;
    gate.watchers = added;
    pthread_mutex_unlock(&gate.mutex);
    arena_defer(owner, unwatch, added);
}

static void await_background(void)
{
    pthread_mutex_lock(&gate.mutex);
    gate.is_exiting = true;
    await_none(&gate.in_background, is_background);
    pthread_mutex_unlock(&gate.mutex);
}

static void watch_exit(void)
{
    (void)atexit(await_background);
}

static void background_end(void *unused)
{
    (void)unused;
    count_down(&gate.in_background);
}

void compiling_prepare_background(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
}

void compiling_begin_in_background(void)
{
    compiling_begin();
    is_background = true;
    pthread_mutex_lock(&gate.mutex);
    gate.in_background++;
    bool is_exiting = gate.is_exiting;
    pthread_mutex_unlock(&gate.mutex);
    arena_defer(scratch(), background_end, NULL);
    if (is_exiting)
        raise_error(DG_ERROR_LIMIT, "the process is ending");
}
