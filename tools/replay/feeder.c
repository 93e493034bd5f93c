#include "tools/replay/feeder.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "frontend/tensor/tensor.h"
#include "tools/formats/readable.h"
#include "tools/replay/stream.h"

/* Elements repeat after this many; a prime, so that rows of any usual length differ. */
#define PATTERN_LENGTH 16381

/* The place among the sizes, or -1. A dim called INPUT[AXIS] overrides the model's name. */
static int find_axis(const dg_dim_sizes *sizes, const dg_tensor_info *input, int axis)
{
    int own = sizes_find(sizes, format("%s[%d]", input->name, axis));
    if (own < 0)
        own = sizes_find(sizes, format("%s[%d]", input->name, axis - input->rank));
    return own >= 0 ? own : sizes_find(sizes, input->dims[axis]);
}

static void expect_described(const dg_tensor_info *input, const dg_stream *stream)
{
    if (!input->has_dtype || input->rank < 0)
        raise_error(DG_ERROR_INPUT,
                    "the model does not give the dtype and rank of its input %s, so none can be "
                    "generated",
                    input->name);
    dg_dim_sizes sizes = stream_call(stream, 0);
    for (int axis = 0; axis < input->rank; axis++)
        if (input->sizes[axis] < 0 && find_axis(&sizes, input, axis) < 0)
            raise_error(DG_ERROR_ARGUMENT, "the stream gives no sizes for the dim %s",
                        input->dims[axis]);
}

static void release_data(void *place)
{
    rt_buffer_release(*(rt_buffer **)place);
}

feeder feeder_new(const dg_model *model, const dg_stream *stream, const dg_replay_options *options)
{
    feeder made = {dg_model_get_info(model), stream, options, NULL};
    made.data = ARENA_ARRAY(scratch(), rt_buffer *, made.model->input_count);
    for (int i = 0; i < made.model->input_count && !options->make_inputs; i++) {
        expect_described(made.model->inputs[i], stream);
        arena_defer(scratch(), release_data, (void *)&made.data[i]);
    }
    return made;
}

/* Box and Muller's transform. */
static double draw_normal(draws *random)
{
    double radius = sqrt(-2 * log(1 - draw_uniform(random)));
    return radius * cos(2 * M_PI * draw_uniform(random));
}

static rt_buffer *generate(dg_dtype dtype, int64_t bytes, int input)
{
    /* Linux would grant the request, and kill the process as it is filled. */
    if (bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES) / 2)
        raise_error(DG_ERROR_MEMORY, "out of memory: an input would take %s", format_bytes(bytes));
    rt_buffer *buffer = rt_buffer_new((size_t)bytes);
    int64_t width = (int64_t)dg_dtype_size(dtype);
    int64_t pattern = int_min(bytes, PATTERN_LENGTH * width);
    char *data = buffer->data;
    draws random = {.seed = (uint64_t)input};
    for (int64_t at = 0; at < pattern; at += width)
        element_store_float(dtype, data + at, dtype_is_float(dtype) ? draw_normal(&random) : 1);
    for (int64_t at = pattern; at < bytes; at += pattern)
        memcpy(data + at, data, (size_t)int_min(pattern, bytes - at));
    return buffer;
}

static dg_tensor *generated_input(const feeder *from, int index, const dg_dim_sizes *call)
{
    const dg_tensor_info *input = from->model->inputs[index];
    int64_t sizes[DG_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        sizes[axis] = input->sizes[axis] >= 0 ? input->sizes[axis]
                                              : call->sizes[find_axis(call, input, axis)];
    rt_tensor plain = rt_tensor_describe(input->dtype, input->rank, sizes);
    int64_t bytes = rt_tensor_numel(&plain) * (int64_t)dg_dtype_size(input->dtype);
    if (!from->data[index] || from->data[index]->bytes < (size_t)bytes) {
        rt_buffer *larger = generate(input->dtype, bytes, index);
        rt_buffer_release(from->data[index]);
        from->data[index] = larger;
    }
    plain.buffer = from->data[index];
    plain.data = plain.buffer->data;
    return tensor_from_plain(&plain);
}

dg_tensor **feeder_inputs(const feeder *from, int call)
{
    dg_dim_sizes sizes = stream_call(from->stream, call);
    dg_tensor **inputs = ARENA_ARRAY(scratch(), dg_tensor *, from->model->input_count);
    if (from->options->make_inputs)
        from->options->make_inputs(&sizes, inputs, from->options->user);
    else
        for (int i = 0; i < from->model->input_count; i++)
            inputs[i] = generated_input(from, i, &sizes);
    return inputs;
}
