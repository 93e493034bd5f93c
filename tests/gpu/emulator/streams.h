/* Work that has been queued. It runs as late as CUDA allows: when a wait needs it, or needs later
 * work that CUDA orders after it. So a missing wait gives stale values. */
#ifndef DIMGUARD_TESTS_GPU_EMULATOR_STREAMS_H
#define DIMGUARD_TESTS_GPU_EMULATOR_STREAMS_H

#include "tests/gpu/emulator/ptx.h"

/* The streams are the legacy default stream and each thread's own. */
void stream_launch(uintptr_t stream, const ptx_launch *launch);

/* Between places in the host's memory. If it `is_staged`, the source is read at once. */
void stream_copy(uintptr_t stream, void *to, const void *from, size_t bytes, bool is_staged);

/* Returns what went wrong in a kernel since the last wait, or NULL. */
const char *stream_wait(uintptr_t stream);

void stream_finish_all(void);

#endif
