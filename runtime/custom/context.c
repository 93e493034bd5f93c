#include "runtime/custom/context.h"

#include <string.h>

#include "base/error.h"
#include "runtime/device.h"
#include "runtime/workspace.h"

dg_status rt_context_note_error(dg_op_context *call)
{
    dg_status kind = error_status();
    if (call && !call->error)
        call->error = error_clone(dg_last_error());
    return kind;
}

static void free_error(void *error)
{
    error_free(error);
}

void rt_context_end(dg_op_context *call, dg_status status, const char *what)
{
    if (call->finish)
        call->finish(call);
    const char *name = call->op->info.qualified_name;
    const dg_error *cause = call->error;
    if (cause)
        arena_defer(scratch(), free_error, (void *)cause);
    else if (status == DG_OK)
        return;
    if (!cause)
        raise_error(DG_ERROR_KERNEL,
                    "the %s of %s returned the status %s; dg_op_fail lets it say why", what, name,
                    dg_status_name(status));
    dg_error error = *cause;
    error.message = arena_format(scratch(), "in the %s of %s: %s", what, name, cause->message);
    error.where = current_where() ? current_where() : cause->where;
    raise_described(&error);
}

dg_status dg_op_fail(dg_op_context *call, dg_status kind, const char *message)
{
    bool is_error = kind != DG_OK && kind != DG_ERROR_INTERNAL && status_is_known(kind);
    error_set(&(dg_error){.kind = is_error ? kind : DG_ERROR_KERNEL,
                          .message = message ? message : "it failed"});
    return rt_context_note_error(call);
}

int dg_op_gpu(const dg_op_context *call)
{
    return call ? (int)call->device - RT_FIRST_GPU : -1;
}

rt_tensor rt_context_new_tensor(const dg_op_context *call, dg_dtype dtype, int rank,
                                const int64_t *sizes)
{
    rt_tensor tensor = rt_tensor_describe(dtype, rank, sizes);
    size_t bytes = rt_tensor_bytes(&tensor);
    tensor.device = call->device;
    tensor.buffer = call->buffer_pool && call->device == RT_CPU
                        ? rt_buffer_pool_acquire(call->buffer_pool, bytes)
                        : rt_device_allocate(call->device, bytes);
    tensor.data = rt_buffer_defer(scratch(), tensor.buffer)->data;
    return tensor;
}

const rt_tensor *rt_context_allocate(const dg_op_context *call, dg_dtype dtype, int rank,
                                     const int64_t *sizes)
{
    rt_tensor tensor = rt_context_new_tensor(call, dtype, rank, sizes);
    rt_results_add(call->results, &tensor);
    return &call->results->tensors.items[call->results->tensors.count - 1];
}

void *dg_op_result(dg_op_context *call, dg_dtype dtype, int rank, const int64_t *sizes)
{
    CATCH(frame) {
        rt_context_note_error(call);
        return NULL;
    }
    EXPECT_NOT_NULL(call);
    if (!call->results)
        raise_error(DG_ERROR_ARGUMENT, "dg_op_result is for kernels; a rule calls dg_op_return");
    if (rank > 0)
        EXPECT_NOT_NULL(sizes);
    return rt_context_allocate(call, dtype, rank, sizes)->data;
}
