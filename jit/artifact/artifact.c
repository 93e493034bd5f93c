#include "jit/artifact/artifact.h"

#include "base/error.h"
#include "base/model_files.h"
#include "base/options.h"
#include "frontend/onnx/load.h"
#include "jit/artifact/compiler_part.h"
#include "jit/compile/stale_variants.h"
#include "jit/function/selector.h"
#include "runtime/custom/registry.h"
#include "runtime/saved.h"

static void list_custom_ops(const rt_program *program, string_vec *schemas, map *listed)
{
    const rt_host_program *code = rt_program_host(program);
    for (int call = 0; call < code->op_call_count; call++) {
        void **is_listed = map_at_string(scratch(), listed, code->op_calls[call].schema);
        if (!*is_listed && rt_op_expect(code->op_calls[call].schema)->info.is_custom)
            VEC_PUSH(scratch(), schemas, code->op_calls[call].schema);
        *is_listed = listed;
    }
    for (int control = 0; control < code->control_count; control++) {
        const rt_bodies *bodies = &rt_program_bodies(program)[control];
        for (int body = 0; body < RT_MAX_BODIES && bodies->programs[body]; body++)
            list_custom_ops(bodies->programs[body], schemas, listed);
    }
}

static string_vec custom_ops_called(const rt_variant_selector *selector)
{
    string_vec schemas = {0};
    map listed = {0};
    for (int i = 0; i < selector->routes.count; i++)
        list_custom_ops(selector->routes.items[i].program, &schemas, &listed);
    return schemas;
}

static void expect_savable(const variant *subject)
{
    if (subject->captured_storages.count > 0)
        raise_error(DG_ERROR_ARGUMENT, "the model captures a tensor that it reads on every call, "
                                       "which cannot be saved; dg_freeze it or make it an input");
    const call_effects *effects = subject->effects;
    if (!effects || !effects->guards_autograd)
        return;
    bool is_default = !effects->mode.no_grad && !effects->mode.inference;
    for (int i = 0; i < effects->external_count; i++)
        is_default = is_default && effects->external[i].state == 0;
    if (!is_default)
        raise_error(DG_ERROR_ARGUMENT,
                    "variant %d depends on autograd's state, which an artifact does not know; "
                    "compile it in the default modes, for plain inputs that do not require grad",
                    subject->info.id);
}

dg_status dg_function_save(dg_function *function, const char *file)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(file);
    model_files_expect_not_own(&function->model->info, file);
    stale_drop_if_any(function);
    if (function->variants.count == 0)
        raise_error(DG_ERROR_ARGUMENT,
                    "the function has no variant to save; call dg_prepare first");
    for (int id = 0; id < function->variants.count; id++)
        expect_savable(function->variants.items[id]);
    const rt_variant_selector *selector = selector_to_save(&function->variants);
    archive *io = archive_for_writing(scratch());
    dg_model_info info = function->model->info;
    string_vec schemas = custom_ops_called(selector);
    info.custom_ops = schemas.items;
    info.custom_op_count = schemas.count;
    rt_serialize_model_info(io, &info);
    rt_variant_selector_write(io, selector);
    serialize_contract(io, &function->contract);
    for (int i = 0; i < selector->routes.count; i++) {
        const rt_route *route = &selector->routes.items[i];
        serialize_variant(io, NULL, function->variants.items[route->variant], route);
    }
    archive_save(io, file);
    return DG_OK;
}

static dg_model *load_artifact(const char *file, bool shares_weights)
{
    arena *owner = arena_new_child(scratch());
    model_files files = {owner, .is_artifact = true, .are_shared = shares_weights};
    file_bytes contents = model_files_read(&files, owner, file);
    archive *io = archive_for_reading(owner, contents, arena_strdup(owner, file));
    dg_model *model = model_new(owner);
    rt_serialize_model_info(io, &model->info);
    model->info.is_artifact = true;
    model->info.file_count = files.list.count;
    model->info.files = files.list.items;
    model->from_file = true;
    model->saved = io;
    arena_undefer(scratch(), owner);
    return model;
}

dg_status dg_model_load_with(const char *file, const dg_load_options *options, dg_model **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    *out = NULL;
    EXPECT_NOT_NULL(file);
    dg_load_options load_options;
    options_read(&load_options, sizeof load_options, options, "dg_load_options");
    const char *extension = strrchr(file, '.');
    if (extension && strcmp(extension, ".pt2") == 0 && file_starts_with(file, "PK"))
        raise_error(DG_ERROR_UNSUPPORTED,
                    "%s is an export of PyTorch's, which only the Python package reads: use "
                    "dimguard.load, or python -m dimguard",
                    file);
    bool is_artifact = !load_options.onnx_only && file_starts_with(file, ARCHIVE_SIGNATURE);
    if (is_artifact && load_options.row_scales)
        raise_error(DG_ERROR_ARGUMENT, "an artifact keeps the scales that it was compiled with; to "
                                       "change them, compile the model");
    *out = is_artifact ? load_artifact(file, load_options.share_weights)
                       : onnx_load(file, &load_options);
    return DG_OK;
}

dg_status dg_model_load(const char *file, dg_model **out)
{
    return dg_model_load_with(file, NULL, out);
}

static void expect_no_compile_options(const dg_function *function)
{
    const declarations *declared = &function->contract.declarations;
    const dg_options *options = &function->options;
    if (declared->dims.count || declared->assumptions.count || declared->cover || options->target ||
        options->allow_tf32 || options->padding || options->out_of_range != DG_OUT_OF_RANGE_ERROR ||
        options->policy != DG_POLICY_DYNAMIC)
        raise_error(DG_ERROR_ARGUMENT, "an artifact keeps the declarations, policy and target that "
                                       "it was compiled with; to change them, compile the model");
    if (options->dump_dir || options->specialize_after)
        raise_error(DG_ERROR_ARGUMENT, "an artifact is compiled already, so there is nothing to %s",
                    options->dump_dir ? "dump" : "specialise");
}

void artifact_restore(dg_function *function)
{
    expect_no_compile_options(function);
    function->options.no_recompile = true;
    arena *owner = &function->compiled;
    archive *io = archive_clone_reader(owner, function->model->saved);
    const rt_variant_selector *selector =
        rt_variant_selector_read(io, owner, &function->model->info);
    serialize_contract(io, &function->contract);
    for (int id = 0; id < selector->routes.count; id++)
        VEC_PUSH(owner, &function->variants, ARENA_NEW(owner, variant));
    for (int i = 0; i < selector->routes.count; i++) {
        const rt_route *route = &selector->routes.items[i];
        serialize_variant(io, owner, function->variants.items[route->variant], route);
    }
    function->device = rt_saved_device(selector, function->options.device);
    /* Code for another architecture cannot run here, but its guards can still be evaluated. */
    function->selector = selector->select ? selector : selector_new(owner, &function->variants);
    function_check_declarations(function);
}
