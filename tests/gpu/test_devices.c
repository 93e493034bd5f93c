/* The device is no guard: a call with inputs elsewhere is right, or an error that names both. */
#include <pthread.h>

#include "frontend/model/model.h"
#include "frontend/tensor_api/dlpack.h"
#include "tests/gpu/gpu.h"
#include "tests/jit/harness.h"
#include "tests/jit/models.h"

static const char *const devices[] = {"cpu", "cuda:0", "cuda:1"};

static dg_tensor *on(int device, dg_tensor *tensor)
{
    return dg_to_device(tensor, devices[device]);
}

static void expect_sum(subject f, int own, int first, int second)
{
    dg_tensor *sum = NULL;
    dg_status status =
        dg_call(f.function, INPUTS(on(first, sample(5)), on(second, sample(5))), &sum);
    int stray = first != 0 && first != own ? first : second != own ? second : 0;
    if (stray) {
        assert_status(status, DG_ERROR_DEVICE);
        assert_contains(dg_last_error()->message, devices[stray]);
        assert_contains(dg_last_error()->message, devices[own]);
        return;
    }
    assert_ok(status);
    assert_true(tensors_agree(sum, doubled(sample(5))));
    assert_int_equal(dg_gpu_of(sum), first || second ? own - 1 : -1);
}

TEST(host_inputs_are_uploaded_and_those_of_another_gpu_are_refused)
{
    mock.device_count = 2;
    for (int own = 0; own < COUNT_OF(devices); own++) {
        subject f = compile_model(model_of(added, 2, NULL), OPTIONS(.device = devices[own]));
        for (int pair = 0; pair < COUNT_OF(devices) * COUNT_OF(devices); pair++)
            expect_sum(f, own, pair / COUNT_OF(devices), pair % COUNT_OF(devices));
        assert_int_equal(compiles(f), 1);
    }
}

static dg_tensor *negated_in_place(dg_tensor *x)
{
    return dg_sin(dg_neg_(x));
}

TEST(a_write_reaches_the_input_where_it_is)
{
    subject f = compile_unary(negated_in_place, OPTIONS(.device = "cuda:0"));
    for (int device = 0; device < COUNT_OF(devices); device++) {
        dg_tensor *x = on(device, sample(5));
        dg_tensor *y = NULL;
        bool is_stray = device == 2;
        assert_status(dg_call(f.function, &x, &y), is_stray ? DG_ERROR_DEVICE : DG_OK);
        assert_true(tensors_agree(x, is_stray ? sample(5) : dg_neg(sample(5))));
    }
}

TEST(a_write_to_a_view_on_the_gpu_spares_what_lies_between_its_elements)
{
    dg_tensor *whole = on(1, sample(6));
    dlpack_managed *exported = dg_to_dlpack(whole);
    exported->tensor.sizes[0] = 3;
    exported->tensor.strides[0] = 2;
    dg_tensor *y = NULL;
    subject f = compile_unary(negated_in_place, OPTIONS(.device = "cuda:0"));
    assert_ok(dg_call(f.function, INPUTS(dg_from_dlpack(exported)), &y));
    dg_tensor *wanted = sample(6);
    dg_neg_(dg_slice(wanted, 0, 0, 6, 2));
    assert_true(tensors_agree(whole, wanted));
}

TEST(a_tensor_that_runs_backwards_is_copied_on_its_gpu)
{
    dlpack_managed *exported = dg_to_dlpack(on(1, sample(6)));
    exported->tensor.byte_offset = 5 * sizeof(float);
    exported->tensor.strides[0] = -1;
    dg_tensor *reversed = dg_from_dlpack(exported);
    assert_int_equal(dg_gpu_of(reversed), 0);
    assert_true(tensors_agree(reversed, dg_flip(sample(6), DG_AXES(0))));
}

static void adds_to_a_total(dg_tensor *const *inputs, dg_tensor **outputs, void *total)
{
    outputs[0] = dg_neg(dg_add_(total, inputs[0]));
    outputs[1] = total;
}

TEST(a_captured_tensor_is_read_and_written_on_its_gpu_and_refused_elsewhere)
{
    for (int own = 0; own < COUNT_OF(devices); own++) {
        dg_tensor *total = on(1, sample(5));
        dg_model *model = NULL;
        assert_ok(dg_model_new(adds_to_a_total, 1, 2, total, &model));
        model_defer(scratch(), model);
        subject f = compile_model(model, OPTIONS(.device = devices[own]));
        dg_tensor *outputs[2];
        assert_status(dg_call(f.function, INPUTS(sample(5)), outputs),
                      own == 1 ? DG_OK : DG_ERROR_DEVICE);
        assert_true(tensors_agree(total, own == 1 ? doubled(sample(5)) : sample(5)));
        if (own == 1) {
            assert_true(tensors_agree(outputs[0], dg_neg(doubled(sample(5)))));
            assert_ptr_equal(outputs[1], total);
        }
    }
}

static void counts_in_a_column(dg_tensor *const *inputs, dg_tensor **outputs, void *column)
{
    dg_tensor *own = dg_select(inputs[0], 1, *(const int *)column);
    outputs[0] = dg_sin(dg_add_(own, dg_ones(DG_SHAPE(1), DG_FLOAT32)));
}

#define COUNTS 50

typedef struct counter {
    pthread_t thread;
    int column;
    dg_function *function;
    dg_tensor *table;
    int failures;
} counter;

static void *count_up(void *context)
{
    counter *self = context;
    for (int i = 0; i < COUNTS; i++) {
        dg_tensor *y = NULL;
        self->failures += dg_call(self->function, &self->table, &y) != DG_OK;
    }
    return NULL;
}

TEST(threads_may_write_different_views_of_one_tensor)
{
    const int64_t rows[] = {3, 5000};
    for (int attempt = 0; attempt < 2 * COUNT_OF(rows); attempt++) {
        dg_shape sizes = DG_SHAPE(rows[attempt / 2], 2);
        dg_tensor *table = on(attempt % 2, dg_zeros(sizes, DG_FLOAT32));
        counter both[2];
        for (int i = 0; i < COUNT_OF(both); i++) {
            both[i] = (counter){.column = i, .table = table};
            dg_model *model = model_of(counts_in_a_column, 1, &both[i].column);
            both[i].function = compile_model(model, OPTIONS(.device = "cuda:0")).function;
            assert_ok(dg_prepare(both[i].function, &table));
        }
        for (int i = 0; i < COUNT_OF(both); i++)
            assert_int_equal(pthread_create(&both[i].thread, NULL, count_up, &both[i]), 0);
        for (int i = 0; i < COUNT_OF(both); i++)
            pthread_join(both[i].thread, NULL);
        assert_int_equal(both[0].failures + both[1].failures, 0);
        assert_true(tensors_agree(table, dg_full(sizes, dg_integer(COUNTS), DG_FLOAT32)));
    }
}

TEST(buffers_get_a_gpus_results_on_the_host)
{
    subject f = compile_unary(doubled, OPTIONS(.device = "cuda:0"));
    for (int device = 0; device < 2; device++) {
        dg_buffer *output = new_buffers(1);
        assert_ok(dg_call_into(f.function, INPUTS(on(device, sample(5))), output));
        assert_true(tensors_agree(tensor_over(output), doubled(sample(5))));
    }
}

static void appended_and_summed(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[1] = dg_cat(DG_TENSORS(inputs[1], inputs[0]), 0);
    outputs[0] = dg_sum(outputs[1], DG_ALL_AXES, false);
}

TEST(a_session_on_a_gpu_can_be_truncated)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new(appended_and_summed, 2, 2, NULL, &model));
    assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "1"));
    assert_ok(dg_model_describe_input(model, 1, "kept", DG_FLOAT32, "past"));
    subject f = compile_model(model, OPTIONS(DIMS("past=0:9"), .device = "cuda:0"));
    dg_model_free(model);
    float x = 0;
    float sum = 0;
    dg_buffer input = {DG_FLOAT32, 1, {1}, .data = &x};
    dg_buffer output = {.data = &sum, .capacity = sizeof sum};
    const char *kept = "kept";
    dg_session_options options = {sizeof options, &kept,  (const char *[]){"y1"}, 1,
                                  &kept,          &input, .initial_count = 1};
    dg_session *session = NULL;
    assert_ok(dg_function_session(f.function, &options, &session));
    for (int count = 1; count <= 4; count++) {
        x = (float)count;
        assert_ok(dg_session_run(session, &input, &output));
    }
    assert_true(sum == 1 + 2 + 3 + 4);
    assert_ok(dg_session_truncate(session, 2));
    assert_ok(dg_session_run(session, &input, &output));
    assert_true(sum == 1 + 4);
    dg_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_inputs_are_uploaded_and_those_of_another_gpu_are_refused),
        cmocka_unit_test(a_write_reaches_the_input_where_it_is),
        cmocka_unit_test(a_write_to_a_view_on_the_gpu_spares_what_lies_between_its_elements),
        cmocka_unit_test(a_tensor_that_runs_backwards_is_copied_on_its_gpu),
        cmocka_unit_test(a_captured_tensor_is_read_and_written_on_its_gpu_and_refused_elsewhere),
        cmocka_unit_test(threads_may_write_different_views_of_one_tensor),
        cmocka_unit_test(buffers_get_a_gpus_results_on_the_host),
        cmocka_unit_test(a_session_on_a_gpu_can_be_truncated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
