/* A fork or an exit waits for the compiles that are under way. */
#ifndef DIMGUARD_JIT_FUNCTION_PROCESS_GATE_H
#define DIMGUARD_JIT_FUNCTION_PROCESS_GATE_H

#include "base/arena.h"

/* Until the scratch arena is cleared, a fork waits for this thread. A child could never take the
 * locks that it holds meanwhile, LLVM's and Z3's among them. */
void compiling_begin(void);

/* Raises inside a cancellation's callback that this thread's own compile is waiting for. */
void compiling_expect_uninterrupted(void);

/* As compiling_begin, and an exit waits too, which would destroy LLVM's state under the thread.
 * Whoever starts that thread expects it first, since the exit could begin before the thread does.
 */
void compiling_begin_in_background(void);
void compiling_expect_background(void);

/* Until the arena is cleared, has a forked child call `repair(subject)`, which must not raise. */
void fork_watch(arena *owner, void (*repair)(void *), void *subject);

#endif
