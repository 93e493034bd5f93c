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

/* Generated elements repeat with this period. It is prime, so that rows of any usual length
 * differ. */
#define PATTERN_LENGTH 16381

/* The standard deviation of the logarithms of a batch's row lengths, as in real sentences. */
#define LENGTH_DEVIATION 0.6

/* The index in `sizes` of this axis's dim, or -1. A dim called INPUT[AXIS] takes precedence over
 * the model's name for the axis. */
static int find_axis(const dg_dim_sizes *sizes, const dg_tensor_info *input, int axis)
{
    int position = sizes_find(sizes, format("%s[%d]", input->name, axis));
    if (position < 0)
        position = sizes_find(sizes, format("%s[%d]", input->name, axis - input->rank));
    return position >= 0 ? position : sizes_find(sizes, input->dims[axis]);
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

static void release_data(void *address)
{
    rt_buffer_release(*(rt_buffer **)address);
}

static int find_mask(const dg_model_info *model, const char *name)
{
    for (int i = 0; i < model->input_count; i++)
        if (strcmp(model->inputs[i]->name, name) == 0 && model->inputs[i]->rank == 2)
            return i;
    raise_error(DG_ERROR_ARGUMENT, "the mask '%s' is no input of the model with the rank 2", name);
}

feeder feeder_new(const dg_model *model, const dg_stream *stream, const dg_replay_options *options)
{
    feeder result = {dg_model_get_info(model), stream, options, .mask = -1};
    if (options->mask && !options->make_inputs)
        result.mask = find_mask(result.model, options->mask);
    result.data = ARENA_ARRAY(scratch(), rt_buffer *, result.model->input_count);
    for (int i = 0; i < result.model->input_count && !options->make_inputs; i++) {
        expect_described(result.model->inputs[i], stream);
        arena_defer(scratch(), release_data, (void *)&result.data[i]);
    }
    return result;
}

/* The Box-Muller transform. */
static double draw_normal(random_state *random)
{
    double radius = sqrt(-2 * log(1 - draw_uniform(random)));
    return radius * cos(2 * M_PI * draw_uniform(random));
}

static rt_buffer *generate(dg_dtype dtype, int64_t bytes, int input)
{
    /* Linux would overcommit, and then kill the process while it fills the buffer. */
    if (bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES) / 2)
        raise_error(DG_ERROR_MEMORY, "out of memory: an input would take %s", format_bytes(bytes));
    rt_buffer *buffer = rt_buffer_new((size_t)bytes);
    int64_t width = (int64_t)dg_dtype_size(dtype);
    int64_t pattern = int_min(bytes, PATTERN_LENGTH * width);
    char *data = buffer->data;
    random_state random = {.seed = (uint64_t)input};
    for (int64_t at = 0; at < pattern; at += width)
        element_store_float(dtype, data + at, dtype_is_float(dtype) ? draw_normal(&random) : 1);
    for (int64_t at = pattern; at < bytes; at += pattern)
        memcpy(data + at, data, (size_t)int_min(pattern, bytes - at));
    return buffer;
}

static rt_tensor described_input(const feeder *feed, int index, int call)
{
    const dg_tensor_info *input = feed->model->inputs[index];
    dg_dim_sizes dims = stream_call(feed->stream, call);
    int64_t sizes[DG_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++)
        sizes[axis] = input->sizes[axis] >= 0 ? input->sizes[axis]
                                              : dims.sizes[find_axis(&dims, input, axis)];
    return rt_tensor_describe(input->dtype, input->rank, sizes);
}

/* Draws log-normal row lengths, scaled so that the longest row is full, as when a tokenizer pads a
 * batch. */
static int64_t *drawn_lengths(const rt_tensor *mask, int call)
{
    int64_t rows = mask->sizes[0];
    double *drawn = ARENA_ARRAY(scratch(), double, rows);
    random_state random = {.seed = (uint64_t)call};
    double longest = 0;
    for (int64_t row = 0; row < rows; row++) {
        drawn[row] = exp(LENGTH_DEVIATION * draw_normal(&random));
        longest = fmax(longest, drawn[row]);
    }
    int64_t *lengths = ARENA_ARRAY(scratch(), int64_t, rows);
    for (int64_t row = 0; row < rows; row++)
        lengths[row] = (int64_t)ceil(drawn[row] / longest * (double)mask->sizes[1]);
    return lengths;
}

static void fill_mask(const rt_tensor *mask, int call)
{
    const int64_t *lengths = drawn_lengths(mask, call);
    for (int64_t row = 0; row < mask->sizes[0]; row++)
        for (int64_t index = 0; index < mask->sizes[1]; index++)
            element_store_float((dg_dtype)mask->dtype,
                                rt_tensor_element(mask, (int64_t[]){row, index}),
                                index < lengths[row]);
}

void feeder_count_positions(const feeder *feed, int call, dg_replay_run *run)
{
    if (feed->mask < 0)
        return;
    rt_tensor mask = described_input(feed, feed->mask, call);
    const int64_t *lengths = drawn_lengths(&mask, call);
    run->places += rt_tensor_numel(&mask);
    for (int64_t row = 0; row < mask.sizes[0]; row++)
        run->real_places += lengths[row];
}

static dg_tensor *generated_input(const feeder *feed, int index, int call)
{
    const dg_tensor_info *input = feed->model->inputs[index];
    rt_tensor plain = described_input(feed, index, call);
    int64_t bytes = rt_tensor_numel(&plain) * (int64_t)dg_dtype_size(input->dtype);
    if (!feed->data[index] || feed->data[index]->bytes < (size_t)bytes) {
        rt_buffer *larger = generate(input->dtype, bytes, index);
        rt_buffer_release(feed->data[index]);
        feed->data[index] = larger;
    }
    plain.buffer = feed->data[index];
    plain.data = plain.buffer->data;
    if (index == feed->mask)
        fill_mask(&plain, call);
    return tensor_from_descriptor(&plain);
}

dg_tensor **feeder_inputs(const feeder *feed, int call)
{
    dg_dim_sizes sizes = stream_call(feed->stream, call);
    dg_tensor **inputs = ARENA_ARRAY(scratch(), dg_tensor *, feed->model->input_count);
    if (feed->options->make_inputs)
        feed->options->make_inputs(&sizes, inputs, feed->options->user);
    else
        for (int i = 0; i < feed->model->input_count; i++)
            inputs[i] = generated_input(feed, i, call);
    return inputs;
}
