/* Scopes own tensors, and record the first error that occurs inside them. */
#include "frontend/tensor/scope.h"

#include <pthread.h>

#include "base/error.h"
#include "base/memory.h"

struct scope {
    scope *outer;
    arena arena;
    const dg_error *first_error;
    bool is_model;
};

static _Thread_local scope outermost;
static _Thread_local scope *innermost;
static pthread_key_t thread_end_key;
static pthread_once_t thread_end_key_once = PTHREAD_ONCE_INIT;

static void end_innermost(void)
{
    scope *ended = innermost;
    innermost = ended->outer;
    arena_clear(&ended->arena);
    error_free(ended->first_error);
    ended->first_error = NULL;
    if (ended != &outermost)
        memory_free(ended);
}

void scope_end_through(void *last)
{
    for (bool ended = false; !ended; end_innermost())
        ended = innermost == last;
}

static void create_thread_end_key(void)
{
    (void)pthread_key_create(&thread_end_key, scope_end_through);
}

static scope *current_scope(void)
{
    if (!innermost) {
        innermost = &outermost;
        pthread_once(&thread_end_key_once, create_thread_end_key);
        (void)pthread_setspecific(thread_end_key, &outermost);
    }
    return innermost;
}

static scope *begin(bool is_model)
{
    scope *begun = memory_alloc(sizeof *begun);
    *begun = (scope){.outer = current_scope(), .is_model = is_model};
    innermost = begun;
    return begun;
}

scope *scope_begin_callback(void)
{
    return begin(true);
}

dg_status dg_scope_begin(void)
{
    CATCH(frame)
        return scope_note_error();
    begin(false);
    return DG_OK;
}

dg_status dg_scope_end(void)
{
    CATCH(frame)
        return scope_note_error();
    if (current_scope() == &outermost || innermost->is_model)
        raise_error(DG_ERROR_ARGUMENT, "dg_scope_end has no dg_scope_begin to match");
    dg_status status = innermost->first_error ? error_set(innermost->first_error) : DG_OK;
    end_innermost();
    return status;
}

const dg_error *scope_first_error(const scope *target)
{
    return target->first_error;
}

arena *scope_arena(void)
{
    return &current_scope()->arena;
}

dg_tensor *scope_adopt(dg_tensor *tensor)
{
    tensor_defer(scope_arena(), tensor);
    return tensor;
}

dg_status scope_note_error(void)
{
    for (scope *each = current_scope(); each; each = each->outer) {
        if (!each->first_error && (each == innermost || each->is_model))
            each->first_error = error_clone(dg_last_error());
    }
    return error_status();
}
