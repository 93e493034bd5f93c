#include "jit/lifecycle.h"

#include <time.h>

#include <dimguard/random.h>

#include "base/error.h"
#include "jit/artifact/artifact.h"
#include "jit/compile/hot_sizes.h"
#include "jit/inspect/record_sizes.h"
#include "runtime/pool.h"
#include "runtime/random.h"

#define POLL_NANOSECONDS 50000

static void free_function(void *function)
{
    dg_function_free(function);
}

dg_function *function_open(arena *parent, dg_model *model, const dg_options *options)
{
    CATCH(frame)
        raise_again();
    dg_function *function = function_new(model, options);
    if (model->saved)
        artifact_restore(function);
    if (function->options.specialize_after > 0 && !function->options.no_recompile)
        function->hot = hot_sizes_new(function);
    arena_undefer(scratch(), function->arena);
    arena_defer(parent, free_function, function);
    return function;
}

dg_status dg_compile(dg_model *model, const dg_options *options, dg_function **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(model);
    EXPECT_NOT_NULL(out);
    rt_recount_cores();
    dg_function *function = function_open(scratch(), model, options);
    record_open(function);
    arena_undefer(scratch(), function);
    *out = function;
    return DG_OK;
}

void dg_function_free(dg_function *function)
{
    if (!function)
        return;
    hot_sizes_join(function->hot);
    arena_free(function->arena);
}

/* Waits for the calls in flight. With no selector published, later calls miss at once and wait
 * for the lock. */
static void await_calls(const dg_function *function)
{
    for (;;) {
        long long ended = function->calls_served + function->other_uses_ended;
        if (ended >= function->uses_begun)
            return;
        (void)nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    }
}

dg_status dg_refresh(dg_function *function)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    model_expect_body(function->model);
    if (function->lock.depth > 1)
        raise_error(DG_ERROR_ARGUMENT, "a function cannot be refreshed while it compiles");
    function->selector = NULL;
    await_calls(function);
    hot_sizes_forget(function->hot);
    function->variants = (variant_vec){0};
    function->stale_reason = NULL;
    arena_clear(&function->compiled);
    codegen_context_refresh(function->codegen);
    return DG_OK;
}

dg_status dg_function_share_packing(dg_function *function, dg_function *other)
{
    CATCH(frame)
        return error_status();
    /* Every thread locks in address order, to avoid deadlock. */
    bool is_first = (uintptr_t)function < (uintptr_t)other;
    function_lock(is_first ? function : other);
    function_lock(is_first ? other : function);
    model_expect_body(function->model);
    model_expect_body(other->model);
    codegen_context_share_weights(function->codegen, other->codegen);
    return DG_OK;
}

dg_status dg_function_seed(dg_function *function, uint64_t seed)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    /* An artifact's programs were loaded, so they do not use the codegen context's generator. */
    rt_generator_seed(function->model->saved
                          ? rt_program_generator(function->selector->routes.items[0].program)
                          : codegen_context_generator(function->codegen),
                      seed);
    return DG_OK;
}
