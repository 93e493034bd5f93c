#include "jit/compile_lock.h"

#include "base/error.h"
#include "jit/process_gate.h"

static void release(void *resource)
{
    compile_lock *lock = resource;
    if (--lock->depth > 0)
        return;
    lock->holder = NULL;
    pthread_mutex_unlock(&lock->mutex);
}

void compile_lock_take(compile_lock *lock)
{
    static _Thread_local char identity;
    compiling_begin();
    const void *self = &identity;
    if (lock->holder != self) {
        pthread_mutex_lock(&lock->mutex);
        lock->holder = self;
    }
    lock->depth++;
    arena_defer(scratch(), release, lock);
}
