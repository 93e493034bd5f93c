#include "base/error.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static const dg_error out_of_memory = {.kind = DG_ERROR_MEMORY, .message = "out of memory"};

static _Thread_local catch_frame *innermost;
static _Thread_local const dg_error *latest;
static pthread_key_t latest_key; /* Only for its destructor, which frees `latest` at thread exit. */
static pthread_once_t latest_key_once = PTHREAD_ONCE_INIT;

static size_t string_bytes(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

static const char *place_string(char **next, const char *string)
{
    if (!string)
        return NULL;
    const char *placed = memcpy(*next, string, string_bytes(string));
    *next += string_bytes(string);
    return placed;
}

static size_t list_bytes(const char *const *strings, int count)
{
    size_t bytes = (size_t)count * sizeof(char *);
    for (int i = 0; i < count; i++)
        bytes += string_bytes(strings[i]);
    return bytes;
}

static const char **place_list(const char ***slots, char **next, const char *const *strings,
                               int count)
{
    const char **placed = *slots;
    for (int i = 0; i < count; i++)
        placed[i] = place_string(next, strings[i]);
    *slots += count;
    return placed;
}

const dg_error *error_clone(const dg_error *error)
{
    int dims = error->counterexample_count;
    size_t bytes = sizeof *error + (size_t)dims * sizeof(int64_t) + string_bytes(error->message) +
                   string_bytes(error->where) + list_bytes(error->counterexample_dims, dims) +
                   list_bytes(error->fix, error->fix_count) +
                   list_bytes(error->exact_fix, error->exact_fix_count);
    dg_error *clone = memory_try_alloc(bytes);
    if (!clone)
        return &out_of_memory;

    int64_t *sizes = (int64_t *)(clone + 1);
    const char **slots = (const char **)(sizes + dims);
    char *next = (char *)(slots + dims + error->fix_count + error->exact_fix_count);
    *clone = *error;
    clone->message = place_string(&next, error->message);
    clone->where = place_string(&next, error->where);
    clone->counterexample_sizes = sizes;
    for (int i = 0; i < dims; i++)
        sizes[i] = error->counterexample_sizes[i];
    clone->counterexample_dims = place_list(&slots, &next, error->counterexample_dims, dims);
    clone->fix = place_list(&slots, &next, error->fix, error->fix_count);
    clone->exact_fix = place_list(&slots, &next, error->exact_fix, error->exact_fix_count);
    return clone;
}

void error_free(const dg_error *clone)
{
    if (clone != &out_of_memory)
        memory_free((void *)clone);
}

static void release_clone(void *clone)
{
    if (clone == latest)
        latest = NULL;
    error_free(clone);
}

const dg_error *error_keep(arena *owner, const dg_error *error)
{
    const dg_error *clone = error_clone(error);
    arena_defer(owner, release_clone, (void *)clone);
    return clone;
}

static void create_latest_key(void)
{
    (void)pthread_key_create(&latest_key, release_clone);
}

dg_status error_set(const dg_error *error)
{
    const dg_error *previous = latest;
    latest = error_clone(error);
    error_free(previous);
    pthread_once(&latest_key_once, create_latest_key);
    (void)pthread_setspecific(latest_key, latest);
    return latest->kind;
}

const dg_error *dg_last_error(void)
{
    return latest;
}

dg_status dg_set_last_error(dg_status kind, const char *message)
{
    if (kind == DG_OK || !status_is_known(kind) || !message)
        return error_set(&(dg_error){.kind = DG_ERROR_ARGUMENT,
                                     .message = "an error needs a kind of error and a message"});
    return error_set(&(dg_error){.kind = kind, .message = message});
}

void raise_unless_too_large(void)
{
    if (error_status() != DG_ERROR_OVERFLOW && error_status() != DG_ERROR_LIMIT)
        raise_again();
}

dg_status error_status(void)
{
    return latest ? latest->kind : DG_ERROR_INTERNAL;
}

catch_frame *catch_enter(catch_frame *frame)
{
    frame->outer = innermost;
    frame->scratch = (arena){0};
    frame->where = current_where();
    frame->caught = false;
    innermost = frame;
    return frame;
}

void catch_leave(catch_frame *frame)
{
    arena_clear(&frame->scratch);
    innermost = frame->outer;
}

static catch_frame *innermost_frame(void)
{
    if (!innermost) {
        /* No input can cause this: a public function lacks its CATCH. */
        (void)fprintf(stderr, "dimguard: no CATCH is active (latest error: %s)\n",
                      latest ? latest->message : "none");
        abort();
    }
    return innermost;
}

arena *scratch(void)
{
    return &innermost_frame()->scratch;
}

const char *current_where(void)
{
    return innermost ? innermost->where : NULL;
}

void raise_again(void)
{
    while (innermost_frame()->caught)
        catch_leave(innermost);
    innermost->caught = true;
    longjmp(innermost->target, 1);
}

void raise_described(const dg_error *error)
{
    error_set(error);
    raise_again();
}

__attribute__((format(printf, 3, 0))) static void
set_formatted(const char *where, dg_status kind, const char *format, va_list arguments)
{
    char *message = NULL;
    if (vasprintf(&message, format, arguments) < 0) {
        error_set(&out_of_memory);
        return;
    }
    error_set(&(dg_error){.kind = kind, .message = message, .where = where});
    free(message);
}

void raise_at(const char *where, dg_status kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_formatted(where, kind, format, arguments);
    va_end(arguments);
    raise_again();
}

void raise_error(dg_status kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_formatted(current_where(), kind, format, arguments);
    va_end(arguments);
    raise_again();
}
