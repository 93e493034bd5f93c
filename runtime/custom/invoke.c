#include "runtime/custom/invoke.h"

#include <string.h>

#include "base/error.h"
#include "runtime/cuda/driver.h"
#include "runtime/device.h"

rt_leaf_vec rt_op_leaves(const dg_op *op, const dg_kernel_arg *arguments, int count)
{
    rt_leaf_vec leaves = {0};
    for (int i = 0; i < count; i++) {
        bool is_list = arguments[i].kind == DG_VALUE_LIST;
        bool is_write = rt_op_mutates(op, i);
        for (int64_t item = 0; item < (is_list ? arguments[i].count : 1); item++) {
            const dg_kernel_arg *value = is_list ? &arguments[i].items[item] : &arguments[i];
            VEC_PUSH(scratch(), &leaves,
                     (rt_leaf){value, is_write && value->kind == DG_VALUE_TENSOR});
        }
    }
    return leaves;
}

dg_kernel_arg *rt_arguments_copy(arena *owner, const dg_kernel_arg *arguments, int count)
{
    dg_kernel_arg *copy = ARENA_COPY(owner, dg_kernel_arg, arguments, count);
    for (int i = 0; i < count; i++) {
        copy[i].string = arena_strdup(owner, copy[i].string);
        if (copy[i].kind == DG_VALUE_LIST)
            copy[i].items = rt_arguments_copy(owner, copy[i].items, (int)copy[i].count);
    }
    return copy;
}

/* The tensor as the kernel expects it: contiguous, aligned, and a copy if it is mutated. */
static rt_tensor prepare_tensor(const dg_op_context *call, const rt_tensor *input, bool is_mutated)
{
    dg_dtype dtype = (dg_dtype)input->dtype;
    if (!is_mutated && rt_tensor_numel(input) > 0) {
        rt_tensor ready = rt_tensor_on_device(input, call->device);
        rt_buffer_defer(scratch(), ready.buffer);
        if ((uintptr_t)ready.data % dg_dtype_size(dtype) == 0)
            return ready;
    }
    rt_tensor copy = rt_context_new_tensor(call, dtype, (int)input->rank, input->sizes);
    rt_device_copy(&copy, input);
    if (is_mutated)
        rt_results_add(call->results, &copy);
    return copy;
}

static const dg_kernel_arg *bind_arguments(const dg_op_context *call, const rt_op_call *attributes,
                                           const rt_op_inputs *inputs)
{
    dg_kernel_arg *arguments =
        rt_arguments_copy(scratch(), attributes->arguments, attributes->argument_count);
    rt_leaf_vec leaves = rt_op_leaves(call->op, arguments, attributes->argument_count);
    const rt_tensor *tensor = inputs->tensors;
    const int64_t *integer = inputs->integers;
    for (int i = 0; i < leaves.count; i++) {
        dg_kernel_arg *value = (dg_kernel_arg *)leaves.items[i].value;
        if (rt_is_integer(value)) {
            value->integer = *integer++;
            value->real = (double)value->integer;
        } else if (value->kind == DG_VALUE_TENSOR) {
            rt_tensor ready = prepare_tensor(call, tensor++, leaves.items[i].is_mutated);
            value->sizes = ARENA_COPY(scratch(), int64_t, ready.sizes, DG_MAX_RANK);
            value->data = ready.data;
            value->count = rt_tensor_numel(&ready);
        }
    }
    return arguments;
}

static const rt_callback *kernel_for(const dg_op *op, int64_t device)
{
    const rt_callback *kernel = op->callbacks[device == RT_CPU ? RT_CPU_KERNEL : RT_GPU_KERNEL];
    if (!kernel)
        raise_error(DG_ERROR_NO_KERNEL,
                    "%s has no kernel for %s; add one with dg_op_register_kernel, or run it on "
                    "another device",
                    op->info.qualified_name, device == RT_CPU ? "cpu" : "cuda");
    return kernel;
}

rt_results *rt_op_invoke(arena *owner, const dg_op *op, const rt_op_call *attributes,
                         const rt_op_inputs *inputs)
{
    rt_results *results = rt_results_new(owner, op->info.qualified_name, attributes->where);
    CATCH(frame)
        raise_again();
    frame.where = attributes->where;
    const rt_callback *kernel = kernel_for(op, inputs->device);
    dg_op_context call = {op, scratch(), .device = inputs->device,
                          .buffer_pool = inputs->buffer_pool, .results = results};
    call.arguments = bind_arguments(&call, attributes, inputs);
    call.argument_count = attributes->argument_count;
    results->mutated_count = results->tensors.count;
    if (inputs->device != RT_CPU) {
        cuda_enter(inputs->device);
        /* Other code may still be writing the inputs. This thread's stream waits for the legacy
         * default stream only when work is queued on it, so wait for both. */
        cuda_wait();
        cuda_expect(cuda.cuStreamSynchronize(CUDA_LEGACY_STREAM), "finish the GPU's earlier work");
    }
    uintptr_t stream = dg_use_gpu_stream(CUDA_THREAD_STREAM); /* The kernel may make calls too. */
    dg_status status =
        ((dg_kernel_fn)kernel->function)(&call, call.arguments, call.argument_count, kernel->user);
    (void)dg_use_gpu_stream(stream);
    /* Wait even after a failure, since the GPU may be using memory that is about to be released. */
    int waited = inputs->device == RT_CPU ? CUDA_OK : cuda.cuStreamSynchronize(CUDA_THREAD_STREAM);
    rt_context_end(&call, status, "kernel");
    if (waited != CUDA_OK)
        cuda_expect(waited, "finish a custom kernel's work");
    return results;
}

rt_results *rt_op_invoke_step(arena *owner, const dg_op *op, const rt_op_call *attributes,
                              const int64_t *operands, int count, rt_op_inputs inputs)
{
    CATCH(frame)
        raise_again();
    rt_leaf_vec leaves = rt_op_leaves(op, attributes->arguments, attributes->argument_count);
    rt_tensor *tensors = ARENA_ARRAY(scratch(), rt_tensor, leaves.count);
    inputs.tensors = tensors;
    int used = 0;
    for (int i = 0; i < leaves.count; i++) {
        const dg_kernel_arg *value = leaves.items[i].value;
        if (value->kind != DG_VALUE_TENSOR)
            continue;
        ENSURE(value->rank >= 0 && value->rank < count - used);
        rt_tensor tensor = rt_tensor_describe(value->dtype, value->rank, operands + used + 1);
        memcpy((void *)&tensor.data, operands + used, sizeof tensor.data);
        tensor.device = inputs.device;
        *tensors++ = tensor;
        used += 1 + value->rank;
    }
    inputs.integers = operands + used;
    for (int i = 0; i < leaves.count; i++)
        used += rt_is_integer(leaves.items[i].value);
    ENSURE(used == count);
    rt_results *results = rt_op_invoke(owner, op, attributes, &inputs);
    rt_results_expect_count(results, attributes->result_count);
    return results;
}
