#include "tools/checked_api.h"

static void end_scope(void *unused)
{
    (void)unused;
    const dg_error *before = dg_last_error() ? error_clone(dg_last_error()) : NULL;
    if (dg_scope_end() != DG_OK && before)
        error_set(before);
    error_free(before);
}

void scope_begin_for_frame(void)
{
    expect_ok(dg_scope_begin());
    arena_defer(scratch(), end_scope, NULL);
}

const dg_variant_info *function_variant(dg_function *function, int id)
{
    const dg_variant_info *info = dg_function_variant(function, id);
    if (!info)
        raise_again();
    return info;
}

dg_stats function_stats(dg_function *function)
{
    dg_stats stats = {.size = sizeof stats};
    expect_ok(dg_function_stats(function, &stats));
    return stats;
}

bool function_admits(dg_function *function, const dg_dim_sizes *sizes)
{
    dg_status status = dg_function_admits(function, sizes);
    if (status != DG_ERROR_CONSTRAINT_VIOLATION)
        expect_ok(status);
    return status == DG_OK;
}

const dg_dim_sizes *function_dims(dg_function *function)
{
    const dg_dim_sizes *dims = NULL;
    expect_ok(dg_function_dims(function, NULL, &dims));
    return dims;
}

const dg_dim_bounds *function_bounds(dg_function *function, const char *dim)
{
    const dg_dim_bounds *bounds = NULL;
    expect_ok(dg_function_bounds(function, dim, &bounds));
    return bounds;
}

const dg_coverage *function_coverage(dg_function *function)
{
    const dg_coverage *coverage = NULL;
    expect_ok(dg_function_coverage(function, &coverage));
    return coverage;
}
