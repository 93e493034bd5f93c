#include "tests/jit/harness.h"

#include <inttypes.h>
#include <math.h>

#include "base/dtype.h"
#include "base/text.h"
#include "frontend/model/model.h"

dg_tensor *sample_of(const int64_t *sizes, int rank)
{
    dg_tensor *tensor = dg_tensor_new(DG_FLOAT32, rank, sizes, NULL);
    float *data = dg_data(tensor);
    for (int64_t i = 0; i < dg_int_value(dg_numel(tensor)); i++)
        data[i] = 2 * sinf(1.7F * (float)i + 0.3F * (float)sizes[0] + 1);
    return tensor;
}

dg_tensor *bounded(dg_tensor *tensor, int64_t min, int64_t max)
{
    assert_ok(dg_mark_dynamic(tensor, 0, min, max));
    return tensor;
}

static void free_function(void *function)
{
    dg_function_free(function);
}

dg_model *model_of(dg_model_fn body, int input_count, void *user)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new(body, input_count, 1, user, &model));
    model_defer(scratch(), model);
    return model;
}

subject compile_model(dg_model *model, const dg_options *options)
{
    subject compiled = {model, NULL};
    assert_ok(dg_compile(model, options, &compiled.function));
    arena_defer(scratch(), free_function, compiled.function);
    return compiled;
}

subject compile_unary(dg_tensor *(*body)(dg_tensor *), const dg_options *options)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new_unary(body, &model));
    model_defer(scratch(), model);
    return compile_model(model, options);
}

bool tensors_agree(const dg_tensor *got, const dg_tensor *wanted)
{
    dg_dtype dtype = dg_dtype_of(wanted);
    bool agree = dg_dtype_of(got) == dtype && dg_rank(got) == dg_rank(wanted);
    for (int axis = 0; agree && axis < dg_rank(got); axis++)
        agree = dg_int_eq(dg_size(got, axis), dg_size(wanted, axis));
    if (!agree)
        return false;
    size_t bytes = (size_t)dg_int_value(dg_numel(got)) * dg_dtype_size(dtype);
    char *both = arena_alloc(scratch(), 2, bytes);
    assert_ok(dg_read(got, both, bytes));
    assert_ok(dg_read(wanted, both + bytes, bytes));
    for (size_t at = 0; agree && at < bytes; at += dg_dtype_size(dtype)) {
        double a = element_load_float(dtype, both + at);
        double b = element_load_float(dtype, both + bytes + at);
        agree = a == b || (dtype_is_float(dtype) && fabs(a - b) <= 1e-4 * (1 + fabs(b)));
    }
    return agree;
}

dg_status call_checked(subject compiled, dg_tensor *const *inputs)
{
    dg_tensor *got = NULL;
    dg_tensor *wanted = NULL;
    dg_status status = dg_call(compiled.function, inputs, &got);
    if (status == DG_OK) {
        assert_ok(dg_model_run_eager(compiled.model, inputs, &wanted));
        assert_true(tensors_agree(got, wanted));
    }
    return status;
}

int compiles(subject compiled)
{
    dg_stats stats = {.size = sizeof stats};
    assert_ok(dg_function_stats(compiled.function, &stats));
    return stats.compiles;
}

const char *counterexample(void)
{
    const dg_error *error = dg_last_error();
    text out = {.owner = scratch()};
    for (int i = 0; i < error->counterexample_count; i++) {
        text_separate(&out, " ");
        text_format(&out, "%s=%" PRId64, error->counterexample_dims[i],
                    error->counterexample_sizes[i]);
    }
    return text_string(&out);
}

const char *fix(void)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < dg_last_error()->fix_count; i++) {
        text_separate(&out, " ");
        text_add(&out, dg_last_error()->fix[i]);
    }
    return text_string(&out);
}

const char *expressions(const dg_guard_list *list)
{
    text out = {.owner = scratch()};
    for (int i = 0; i < list->count; i++) {
        text_separate(&out, "; ");
        text_add(&out, list->items[i]->expr);
    }
    return text_string(&out);
}

static void release_buffer(void *buffer)
{
    dg_buffer_release(buffer);
}

dg_buffer *new_buffers(int count)
{
    dg_buffer *buffers = ARENA_ARRAY(scratch(), dg_buffer, count);
    for (int i = 0; i < count; i++)
        arena_defer(scratch(), release_buffer, &buffers[i]);
    return buffers;
}

dg_tensor *tensor_over(const dg_buffer *buffer)
{
    return dg_tensor_wrap(buffer->dtype, buffer->rank, buffer->sizes, NULL, buffer->data);
}
