/* The lock of a compiled function. */
#ifndef DIMGUARD_JIT_FUNCTION_COMPILE_LOCK_H
#define DIMGUARD_JIT_FUNCTION_COMPILE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>

/* A recursive mutex. Unlike a recursive POSIX mutex, its holder still owns it in a forked child. */
typedef struct compile_lock {
    pthread_mutex_t mutex;
    _Atomic(const void *) holder;
    int depth;
} compile_lock;

#define COMPILE_LOCK_INITIALIZER ((compile_lock){.mutex = PTHREAD_MUTEX_INITIALIZER})

/* Holds the lock until the scratch arena is cleared. A fork waits until then too; see
 * jit/function/process_gate.h. */
void compile_lock_take(compile_lock *lock);

#endif
