/* Makes fork and exit wait for the compiles that are under way. */
#ifndef DIMGUARD_JIT_FUNCTION_PROCESS_GATE_H
#define DIMGUARD_JIT_FUNCTION_PROCESS_GATE_H

#include "base/arena.h"

/* Until the scratch arena is cleared, a fork waits for this thread. Otherwise the child could never
 * take the locks that the thread holds, including LLVM's and Z3's. */
void compiling_begin(void);

/* Raises if called from a cancellation callback that has interrupted this thread's own compile. */
void compiling_expect_uninterrupted(void);

/* As compiling_begin, and exit waits too, since it would destroy LLVM's state under the thread. The
 * thread's creator calls compiling_prepare_background first, since exit could begin before the
 * thread starts. */
void compiling_begin_in_background(void);
void compiling_prepare_background(void);

/* Until the arena is cleared, each forked child calls `repair(context)`, which must not raise. */
void fork_watch(arena *owner, void (*repair)(void *), void *context);

#endif
