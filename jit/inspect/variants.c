/* The public ways to look at a function's variants. */
#include "base/error.h"
#include "base/options.h"
#include "guards/evidence/evidence.h"
#include "jit/function/function.h"
#include "jit/function/selector.h"

dg_status dg_function_stats(dg_function *function, dg_stats *out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(out);
    dg_stats stats = {out->size, function->variants.count, function->compiles,
                      function->calls_served, .compile_seconds = function->compile_seconds};
    for (int id = 0; id < function->variants.count; id++)
        stats.skipped_places += rt_program_skipped_positions(function->variants.items[id]->program);
    memcpy(out, &stats, options_size(out, sizeof stats, "dg_stats"));
    return DG_OK;
}

const dg_model *dg_function_model(const dg_function *function)
{
    return function ? function->model : NULL;
}

static variant *variant_of(dg_function *function, int id)
{
    function_lock(function);
    if (id < 0 || id >= function->variants.count)
        raise_error(DG_ERROR_ARGUMENT, "the function has no variant %d", id);
    return function->variants.items[id];
}

const dg_variant_info *dg_function_variant(dg_function *function, int id)
{
    CATCH(frame)
        return NULL;
    return &variant_of(function, id)->info;
}

dg_status dg_function_settled(dg_function *function, int id, const dg_guard_list **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(out);
    variant *subject = variant_of(function, id);
    guard_vec settled = evidence_settled(function_tracer(function), &subject->proven);
    dg_guard_list list = describe_guards(scope_arena(), &settled);
    *out = ARENA_COPY(scope_arena(), dg_guard_list, &list, 1);
    return DG_OK;
}

static proven_path_vec paths_of(const dg_function *function)
{
    proven_path_vec paths = {0};
    for (int id = 0; id < function->variants.count; id++)
        VEC_PUSH(scratch(), &paths, &function->variants.items[id]->proven);
    return paths;
}

dg_status dg_function_coverage(dg_function *function, const dg_coverage **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(out);
    proven_path_vec paths = paths_of(function);
    dg_coverage coverage =
        evidence_coverage(scope_arena(), &function->contract.declarations, &paths);
    *out = ARENA_COPY(scope_arena(), dg_coverage, &coverage, 1);
    return DG_OK;
}

dg_status dg_function_listing(dg_function *function, dg_listing listing, const char **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(out);
    if (listing < DG_LISTING_GUARD_IR || listing > DG_LISTING_PROOFS)
        raise_error(DG_ERROR_ARGUMENT, "%d names no listing", (int)listing);
    proven_path_vec paths = paths_of(function);
    const char *contents =
        listing == DG_LISTING_PROOFS
            ? evidence_of_paths(function_tracer(function), &function->contract.declarations, &paths)
            : selector_listing(scratch(), &function->variants, listing == DG_LISTING_GUARD_ASM);
    *out = arena_strdup(scope_arena(), contents);
    return DG_OK;
}

dg_status dg_function_profile(dg_function *function, const dg_profile **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(out);
    if (!function->options.profile)
        raise_error(DG_ERROR_ARGUMENT, "the function was not compiled with the option `profile`");
    VEC(const dg_kernel_time *) launches = {0};
    for (int id = 0; id < function->variants.count; id++) {
        const rt_program *program = function->variants.items[id]->program;
        for (int launch = 0; launch < rt_program_launch_count(program); launch++) {
            dg_kernel_time spent = rt_program_launch_time(program, launch);
            spent.variant = id;
            VEC_PUSH(scope_arena(), &launches,
                     ARENA_COPY(scope_arena(), dg_kernel_time, &spent, 1));
        }
    }
    *out =
        ARENA_COPY(scope_arena(), dg_profile, &((dg_profile){launches.count, launches.items}), 1);
    return DG_OK;
}
