/* A session whose steps are calls of a compiled function. */
#include "runtime/session/session.h"

#include "base/error.h"
#include "jit/call/call.h"
#include "jit/function/function.h"

static dg_status call(void *function, const dg_buffer *inputs, dg_buffer *outputs,
                      const rt_session_call *session)
{
    return function_call_buffers(function, inputs, outputs, session);
}

/* A model that fails to compile without example inputs may still compile with them, so only errors
 * that no example could fix are rethrown. */
static rt_append_vec list_appends(void *owner)
{
    dg_function *function = owner;
    dg_status status = dg_prepare(function, NULL);
    if (status == DG_ERROR_CANCELLED || status == DG_ERROR_MEMORY ||
        status == DG_ERROR_CONSTRAINT_VIOLATION)
        raise_again();
    function_lock(function);
    return rt_variant_selector_appends(function->selector);
}

dg_status dg_function_session(dg_function *function, const dg_session_options *options,
                              dg_session **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(function);
    EXPECT_NOT_NULL(out);
    const dg_model_info *info = &function->model->info;
    *out = rt_session_new(&(rt_session_model){info->input_count, info->inputs, info->output_count,
                                              info->outputs, function, call, list_appends},
                          options);
    return DG_OK;
}
