#include "jit/function.h"

#include <stdlib.h>
#include <time.h>

#include "base/error.h"
#include "base/options.h"
#include "jit/artifact/artifact.h"
#include "jit/call/record_sizes.h"
#include "jit/hot_sizes.h"
#include "jit/process_gate.h"
#include "jit/state.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

#define DEFAULT_MAX_VARIANTS 32
#define POLL_NANOSECONDS 50000

void function_lock(dg_function *function)
{
    EXPECT_GIVEN(function);
    compile_lock_take(&function->lock);
}

static dg_options read_options(arena *owner, const dg_model *model, const dg_options *given)
{
    dg_options options;
    options_read(&options, sizeof options, given, "dg_options");
    if ((unsigned)options.policy > DG_POLICY_DYNAMIC ||
        (unsigned)options.out_of_range > DG_OUT_OF_RANGE_RECOMPILE)
        raise_error(DG_ERROR_ARGUMENT, "the option `policy` or `out_of_range` has no such value");
    if (options.max_variants < 0 || options.threads < 0 || options.dim_count < 0 ||
        options.assumption_count < 0 || options.cache_bytes < 0 || options.specialize_after < 0)
        raise_error(DG_ERROR_ARGUMENT, "a count in the options is negative");
    if (options.policy == DG_POLICY_DEFAULT)
        options.policy = model->from_file ? DG_POLICY_DYNAMIC : DG_POLICY_AUTO;
    if (options.max_variants == 0)
        options.max_variants = DEFAULT_MAX_VARIANTS;
    const char *validate = getenv("DIMGUARD_VALIDATE");
    options.validate = options.validate || (validate && strcmp(validate, "1") == 0);
    options.target = arena_strdup(owner, options.target);
    if (options.cache_dir && !*options.cache_dir)
        raise_error(DG_ERROR_ARGUMENT, "the option `cache_dir` is empty");
    options.cache_dir = arena_strdup(owner, options.cache_dir);
    options.dump_dir = arena_strdup(owner, options.dump_dir);
    return options;
}

static declarations take_declarations(arena *owner, dg_options *options)
{
    declarations list = {.cover = options->cover};
    for (int i = 0; i < options->dim_count; i++) {
        EXPECT_GIVEN(options->dims);
        EXPECT_GIVEN(options->dims[i]);
        declaration parsed = declaration_parse(scratch(), options->dims[i]);
        declarations_add(owner, &list, &parsed);
    }
    for (int i = 0; i < options->assumption_count; i++) {
        EXPECT_GIVEN(options->assumptions);
        EXPECT_GIVEN(options->assumptions[i]);
        VEC_PUSH(owner, &list.assumptions, arena_strdup(owner, options->assumptions[i]));
    }
    options->device = arena_strdup(owner, options->device);
    options->dims = options->assumptions = NULL;
    options->dim_count = options->assumption_count = 0;
    return list;
}

static void check_declarations(dg_function *function)
{
    const declarations *list = &function->terms.declarations;
    function->declared = space_of_declarations(function->arena, list);
    if (arguments_are_described(function->model)) {
        leaf_vec leaves = arguments_flatten(function->model, NULL);
        plan_rules rules = {.policy = DG_POLICY_DYNAMIC};
        space_expect_satisfiable(plan_new(scratch(), &function->terms, &leaves, &rules)->space);
    }
}

static void release_parts(void *resource)
{
    dg_function *function = resource;
    arena_clear(&function->compiled);
    dg_model_free(function->model);
}

static void start_session(dg_function *function)
{
    const dg_options *options = &function->options;
    if (options->cache || options->cache_dir)
        function->cache = code_cache_new(function->arena, options->cache_dir, options->cache_bytes);
    function->session =
        codegen_session_new(function->arena, (codegen_options){.target = options->target,
                                                               .device = options->device,
                                                               .allow_tf32 = options->allow_tf32,
                                                               .threads = options->threads,
                                                               .cache = function->cache});
    function->device = codegen_session_device(function->session);
}

/* A child has none of the threads whose calls were under way. */
static void forget_calls(void *subject)
{
    dg_function *function = subject;
    function->other_uses_ended = function->uses_begun - function->calls_served;
}

static void free_function(void *function)
{
    dg_function_free(function);
}

dg_function *function_new(arena *parent, dg_model *model, const dg_options *options)
{
    CATCH(frame)
        raise_again();
    model_expect_supported(model);
    compiling_begin();
    arena *owner = arena_new_child(scratch());
    dg_function *function = ARENA_NEW(owner, dg_function);
    function->arena = owner;
    function->lock = COMPILE_LOCK_INITIALIZER;
    function->model = model_retain(model);
    arena_defer(owner, release_parts, function);
    function->options = read_options(owner, model, options);
    function->terms.declarations = take_declarations(owner, &function->options);
    start_session(function);
    function->frame_shelf = rt_buffer_defer(owner, rt_shelf_new());
    if (model->saved)
        artifact_restore(function);
    check_declarations(function);
    function->record_file = -1;
    fork_watch(owner, forget_calls, function);
    if (function->options.specialize_after > 0 && !function->options.no_recompile)
        function->hot = hot_sizes_new(function);
    arena_cancel(scratch(), owner);
    arena_defer(parent, free_function, function);
    return function;
}

dg_status dg_compile(dg_model *model, const dg_options *options, dg_function **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(model);
    EXPECT_GIVEN(out);
    rt_recount_cores();
    dg_function *function = function_new(scratch(), model, options);
    record_open(function);
    arena_cancel(scratch(), function);
    *out = function;
    return DG_OK;
}

void dg_function_free(dg_function *function)
{
    if (!function)
        return;
    hot_sizes_await(function->hot);
    arena_free(function->arena);
}

/* With no dispatcher published, calls that begin later end at once and wait for the lock. */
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
    function->dispatcher = NULL;
    await_calls(function);
    hot_sizes_forget(function->hot);
    function->variants = (variant_vec){0};
    function->stale_reason = NULL;
    arena_clear(&function->compiled);
    codegen_session_refresh(function->session);
    return DG_OK;
}
