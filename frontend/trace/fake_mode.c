#include "frontend/trace/fake_mode.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/thread.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/captured_tensors.h"

struct dg_shape_env {
    pthread_mutex_t lock; /* Guards all the fields below. Recursive, since ops call ops. */
    bool has_owner;       /* dg_shape_env_free has not been called. */
    int users; /* Counts the `keep_alive` buffers, which fake modes and their tensors hold. */
    arena symbols;
    sym_env *env;
    arena nodes; /* Cleared whenever there are no users. */
    ir_graph *graph;
};

static dg_shape_env default_environment = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                                           .has_owner = true};

static void lock(dg_shape_env *environment)
{
    mutex_hold(scratch(), &environment->lock);
}

/* Unlocks the environment. Frees its graph if it has no users, and all of it if it has no owner
 * either. */
static void unlock_and_collect(dg_shape_env *environment)
{
    bool is_unused = environment->users == 0;
    bool is_unreferenced = is_unused && !environment->has_owner;
    if (is_unused) {
        arena_clear(&environment->nodes);
        environment->graph = NULL;
    }
    pthread_mutex_unlock(&environment->lock);
    if (is_unreferenced) {
        arena_clear(&environment->symbols);
        pthread_mutex_destroy(&environment->lock);
        memory_free(environment);
    }
}

static void drop_user(void *context)
{
    dg_shape_env *environment = context;
    pthread_mutex_lock(&environment->lock);
    environment->users--;
    unlock_and_collect(environment);
}

static dg_shape_env *new_environment(void)
{
    dg_shape_env *environment = memory_alloc(sizeof *environment);
    *environment =
        (dg_shape_env){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, .has_owner = true};
    return environment;
}

dg_status dg_shape_env_new(dg_shape_env **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    *out = new_environment();
    return DG_OK;
}

void dg_shape_env_free(dg_shape_env *environment)
{
    if (!environment)
        return;
    pthread_mutex_lock(&environment->lock);
    environment->has_owner = false;
    unlock_and_collect(environment);
}

static void free_deferred(void *environment)
{
    dg_shape_env_free(environment);
}

static rt_buffer *new_keep_alive(dg_shape_env *environment)
{
    CATCH(frame)
        raise_again();
    lock(environment);
    if (!environment->env)
        environment->env = sym_env_new(&environment->symbols);
    if (!environment->graph)
        environment->graph = ir_graph_new(&environment->nodes, environment->env, true);
    rt_buffer *keep_alive = rt_buffer_wrap(NULL, 0, drop_user, environment);
    environment->users++;
    return keep_alive;
}

static trace *enter(arena *owner, dg_shape_env *environment)
{
    trace *begun = ARENA_NEW(owner, trace);
    begun->owner = owner;
    begun->keep_alive = rt_buffer_defer(owner, new_keep_alive(environment));
    begun->graph = environment->graph;
    begun->rules.tables = IR_EXACT_TABLES;
    trace_activate(owner, begun);
    return begun;
}

void fake_mode_lock(void)
{
    const trace *active = trace_active();
    if (active && active->keep_alive)
        lock(active->keep_alive->context);
}

void fake_mode_join(const dg_tensor *tensor)
{
    if (tensor->part_count > 0) {
        for (int i = 0; i < tensor->part_count; i++)
            fake_mode_join(tensor->parts[i].tensor);
        return;
    }
    const rt_buffer *keep_alive = tensor->value ? tensor->storage->buffer : NULL;
    if (keep_alive && !trace_active())
        enter(scratch(), keep_alive->context);
    const trace *active = trace_active();
    bool is_in_own_mode =
        keep_alive ? active->keep_alive && active->keep_alive->context == keep_alive->context
                   : active && tensor->value && tensor->storage->owning_trace == active;
    if (tensor->value && !is_in_own_mode)
        raise_error(DG_ERROR_FOREIGN_FAKE,
                    "a fake tensor is used outside the trace or shape environment that made it; "
                    "make one here, with dg_tensor_new or dg_to_fake");
    fake_mode_lock();
}

void fake_mode_enter_private(void)
{
    dg_shape_env *environment = new_environment();
    arena_defer(scratch(), free_deferred, environment);
    enter(scratch(), environment);
}

static void begin(const dg_fake_options *user_options)
{
    dg_fake_options options;
    options_read(&options, sizeof options, user_options, "dg_fake_options");
    arena *owner = arena_new_child(scratch());
    if (!trace_is_compiling()) {
        trace *begun =
            enter(owner, options.environment ? options.environment : &default_environment);
        begun->refuse_real = options.refuse_real;
        begun->give_placeholders = options.give_placeholders;
    }
    modes_begin(owner, modes_now());
}

dg_status dg_fake_mode_begin(const dg_fake_options *options)
{
    CATCH(frame)
        return scope_note_error();
    begin(options);
    return DG_OK;
}

dg_status dg_with_fake_mode(const dg_fake_options *options, void (*body)(void *user), void *user)
{
    CATCH(frame)
        return scope_note_error();
    EXPECT_NOT_NULL(body);
    modes_set_scoped(modes_now());
    begin(options);
    modes_set_scoped(modes_now());
    scope *body_scope = scope_begin_callback();
    arena_defer(scratch(), scope_end_through, body_scope);
    body(user);
    if (scope_first_error(body_scope))
        raise_described(scope_first_error(body_scope));
    return DG_OK;
}

static trace *expect_fake_mode(const char *function)
{
    if (!trace_active())
        raise_error(DG_ERROR_ARGUMENT, "%s needs fake mode; call dg_fake_mode_begin first",
                    function);
    fake_mode_lock();
    return trace_active();
}

dg_tensor *dg_to_fake(dg_tensor *tensor)
{
    CATCH(frame)
        return tensor_poison();
    tensor_expect_single(tensor);
    trace *active = expect_fake_mode("dg_to_fake");
    fake_mode_join(tensor);
    return scope_adopt(tensor_retain(tensor->value ? tensor : capture_tensor(active, tensor)));
}

dg_int dg_fake_dim(const char *name, int64_t min, int64_t max, int64_t example)
{
    CATCH(frame)
        return size_poison();
    EXPECT_NOT_NULL(name);
    sym_env *env = expect_fake_mode("dg_fake_dim")->graph->env;
    if (trace_is_compiling())
        raise_error(DG_ERROR_MARK_IN_TRACE, "a compiled function has only the dims of its inputs");
    if (min < 0 || example < min || example > max)
        raise_error(DG_ERROR_DECLARATION,
                    "the dim '%s' needs 0 <= min <= example <= max, and has %" PRId64 ", %" PRId64
                    " and %" PRId64,
                    name, min, example, max);
    if (sym_find_symbol(env, name))
        raise_error(DG_ERROR_DECLARATION,
                    "the shape environment has a dim '%s' already; choose another name", name);
    return sym_new_backed(env, name, (sym_range){min, max}, example);
}
