#include "frontend/tensor/modes.h"

#include <pthread.h>

#include "base/error.h"

typedef struct mode_frame {
    struct mode_frame *outer;
    modes state;
    arena *owner; /* Freed when the frame ends. NULL for a frame from modes_set_scoped. */
} mode_frame;

static _Thread_local mode_frame *innermost;
static pthread_key_t thread_end_key;
static pthread_once_t thread_end_key_once = PTHREAD_ONCE_INIT;

modes modes_now(void)
{
    return innermost ? innermost->state : (modes){0};
}

bool modes_grad_enabled(void)
{
    return !modes_now().no_grad && !modes_now().inference;
}

static void end_innermost(void)
{
    mode_frame *ended = innermost;
    innermost = ended->outer;
    if (ended->owner)
        arena_free(ended->owner);
}

/* Ends frames from the innermost outwards, up to and including `last`. */
static void end_through(void *last)
{
    for (bool ended = false; innermost && !ended; end_innermost())
        ended = innermost == last;
}

void modes_set_scoped(modes wanted)
{
    innermost = ARENA_COPY(scratch(), mode_frame, (&(mode_frame){innermost, wanted, NULL}), 1);
    arena_defer(scratch(), end_through, innermost);
}

static void create_thread_end_key(void)
{
    (void)pthread_key_create(&thread_end_key, end_through);
}

void modes_begin(arena *owner, modes wanted)
{
    innermost = ARENA_COPY(owner, mode_frame, (&(mode_frame){innermost, wanted, owner}), 1);
    arena_undefer(scratch(), owner);
    /* The key's value matches no frame, so its destructor ends all the frames when the thread
     * exits. */
    pthread_once(&thread_end_key_once, create_thread_end_key);
    (void)pthread_setspecific(thread_end_key, &thread_end_key);
}

void modes_end(void)
{
    if (!innermost || !innermost->owner)
        raise_error(DG_ERROR_ARGUMENT, "dg_mode_end has no mode that was begun to match");
    end_innermost();
}
