/* Memory and resources that are released together. Allocation raises, and never returns NULL. */
#ifndef DIMGUARD_BASE_ARENA_H
#define DIMGUARD_BASE_ARENA_H

#include <stdarg.h>
#include <stddef.h>

/* A zeroed arena is empty and ready. */
typedef struct arena {
    struct arena_block *blocks;
    struct arena_cleanup *cleanups;
    char *next;
    size_t bytes_left;
} arena;

/* Zeroed. */
__attribute__((returns_nonnull)) void *arena_alloc(arena *owner, size_t count, size_t size);
#define ARENA_NEW(owner, type) ((type *)arena_alloc(owner, 1, sizeof(type)))
#define ARENA_ARRAY(owner, type, count) ((type *)arena_alloc(owner, (size_t)(count), sizeof(type)))

__attribute__((returns_nonnull)) void *arena_copy(arena *owner, const void *data, size_t bytes);
#define ARENA_COPY(owner, type, items, count)                                                      \
    ((type *)arena_copy(owner, (const void *)(items), sizeof(type) * (size_t)(count)))

/* NULL stays NULL. */
char *arena_strdup(arena *owner, const char *string);
char *arena_strndup(arena *owner, const char *string, size_t length);
__attribute__((format(printf, 2, 3))) char *arena_format(arena *owner, const char *format, ...);
__attribute__((format(printf, 2, 0))) char *arena_vformat(arena *owner, const char *format,
                                                          va_list arguments);

/* Registers `release(resource)` for arena_clear to call, newest first. If registering fails, it
 * releases the resource and then raises. `release` must not raise. */
void arena_defer(arena *owner, void (*release)(void *), void *resource);

/* Undoes arena_defer, once the resource has another owner. */
void arena_undefer(arena *owner, const void *resource);

/* Calls `visit` on each resource that arena_clear would pass to `release`. */
void arena_visit(const arena *owner, void (*release)(void *),
                 void (*visit)(const void *resource, const void *context), const void *context);

/* Releases everything, and leaves the arena empty and ready. */
void arena_clear(arena *owner);

/* A heap-allocated arena that is freed with `parent`, unless arena_undefer detaches it. */
arena *arena_new_child(arena *parent);

/* Moves an arena made by arena_new_child to another parent. */
void arena_move_child(arena *child, arena *from, arena *to);

/* Frees an arena made by arena_new_child, after arena_undefer has detached it. */
void arena_free(void *child);

#endif
