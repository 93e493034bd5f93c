#include "jit/function/function.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/options.h"
#include "jit/function/process_gate.h"
#include "jit/tracing/padding.h"
#include "jit/tracing/tracer.h"
#include "runtime/workspace.h"

#define DEFAULT_MAX_VARIANTS 32

void function_lock(dg_function *function)
{
    EXPECT_NOT_NULL(function);
    compile_lock_take(&function->lock);
}

static dg_options read_options(arena *owner, const dg_model *model, const dg_options *user_options)
{
    dg_options options;
    options_read(&options, sizeof options, user_options, "dg_options");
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
    options.padding = arena_strdup(owner, options.padding);
    options.cache_dir = arena_strdup(owner, options.cache_dir);
    options.dump_dir = arena_strdup(owner, options.dump_dir);
    return options;
}

static declarations take_declarations(arena *owner, dg_options *options)
{
    declarations list = {.cover = options->cover};
    for (int i = 0; i < options->dim_count; i++) {
        EXPECT_NOT_NULL(options->dims);
        EXPECT_NOT_NULL(options->dims[i]);
        declaration parsed = declaration_parse(scratch(), options->dims[i]);
        declarations_add(owner, &list, &parsed);
    }
    for (int i = 0; i < options->assumption_count; i++) {
        EXPECT_NOT_NULL(options->assumptions);
        EXPECT_NOT_NULL(options->assumptions[i]);
        VEC_PUSH(owner, &list.assumptions, arena_strdup(owner, options->assumptions[i]));
    }
    options->device = arena_strdup(owner, options->device);
    options->dims = options->assumptions = NULL;
    options->dim_count = options->assumption_count = 0;
    return list;
}

void function_check_declarations(dg_function *function)
{
    const declarations *list = &function->contract.declarations;
    function->declared = space_of_declarations(function->arena, list);
    if (arguments_are_described(function->model)) {
        leaf_vec leaves = arguments_flatten(function->model, NULL);
        signature_rules rules = {.policy = DG_POLICY_DYNAMIC};
        const signature *inputs = signature_new(scratch(), &function->contract, &leaves, &rules);
        space_expect_satisfiable(inputs->space);
        if (function->options.padding)
            (void)padding_find_input(inputs, function->options.padding);
    }
}

static void release_parts(void *resource)
{
    dg_function *function = resource;
    arena_clear(&function->compiled);
    dg_model_free(function->model);
}

static void create_codegen_context(dg_function *function)
{
    const dg_options *options = &function->options;
    if (options->cache || options->cache_dir)
        function->cache = code_cache_new(function->arena, options->cache_dir, options->cache_bytes);
    function->codegen =
        codegen_context_new(function->arena, (codegen_options){.target = options->target,
                                                               .device = options->device,
                                                               .allow_tf32 = options->allow_tf32,
                                                               .threads = options->threads,
                                                               .cache = function->cache});
    function->device = codegen_context_device(function->codegen);
}

/* In a forked child, the threads whose calls were under way no longer exist. */
static void forget_calls(void *context)
{
    dg_function *function = context;
    function->other_uses_ended = function->uses_begun - function->calls_served;
}

dg_function *function_new(dg_model *model, const dg_options *options)
{
    model_expect_supported(model);
    compiling_begin();
    arena *owner = arena_new_child(scratch());
    dg_function *function = ARENA_NEW(owner, dg_function);
    function->arena = owner;
    function->lock = COMPILE_LOCK_INITIALIZER;
    function->model = model_retain(model);
    arena_defer(owner, release_parts, function);
    function->options = read_options(owner, model, options);
    function->contract.declarations = take_declarations(owner, &function->options);
    create_codegen_context(function);
    function->invocation_pool = rt_buffer_defer(owner, rt_buffer_pool_new());
    if (!model->saved)
        function_check_declarations(function);
    function->record_file = -1;
    fork_watch(owner, forget_calls, function);
    return function;
}

tracer function_tracer(const dg_function *function)
{
    return tracer_of_model(function->model, &function->options);
}

proof_subject function_proof_subject(const dg_function *function, dg_tensor *const *inputs)
{
    const dg_model *model = function->model;
    proof_subject subject = {.model = function_tracer(function),
                             .info = &model->info,
                             .is_from_file = model->from_file,
                             .exported_dims = model->exported_dims,
                             .options = &function->options,
                             .contract = &function->contract,
                             .leaves = arguments_flatten(model, inputs),
                             .has_example = inputs != NULL};
    for (int id = 0; id < function->variants.count; id++)
        VEC_PUSH(scratch(), &subject.variants, function->variants.items[id]->proven.signature);
    return subject;
}
