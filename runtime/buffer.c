#include "runtime/buffer.h"

#include <stdint.h>

#include "base/file.h"
#include "base/memory.h"

_Static_assert(sizeof(rt_buffer) <= MEMORY_ALIGNMENT, "the header shares a block with the data");

rt_buffer *rt_buffer_new(size_t bytes)
{
    size_t total = bytes > PTRDIFF_MAX ? bytes : MEMORY_ALIGNMENT + bytes;
    rt_buffer *buffer = memory_alloc_aligned(total);
    *buffer = (rt_buffer){1, (char *)buffer + MEMORY_ALIGNMENT, .bytes = bytes};
    return buffer;
}

rt_buffer *rt_buffer_new_resident(size_t bytes)
{
    rt_buffer *buffer = rt_buffer_new(bytes);
    memory_prefer_huge_pages(buffer->data, bytes);
    return buffer;
}

rt_buffer *rt_buffer_wrap(void *data, size_t bytes, void (*release)(void *), void *context)
{
    rt_buffer *buffer = memory_alloc(sizeof *buffer);
    *buffer = (rt_buffer){1, data, bytes, release, .context = context};
    return buffer;
}

static void unreserve(void *context)
{
    const rt_buffer *buffer = context;
    if (buffer->data)
        memory_unreserve(buffer->data, buffer->bytes);
}

rt_buffer *rt_buffer_try_reserve(size_t bytes)
{
    rt_buffer *buffer = rt_buffer_wrap(NULL, bytes, unreserve, NULL);
    buffer->context = buffer;
    buffer->data = memory_try_reserve(bytes);
    if (buffer->data)
        return buffer;
    rt_buffer_release(buffer);
    return NULL;
}

rt_buffer *rt_buffer_retain(rt_buffer *buffer)
{
    if (buffer)
        atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
    return buffer;
}

void rt_buffer_release(rt_buffer *buffer)
{
    if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) != 1)
        return;
    if (buffer->release)
        buffer->release(buffer->context);
    memory_free(buffer);
}

void rt_buffer_page_out(const rt_buffer *buffer, const void *data, size_t bytes)
{
    /* Only a buffer that wraps an arena can hold a mapped file. */
    if (buffer && buffer->release == arena_free)
        file_page_out(buffer->context, (file_bytes){data, bytes});
}

static void release_deferred(void *buffer)
{
    rt_buffer_release(buffer);
}

rt_buffer *rt_buffer_defer(arena *owner, rt_buffer *buffer)
{
    arena_defer(owner, release_deferred, buffer);
    return buffer;
}
