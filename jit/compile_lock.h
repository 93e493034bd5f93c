/* Who may compile, and what becomes of that across a fork. */
#ifndef DIMGUARD_JIT_COMPILE_LOCK_H
#define DIMGUARD_JIT_COMPILE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/arena.h"

/* A mutex that its holder may take again. Unlike POSIX's, the holder keeps it in a forked child. */
typedef struct compile_lock {
    pthread_mutex_t mutex;
    _Atomic(const void *) holder;
    int depth;
} compile_lock;

#define COMPILE_LOCK_INITIALIZER ((compile_lock){.mutex = PTHREAD_MUTEX_INITIALIZER})

/* Until the scratch arena is cleared, a fork waits for this thread. A child
 * could never take the locks that it holds meanwhile, LLVM's and Z3's among them. */
void compiling_begin(void);

/* The same, and an exit waits too, which would destroy LLVM's state under the thread. */
void compiling_begin_in_background(void);

/* As compiling_begin, and takes the lock for as long. */
void compile_lock_take(compile_lock *lock);

/* Until the arena is cleared, has a forked child call `repair(subject)`, which must not raise. */
void fork_watch(arena *owner, void (*repair)(void *), void *subject);

#endif
