#include "jit/artifact.h"

#include <dimguard/artifact.h>

#include "base/error.h"
#include "jit/dispatcher.h"
#include "jit/stored.h"
#include "runtime/device.h"
#include "runtime/image.h"
#include "runtime/workspace.h"

dg_status dg_function_save(dg_function *function, const char *file)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_GIVEN(file);
    if (function->variants.count == 0)
        raise_error(DG_ERROR_ARGUMENT,
                    "the function has no variant to save; call dg_prepare first");
    archive *io = archive_for_writing(scratch());
    pass_model_info(io, &function->model->info);
    pass_contract(io, &function->terms);
    (void)archive_number(io, function->variants.count);
    for (int id = 0; id < function->variants.count; id++) {
        variant *each = function->variants.items[id];
        if (each->captures.count > 0)
            raise_error(DG_ERROR_ARGUMENT,
                        "the model captures a tensor that it reads on every call, "
                        "which cannot be saved; dg_freeze it or make it an input");
        pass_variant(io, NULL, each);
        rt_program_write(io, each->program);
    }
    archive_save(io, file);
    return DG_OK;
}

dg_status dg_model_load(const char *file, dg_model **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_GIVEN(file);
    EXPECT_GIVEN(out);
    arena *owner = arena_new_child(scratch());
    /* A pipe can be read only once, so only a file is looked into. */
    file_bytes contents = file_is_regular(file) ? file_map(owner, file) : (file_bytes){0};
    if (!archive_has_signature(contents))
        return dg_model_load_onnx(file, out);
    archive *io = archive_for_reading(owner, contents, arena_strdup(owner, file));
    dg_model *model = model_new(owner);
    pass_model_info(io, &model->info);
    model->info.is_artifact = true;
    model->from_file = true;
    model->saved = io;
    arena_cancel(scratch(), owner);
    *out = model;
    return DG_OK;
}

static void expect_no_compiling(const dg_function *function)
{
    const declarations *given = &function->terms.declarations;
    const dg_options *options = &function->options;
    if (given->dims.count || given->assumptions.count || given->cover || options->target ||
        options->allow_tf32 || options->out_of_range != DG_OUT_OF_RANGE_ERROR ||
        options->policy != DG_POLICY_DYNAMIC)
        raise_error(DG_ERROR_ARGUMENT, "an artifact keeps the declarations, policy and target that "
                                       "it was compiled with; to change them, compile the model");
}

void artifact_restore(dg_function *function)
{
    expect_no_compiling(function);
    function->options.no_recompile = true;
    arena *owner = &function->compiled;
    archive *io = archive_continue(owner, function->model->saved);
    pass_contract(io, &function->terms);
    rt_image_reader reader = {.owner = owner, .shelf = rt_buffer_defer(owner, rt_shelf_new())};
    for (int64_t left = archive_number(io, 0); left > 0; left--) {
        variant *each = ARENA_NEW(owner, variant);
        pass_variant(io, owner, each);
        variant_own_program(each, rt_program_read(io, &reader));
        VEC_PUSH(owner, &function->variants, each);
        if (!function->options.device && rt_program_plan(each->program)->gpu_architecture)
            function->device = RT_FIRST_GPU;
    }
    function->dispatcher = dispatcher_new(owner, function->session, &function->variants);
}
