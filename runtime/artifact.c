/* Opens and calls a saved artifact, without the compiler. */
#include <dimguard/runtime.h>

#include "base/error.h"
#include "base/model_files.h"
#include "base/options.h"
#include "runtime/call.h"
#include "runtime/miss.h"
#include "runtime/pool.h"
#include "runtime/random.h"
#include "runtime/saved.h"
#include "runtime/session/session.h"

struct dg_artifact {
    arena *arena; /* Holds the artifact itself. */
    dg_model_info model;
    dg_artifact_info info;
    const rt_variant_selector *selector;
    const input_spec *specs;   /* By slot, as the first route has them. */
    int number_and_part_count; /* The value of RT_EXTRA_NUMBER_AND_PART_COUNT. */
    rt_run_settings settings;
    rt_buffer *invocation_pool;
};

/* A dg_buffer cannot say whether it is a number or part of a composite, so all routes must agree on
 * that. */
static void expect_same_arguments(const rt_variant_selector *selector)
{
    const rt_route *first = &selector->routes.items[0];
    for (int r = 0; r < selector->routes.count; r++) {
        const rt_route *route = &selector->routes.items[r];
        bool is_same = route->spec_count == selector->slots.count;
        for (int i = 0; is_same && i < route->spec_count; i++)
            is_same =
                route->slots[i] == i && route->specs[i].is_number == first->specs[i].is_number;
        if (!is_same)
            raise_error(
                DG_ERROR_UNSUPPORTED,
                "the artifact's variants differ in which inputs are numbers, or in the names or "
                "order of a composite's parts, so only dg_model_load can load it");
    }
}

/* What the model says of an input, or else the dtype and rank that all routes agree on. */
static const dg_tensor_info *describe_input(const dg_artifact *artifact, int slot)
{
    const input_spec *spec = &artifact->specs[slot];
    const leaf_key *key = &artifact->selector->slots.items[slot];
    const dg_tensor_info *declared = artifact->model.inputs[key->input];
    if (key->part < 0 && declared->has_dtype && declared->rank >= 0)
        return declared;
    dg_tensor_info *info = ARENA_NEW(artifact->arena, dg_tensor_info);
    *info = (dg_tensor_info){spec->name, true, spec->dtype, .rank = spec->rank};
    for (int r = 1; r < artifact->selector->routes.count; r++) {
        const input_spec *other = &artifact->selector->routes.items[r].specs[slot];
        info->has_dtype = info->has_dtype && other->dtype == spec->dtype;
        info->rank = other->rank == info->rank ? info->rank : -1;
    }
    int64_t *sizes = ARENA_ARRAY(artifact->arena, int64_t, DG_MAX_RANK);
    const char **dims = ARENA_ARRAY(artifact->arena, const char *, DG_MAX_RANK);
    for (int axis = 0; axis < info->rank; axis++) {
        int id = spec->size_dims[axis];
        sizes[axis] = id == NO_DIM ? spec->fixed_sizes[axis] : -1;
        dims[axis] = id == NO_DIM ? NULL : artifact->selector->routes.items[0].dims.items[id].name;
    }
    info->sizes = sizes;
    info->dims = dims;
    return info;
}

static void describe(dg_artifact *artifact)
{
    int count = artifact->selector->slots.count;
    const dg_tensor_info **inputs = ARENA_ARRAY(artifact->arena, const dg_tensor_info *, count);
    artifact->specs = artifact->selector->routes.items[0].specs;
    for (int i = 0; i < count; i++) {
        inputs[i] = describe_input(artifact, i);
        artifact->number_and_part_count +=
            artifact->specs[i].is_number + (artifact->specs[i].key.part >= 0);
    }
    artifact->info =
        (dg_artifact_info){count, inputs, artifact->model.output_count, artifact->model.outputs};
}

dg_status dg_artifact_load(const char *path, const dg_artifact_options *options, dg_artifact **out)
{
    CATCH(handler)
        return error_status();
    EXPECT_NOT_NULL(path);
    EXPECT_NOT_NULL(out);
    dg_artifact_options given;
    options_read(&given, sizeof given, options, "dg_artifact_options");
    if (given.threads < 0)
        raise_error(DG_ERROR_ARGUMENT, "the count of threads is negative");
    rt_recount_cores();
    arena *owner = arena_new_child(scratch());
    dg_artifact *artifact = ARENA_NEW(owner, dg_artifact);
    artifact->arena = owner;
    model_files files = {owner, .is_artifact = true, .are_shared = given.share_weights};
    archive *io = archive_for_reading(owner, model_files_read(&files, owner, path), path);
    rt_serialize_model_info(io, &artifact->model);
    artifact->selector = rt_variant_selector_read(io, owner, &artifact->model);
    artifact->settings = (rt_run_settings){rt_saved_device(artifact->selector, given.device),
                                           .threads = given.threads};
    for (int i = 0; i < artifact->selector->routes.count; i++)
        rt_program_expect_runnable(artifact->selector->routes.items[i].program,
                                   artifact->settings.device);
    if (!artifact->selector->select)
        raise_error(DG_ERROR_DEVICE, "the artifact was compiled for the architecture %s",
                    artifact->selector->architecture);
    expect_same_arguments(artifact->selector);
    describe(artifact);
    artifact->invocation_pool = rt_buffer_defer(owner, rt_buffer_pool_new());
    arena_undefer(scratch(), owner);
    *out = artifact;
    return DG_OK;
}

void dg_artifact_free(dg_artifact *artifact)
{
    if (artifact)
        arena_free(artifact->arena);
}

const dg_artifact_info *dg_artifact_get_info(const dg_artifact *artifact)
{
    return artifact ? &artifact->info : NULL;
}

dg_status dg_artifact_seed(dg_artifact *artifact, uint64_t seed)
{
    CATCH(handler)
        return error_status();
    EXPECT_NOT_NULL(artifact);
    rt_generator_seed(rt_program_generator(artifact->selector->routes.items[0].program), seed);
    return DG_OK;
}

static void bind_inputs(rt_invocation *invocation, const dg_artifact *artifact,
                        const dg_buffer *inputs)
{
    const rt_variant_selector *selector = artifact->selector;
    rt_invocation_bind(invocation, selector);
    rt_invocation_bind_buffers(invocation, inputs);
    for (int i = 0; i < selector->extras.count; i++) {
        const rt_extra *extra = &selector->extras.items[i];
        if (extra->kind == RT_EXTRA_NUMBER_AND_PART_COUNT)
            invocation->extras[i] = artifact->number_and_part_count;
        else if (extra->kind == RT_EXTRA_IS_NUMBER)
            invocation->extras[i] = artifact->specs[extra->slot].is_number;
        else if (extra->kind == RT_EXTRA_AUTOGRAD)
            invocation->extras[i] = true;
        else
            invocation->extras[i] = rt_invocation_compute_extra(invocation, extra);
    }
}

static void expect_dtype_and_rank(const dg_tensor_info *described, const rt_tensor *input)
{
    const char *name = described->name;
    if (described->has_dtype && input->dtype != described->dtype)
        raise_at(name, DG_ERROR_DTYPE, "the input '%s' must be %s, but is %s", name,
                 dg_dtype_name(described->dtype), dg_dtype_name((dg_dtype)input->dtype));
    if (described->rank >= 0 && input->rank != described->rank)
        raise_at(name, DG_ERROR_SHAPE, "the input '%s' must have rank %d, but has the sizes %s",
                 name, described->rank, rt_sizes_text(input->sizes, (int)input->rank));
}

_Noreturn static void raise_miss(const dg_artifact *artifact, const rt_invocation *invocation)
{
    int count = artifact->info.input_count;
    rt_argument *arguments = ARENA_ARRAY(scratch(), rt_argument, count);
    for (int i = 0; i < count; i++) {
        const input_spec *spec = &artifact->specs[i];
        expect_dtype_and_rank(artifact->info.inputs[i], invocation->tensors[i]);
        arguments[i] =
            (rt_argument){spec->key, spec->name, invocation->tensors[i], spec->is_number};
    }
    rt_miss miss = rt_explain_miss(artifact->selector, arguments, count);
    raise_described(&miss.error);
}

static dg_status call(void *owner, const dg_buffer *inputs, dg_buffer *outputs,
                      const rt_session_call *session)
{
    const dg_artifact *artifact = owner;
    RT_INVOCATION(invocation, artifact ? artifact->invocation_pool : NULL);
    CATCH(failure)
        return error_status();
    EXPECT_NOT_NULL(artifact);
    if (artifact->info.input_count > 0)
        EXPECT_NOT_NULL(inputs);
    if (artifact->info.output_count > 0)
        EXPECT_NOT_NULL(outputs);
    bind_inputs(&invocation, artifact, inputs);
    const rt_route *route = rt_invocation_select(&invocation);
    if (!route)
        raise_miss(artifact, &invocation);
    rt_run_settings settings = artifact->settings;
    settings.session = session;
    rt_invocation_run_into(&invocation, route, &settings, outputs);
    return DG_OK;
}

dg_status dg_artifact_call(dg_artifact *artifact, const dg_buffer *inputs, dg_buffer *outputs)
{
    return call(artifact, inputs, outputs, NULL);
}

static rt_append_vec list_appends(void *artifact)
{
    return rt_variant_selector_appends(((const dg_artifact *)artifact)->selector);
}

dg_status dg_artifact_session(dg_artifact *artifact, const dg_session_options *options,
                              dg_session **out)
{
    CATCH(handler)
        return error_status();
    EXPECT_NOT_NULL(artifact);
    EXPECT_NOT_NULL(out);
    const dg_artifact_info *info = &artifact->info;
    *out = rt_session_new(&(rt_session_model){info->input_count, info->inputs, info->output_count,
                                              info->outputs, artifact, call, list_appends},
                          options);
    return DG_OK;
}
