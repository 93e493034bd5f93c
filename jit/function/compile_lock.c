#include "jit/function/compile_lock.h"

#include <time.h>

#include "base/cancel.h"
#include "base/error.h"
#include "jit/function/process_gate.h"

#define POLL_NANOSECONDS 200000

static void release(void *resource)
{
    compile_lock *lock = resource;
    if (--lock->depth > 0)
        return;
    lock->holder = NULL;
    pthread_mutex_unlock(&lock->mutex);
}

/* Locks the mutex. The wait can be cancelled, since another thread's compile may be long. */
static void lock_cancellably(pthread_mutex_t *mutex)
{
    while (cancel_is_possible()) {
        if (pthread_mutex_trylock(mutex) == 0)
            return;
        cancel_point();
        (void)nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
    pthread_mutex_lock(mutex);
}

void compile_lock_take(compile_lock *lock)
{
    static _Thread_local char identity; /* Its address identifies the thread, even after a fork. */
    compiling_begin();
    const void *self = &identity;
    if (lock->holder != self) {
        lock_cancellably(&lock->mutex);
        lock->holder = self;
    }
    lock->depth++;
    arena_defer(scratch(), release, lock);
}
