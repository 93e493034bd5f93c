#include "base/thread.h"

#include <signal.h>

bool thread_start_on(const cpu_set_t *cores, pthread_t *thread, void *(*run)(void *),
                     void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    if (cores)
        (void)pthread_attr_setaffinity_np(&attributes, sizeof *cores, cores);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started =
        pthread_create(thread, &attributes, run, argument) == 0 ||
        (cores && pthread_create(thread, NULL, run, argument) == 0); /* Affinity may be denied. */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)pthread_attr_destroy(&attributes);
    return has_started;
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    return thread_start_on(NULL, thread, run, argument);
}

static void unlock(void *mutex)
{
    pthread_mutex_unlock(mutex);
}

void mutex_hold(arena *until, pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    arena_defer(until, unlock, mutex);
}
