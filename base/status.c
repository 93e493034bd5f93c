/* The name and exit status of each kind of error. */
#include "base/error.h"
#include "base/memory.h"

static const struct {
    const char *name;
    int exit_code;
} statuses[] = {
    [DG_OK] = {"ok", 0},
    [DG_ERROR_CONSTRAINT_VIOLATION] = {"constraint_violation", 1},
    [DG_ERROR_UNPROVEN] = {"unproven", 1},
    [DG_ERROR_SHAPE] = {"shape", 1},
    [DG_ERROR_DTYPE] = {"dtype", 1},
    [DG_ERROR_INDEX] = {"index", 1},
    [DG_ERROR_ASSERTION] = {"assertion", 1},
    [DG_ERROR_DATA_DEPENDENT] = {"data_dependent", 1},
    [DG_ERROR_RECOMPILE] = {"recompile", 1},
    [DG_ERROR_INPUT] = {"input", 1},
    [DG_ERROR_OVERLAP] = {"overlap", 1},
    [DG_ERROR_ARGUMENT] = {"argument", 2},
    [DG_ERROR_DECLARATION] = {"declaration", 2},
    [DG_ERROR_MARK_IN_TRACE] = {"mark_in_trace", 2},
    [DG_ERROR_FROZEN] = {"frozen", 2},
    [DG_ERROR_UNREADABLE] = {"unreadable", 3},
    [DG_ERROR_DAMAGED] = {"damaged", 3},
    [DG_ERROR_UNSUPPORTED] = {"unsupported", 3},
    [DG_ERROR_UNWRITABLE] = {"unwritable", 4},
    [DG_ERROR_VARIANT_LIMIT] = {"variant_limit", 4},
    [DG_ERROR_OVERFLOW] = {"overflow", 4},
    [DG_ERROR_LIMIT] = {"limit", 4},
    [DG_ERROR_MEMORY] = {"memory", 4},
    [DG_ERROR_DEVICE] = {"device", 4},
    [DG_ERROR_INTERNAL] = {"internal", 4},
    [DG_ERROR_NO_DATA] = {"no_data", 1},
    [DG_ERROR_REAL_IN_FAKE_MODE] = {"real_in_fake_mode", 2},
    [DG_ERROR_FOREIGN_FAKE] = {"foreign_fake", 2},
    [DG_ERROR_CROSS_CHECK] = {"cross_check", 4},
    [DG_ERROR_NEEDS_INFERENCE_MODE] = {"needs_inference_mode", 2},
    [DG_ERROR_INFERENCE_MIXED] = {"inference_mixed", 2},
    [DG_ERROR_NO_VERSION] = {"no_version", 2},
    [DG_ERROR_INFERENCE_VIEW_UPDATE] = {"inference_view_update", 2},
    [DG_ERROR_INFERENCE_VIEW_STALE] = {"inference_view_stale", 2},
    [DG_ERROR_NO_GRAD_VIEW_UPDATE] = {"no_grad_view_update", 2},
    [DG_ERROR_NO_GRAD_VIEW_STALE] = {"no_grad_view_stale", 2},
    [DG_ERROR_LEAF_UPDATE] = {"leaf_update", 2},
    [DG_ERROR_OUT_REQUIRES_GRAD] = {"out_requires_grad", 2},
    [DG_ERROR_SAVED_CHANGED] = {"saved_changed", 2},
    [DG_ERROR_NO_GRADIENT] = {"no_gradient", 2},
    [DG_ERROR_SCHEMA] = {"schema", 2},
    [DG_ERROR_OP_NAME] = {"op_name", 2},
    [DG_ERROR_OP_DEFINED] = {"op_defined", 2},
    [DG_ERROR_MUTATES_ARGS] = {"mutates_args", 2},
    [DG_ERROR_UNKNOWN_OP] = {"unknown_op", 3},
    [DG_ERROR_OP_ARGUMENTS] = {"op_arguments", 2},
    [DG_ERROR_REGISTERED] = {"registered", 2},
    [DG_ERROR_NO_KERNEL] = {"no_kernel", 4},
    [DG_ERROR_NO_FAKE_RULE] = {"no_fake_rule", 3},
    [DG_ERROR_KERNEL] = {"kernel", 4},
    [DG_ERROR_FAKE_RULE] = {"fake_rule", 4},
    [DG_ERROR_UNDECLARED_MUTATION] = {"undeclared_mutation", 4},
    [DG_ERROR_UNDECLARED_ALIAS] = {"undeclared_alias", 4},
    [DG_ERROR_WRONG_TAG] = {"wrong_tag", 4},
    [DG_ERROR_CANCELLED] = {"cancelled", 4},
};

bool status_is_known(dg_status status)
{
    return (unsigned)status < (unsigned)COUNT_OF(statuses);
}

static dg_status known_or_internal(dg_status status)
{
    return status_is_known(status) ? status : DG_ERROR_INTERNAL;
}

const char *dg_status_name(dg_status status)
{
    return statuses[known_or_internal(status)].name;
}

int dg_status_exit_code(dg_status status)
{
    return statuses[known_or_internal(status)].exit_code;
}
