#include "tests/gpu/emulator/streams.h"

#include <stdlib.h>

#include "runtime/cuda/driver.h"

typedef struct work {
    struct work *earlier;
    const void *stream; /* NULL for the legacy default stream. */
    void *to;           /* NULL for a launch. */
    const void *from;
    size_t bytes;
    _Alignas(16) char held[]; /* The launch, or what was staged. */
} work;

static work *latest;
static const char *fault;
static char side;

static const void *identity_of(uintptr_t stream)
{
    static _Thread_local char own;
    if (stream == MOCK_SIDE_STREAM)
        return &side;
    return stream == CUDA_THREAD_STREAM ? &own : NULL;
}

void stream_copy(uintptr_t stream, void *to, const void *from, size_t bytes, bool is_staged)
{
    work *added = ptx_allocate(sizeof *added + (is_staged ? bytes : 0), 1);
    *added = (work){latest, identity_of(stream), to, from, bytes};
    if (is_staged)
        added->from = memcpy(added->held, from, bytes);
    latest = added;
}

void stream_launch(uintptr_t stream, const ptx_launch *launch)
{
    stream_copy(stream, NULL, launch, sizeof *launch, true);
}

/* Work on a thread's stream follows earlier work on the legacy stream, which follows all
 * but the side stream. */
static void finish(const void *stream, bool needs_all)
{
    work *needed = NULL; /* Linked the other way round, the earliest first. */
    for (work **link = &latest; *link;) {
        work *each = *link;
        bool are_ordered = stream != &side && each->stream != &side;
        if (each->stream == stream || (are_ordered && (needs_all || (needed && !each->stream)))) {
            needs_all |= !each->stream;
            *link = each->earlier;
            each->earlier = needed;
            needed = each;
        } else {
            link = &each->earlier;
        }
    }
    while (needed) {
        work *next = needed->earlier;
        if (needed->to)
            memmove(needed->to, needed->from, needed->bytes);
        else if (!fault)
            fault = ptx_run(needed->from);
        free(needed);
        needed = next;
    }
}

const char *stream_wait(uintptr_t stream)
{
    finish(identity_of(stream), false);
    const char *found = fault;
    fault = NULL;
    return found;
}

void stream_finish_all(void)
{
    finish(NULL, true);
    finish(&side, false);
}
