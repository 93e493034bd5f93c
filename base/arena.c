#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

#if defined(__SANITIZE_ADDRESS__)
/* One block for each allocation lets AddressSanitizer see overruns. */
#define FIRST_BLOCK_BYTES 0
#define LARGEST_BLOCK_BYTES 0
#else
#define FIRST_BLOCK_BYTES 960
#define LARGEST_BLOCK_BYTES (64 * 1024)
#endif

typedef struct arena_block {
    struct arena_block *older;
    /* The regular block size, which doubles. An oversized block ignores it. */
    size_t planned_bytes;
    alignas(max_align_t) char data[];
} arena_block;

typedef struct arena_cleanup {
    struct arena_cleanup *older;
    void (*release)(void *);
    void *resource;
} arena_cleanup;

static void *try_alloc(arena *owner, size_t bytes)
{
    size_t rounded = (bytes + alignof(max_align_t)) & ~(alignof(max_align_t) - 1);
    if (rounded <= owner->bytes_left) {
        void *memory = owner->next;
        owner->next += rounded;
        owner->bytes_left -= rounded;
        return memory;
    }
    size_t planned = owner->blocks ? 2 * owner->blocks->planned_bytes : FIRST_BLOCK_BYTES;
    if (planned > LARGEST_BLOCK_BYTES)
        planned = LARGEST_BLOCK_BYTES;
    arena_block *block = memory_try_alloc(sizeof *block + (rounded > planned ? bytes : planned));
    if (!block)
        return NULL;
    block->older = owner->blocks;
    block->planned_bytes = planned;
    owner->blocks = block;
    if (rounded <= planned) {
        owner->next = block->data + rounded;
        owner->bytes_left = planned - rounded;
    }
    return block->data;
}

void *arena_alloc(arena *owner, size_t count, size_t size)
{
    size_t bytes = 0;
    bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes <= PTRDIFF_MAX;
    void *memory = fits ? try_alloc(owner, bytes) : NULL;
    if (!memory)
        raise_error(DG_ERROR_MEMORY, "out of memory: %zu items of %zu bytes could not be allocated",
                    count, size);
    return memory;
}

void *arena_copy(arena *owner, const void *data, size_t bytes)
{
    void *copy = arena_alloc(owner, 1, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *arena_strndup(arena *owner, const char *string, size_t length)
{
    char *copy = arena_alloc(owner, 1, length + 1);
    return length ? memcpy(copy, string, length) : copy;
}

char *arena_strdup(arena *owner, const char *string)
{
    return string ? arena_strndup(owner, string, strlen(string)) : NULL;
}

char *arena_vformat(arena *owner, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t bytes = length > 0 ? (size_t)length + 1 : 1;
    char *string = arena_alloc(owner, 1, bytes);
    (void)vsnprintf(string, bytes, format, arguments);
    return string;
}

char *arena_format(arena *owner, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *string = arena_vformat(owner, format, arguments);
    va_end(arguments);
    return string;
}

void arena_defer(arena *owner, void (*release)(void *), void *resource)
{
    arena_cleanup *cleanup = try_alloc(owner, sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        raise_error(DG_ERROR_MEMORY, "out of memory");
    }
    *cleanup = (arena_cleanup){owner->cleanups, release, resource};
    owner->cleanups = cleanup;
}

void arena_undefer(arena *owner, const void *resource)
{
    for (arena_cleanup **link = &owner->cleanups; *link; link = &(*link)->older) {
        if ((*link)->resource == resource) {
            *link = (*link)->older;
            return;
        }
    }
}

void arena_visit(const arena *owner, void (*release)(void *),
                 void (*visit)(const void *resource, const void *context), const void *context)
{
    for (const arena_cleanup *cleanup = owner->cleanups; cleanup; cleanup = cleanup->older)
        if (cleanup->release == release)
            visit(cleanup->resource, context);
}

void arena_clear(arena *owner)
{
    while (owner->cleanups) {
        arena_cleanup *cleanup = owner->cleanups;
        owner->cleanups = cleanup->older;
        cleanup->release(cleanup->resource);
    }
    arena_block *block = owner->blocks;
    *owner = (arena){0};
    while (block) {
        arena_block *older = block->older;
        memory_free(block);
        block = older;
    }
}

arena *arena_new_child(arena *parent)
{
    arena *child = memory_alloc(sizeof *child);
    arena_defer(parent, arena_free, child);
    return child;
}

void arena_move_child(arena *child, arena *from, arena *to)
{
    arena_undefer(from, child);
    arena_defer(to, arena_free, child);
}

void arena_free(void *child)
{
    if (child)
        arena_clear(child);
    memory_free(child);
}
