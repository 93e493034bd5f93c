#include "base/thread.h"

#include <signal.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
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
