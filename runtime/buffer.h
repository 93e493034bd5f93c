/* Reference-counted memory, shared by tensors, graphs and programs. */
#ifndef DIMGUARD_RUNTIME_BUFFER_H
#define DIMGUARD_RUNTIME_BUFFER_H

#include <stdatomic.h>

#include "base/arena.h"
#include "runtime/demand.h"

typedef struct rt_buffer {
    atomic_int references;
    void *data;
    size_t bytes;
    void (*release)(void *context); /* May be NULL. */
    void *context;
    rt_demand demand; /* Tracked for a buffer that many calls reuse. */
} rt_buffer;

/* Aligned to MEMORY_ALIGNMENT, not zeroed, with one reference. */
rt_buffer *rt_buffer_new(size_t bytes);

/* As rt_buffer_new, but asks for huge pages. For memory that lives long and is read often. */
rt_buffer *rt_buffer_new_resident(size_t bytes);

/* As rt_buffer_new, for memory that may mostly stay untouched. NULL if it cannot be reserved. */
rt_buffer *rt_buffer_try_reserve(size_t bytes);

/* Wraps memory that `release(context)` frees with the last reference. If this raises, the caller
 * still owns the memory. */
rt_buffer *rt_buffer_wrap(void *data, size_t bytes, void (*release)(void *), void *context);

/* These accept NULL. */
rt_buffer *rt_buffer_retain(rt_buffer *buffer);
void rt_buffer_release(rt_buffer *buffer);

/* Hints that these bytes, which the buffer keeps alive, will not be read soon. See
 * file_page_out. */
void rt_buffer_page_out(const rt_buffer *buffer, const void *data, size_t bytes);

/* Hands one reference to the arena. Returns the buffer. */
rt_buffer *rt_buffer_defer(arena *owner, rt_buffer *buffer);

#endif
