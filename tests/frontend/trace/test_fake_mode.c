/* Fake tensors outside any compile. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "frontend/tensor/tensor.h"
#include "tests/jit/harness.h"

#define FAKE(...) (&(dg_fake_options){.size = sizeof(dg_fake_options), __VA_ARGS__})

static void free_environment(void *environment)
{
    dg_shape_env_free(environment);
}

static dg_shape_env *private_environment(void)
{
    dg_shape_env *environment = NULL;
    assert_ok(dg_shape_env_new(&environment));
    arena_defer(scratch(), free_environment, environment);
    return environment;
}

static dg_tensor *empty(dg_dtype dtype, int64_t rows, int64_t columns)
{
    return dg_tensor_new(dtype, 2, (int64_t[]){rows, columns}, NULL);
}

static dg_int unknown_integer(void)
{
    return dg_item(dg_tensor_new(DG_INT64, 0, NULL, NULL));
}

static long peak_kilobytes(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

TEST(a_model_of_100_gigabytes_is_checked_in_megabytes)
{
    long before = peak_kilobytes();
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *x = dg_ones(DG_SHAPE(4096, 50000), DG_FLOAT32);
    for (int layer = 0; layer < 10; layer++)
        x = dg_gelu(dg_linear(x, empty(DG_FLOAT32, 50000, 50000), NULL));
    x = dg_embedding(x, dg_zeros(DG_SHAPE(1000, 1000000), DG_INT64));
    assert_ok(dg_mode_end());
    assert_true(dg_is_fake(x));
    assert_int_equal(dg_int_value(dg_size(x, 1)), 1000000);
    assert_true(peak_kilobytes() - before < 64 * 1024L);
}

TEST(a_fake_tensor_has_a_layout_and_aliases)
{
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *x = empty(DG_BFLOAT16, 6, 4);
    dg_tensor *part = dg_transpose(dg_slice(x, 0, 1, DG_END, 2), 0, 1);
    assert_int_equal(dg_dtype_of(part), DG_BFLOAT16);
    assert_int_equal(dg_int_value(dg_stride(part, 1)), 8);
    assert_int_equal(dg_int_value(dg_storage_offset(part)), 4);
    assert_true(dg_shares_storage(part, x));
    assert_false(dg_shares_storage(dg_contiguous(part), x));
    assert_ok(dg_mode_end());
}

TEST(cuda_tensors_need_no_gpu)
{
    dg_tensor *parameters[] = {sample(3, 3), sample(3)};
    assert_ok(dg_fake_mode_begin(NULL));
    for (int i = 0; i < COUNT_OF(parameters); i++)
        parameters[i] = dg_to_device(dg_to(parameters[i], DG_FLOAT16), "cuda:2");
    dg_tensor *host = empty(DG_FLOAT16, 5, 3);
    dg_tensor *y = dg_linear(dg_to_device(host, "cuda:2"), parameters[0], parameters[1]);
    assert_int_equal(dg_dtype_of(y), DG_FLOAT16);
    assert_int_equal(dg_gpu_of(dg_mul(dg_float(2), dg_select(y, 0, 0))), 2);
    assert_int_equal(dg_gpu_of(host), -1);
    assert_int_equal(dg_gpu_of(dg_to_device(y, "cpu")), -1);
    assert_status(dg_tensor_status(dg_add(y, host)), DG_ERROR_DEVICE);
    assert_contains(dg_last_error()->message, "on cuda:2 and on cpu");
    assert_ok(dg_mode_end());
}

TEST(a_gradient_is_on_the_device_of_its_tensor)
{
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *host = dg_set_requires_grad(empty(DG_FLOAT32, 2, 2), true);
    dg_tensor *weight = dg_set_requires_grad(dg_to_device(empty(DG_FLOAT32, 2, 2), "cuda"), true);
    dg_tensor *sum = dg_add(dg_to_device(host, "cuda"), weight);
    assert_ok(dg_backward(dg_sum(sum, DG_ALL_AXES, false), NULL));
    assert_int_equal(dg_gpu_of(dg_grad(host)), -1);
    assert_int_equal(dg_gpu_of(dg_copy_(dg_grad(weight), dg_grad(host))), 0);
    assert_ok(dg_mode_end());
}

TEST(real_tensors_are_converted_with_their_aliasing_and_never_changed)
{
    dg_tensor *base = sample(4, 3);
    dg_tensor *row = dg_select(base, 0, 2);
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *fake_row = dg_zero_(row);
    assert_true(dg_is_fake(fake_row));
    assert_ptr_equal(dg_to_fake(row), fake_row);
    assert_int_equal(dg_int_value(dg_storage_offset(fake_row)), 6);
    assert_ok(dg_fake_mode_begin(NULL));
    assert_true(dg_shares_storage(fake_row, dg_transpose(base, 0, 1)));
    assert_ok(dg_mode_end());
    assert_false(dg_shares_storage(fake_row, dg_clone(base)));
    assert_null(dg_data(base));
    assert_ok(dg_mode_end());
    assert_true(tensors_agree(base, sample(4, 3)));
}

TEST(an_option_refuses_real_tensors)
{
    dg_tensor *real = sample(3);
    assert_ok(dg_fake_mode_begin(FAKE(.refuse_real = true)));
    assert_status(dg_tensor_status(dg_sin(real)), DG_ERROR_REAL_IN_FAKE_MODE);
    assert_contains(dg_last_error()->message, "dg_to_fake");
    assert_ok(dg_tensor_status(dg_add(dg_to_fake(real), dg_float(1))));
    assert_ok(dg_fake_mode_begin(NULL));
    assert_ok(dg_tensor_status(dg_sin(real)));
    assert_ok(dg_mode_end());
    assert_status(dg_tensor_status(dg_sin(real)), DG_ERROR_REAL_IN_FAKE_MODE);
    assert_ok(dg_mode_end());
    assert_false(dg_is_fake(dg_sin(real)));
    assert_status(dg_mode_end(), DG_ERROR_ARGUMENT);
    assert_status(dg_tensor_status(dg_to_fake(real)), DG_ERROR_ARGUMENT);
}

static void multiply(void *user)
{
    dg_tensor **tensors = user;
    tensors[2] = dg_keep(dg_matmul(tensors[0], tensors[1]));
    (void)dg_grad_mode_begin(false);
}

TEST(a_callback_runs_in_fake_mode_and_its_modes_end_with_it)
{
    dg_tensor *tensors[] = {sample(2, 3), sample(3, 5), NULL};
    assert_ok(dg_with_fake_mode(NULL, multiply, (void *)tensors));
    assert_true(dg_is_grad_enabled());
    assert_false(dg_is_fake(dg_sin(tensors[0])));
    dg_tensor *later = dg_matmul(tensors[2], sample(5, 7));
    assert_true(dg_is_fake(later));
    assert_int_equal(dg_int_value(dg_size(later, 1)), 7);
    dg_release(tensors[2]);

    tensors[1] = sample(4, 5);
    assert_status(dg_with_fake_mode(NULL, multiply, (void *)tensors), DG_ERROR_SHAPE);
    dg_release(tensors[2]);
}

static const char *next_symbol(const dg_fake_options *options)
{
    assert_ok(dg_scope_begin());
    assert_ok(dg_fake_mode_begin(options));
    const char *name = arena_strdup(scratch(), dg_int_text(unknown_integer()));
    assert_ok(dg_mode_end());
    assert_ok(dg_scope_end());
    return name;
}

static long number_of(const char *symbol)
{
    assert_int_equal(symbol[0], 'u');
    return strtol(symbol + 1, NULL, 10);
}

static dg_tensor *counts_nonzero(dg_tensor *x)
{
    return dg_nonzero(x);
}

TEST(symbols_keep_counting_from_one_scope_to_the_next)
{
    long first = number_of(next_symbol(NULL));
    dg_shape_env *own = private_environment();
    assert_string_equal(next_symbol(FAKE(.environment = own)), "u0");
    assert_string_equal(next_symbol(FAKE(.environment = own)), "u1");
    subject f = compile_unary(counts_nonzero, NULL);
    assert_ok(call(f, sample(3)));
    assert_string_equal(dg_function_variant(f.function, 0)->outputs[0]->dims[0], "u0");
    assert_int_equal(number_of(next_symbol(NULL)), first + 1);
}

TEST(a_tensor_of_another_environment_is_refused)
{
    assert_ok(dg_fake_mode_begin(FAKE(.environment = private_environment())));
    dg_tensor *foreign = empty(DG_FLOAT32, 2, 2);
    dg_int size = unknown_integer();
    assert_ok(dg_mode_end());
    assert_ok(dg_fake_mode_begin(NULL));
    assert_status(dg_tensor_status(dg_sin(foreign)), DG_ERROR_FOREIGN_FAKE);
    assert_status(dg_tensor_status(dg_zeros(DG_SHAPE(size), DG_BOOL)), DG_ERROR_FOREIGN_FAKE);
    assert_ok(dg_mode_end());
}

#define THREADS 4
#define SYMBOLS_EACH 50

static void *make_symbols(void *barrier)
{
    bool was_real = !dg_is_fake(empty(DG_FLOAT32, 1, 1));
    bool all_fake = dg_fake_mode_begin(NULL) == DG_OK;
    pthread_barrier_wait(barrier);
    for (int i = 0; i < SYMBOLS_EACH; i++) {
        dg_tensor *places = dg_nonzero(empty(DG_FLOAT32, 3, 3));
        all_fake &= dg_is_proven(dg_compare(dg_int_mul(dg_size(places, 0), 2), DG_LE, 18));
    }
    return was_real && all_fake ? barrier : NULL;
}

TEST(threads_have_their_own_mode_and_share_the_environment)
{
    long first = number_of(next_symbol(NULL));
    pthread_t threads[THREADS];
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    assert_ok(dg_fake_mode_begin(NULL));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, make_symbols, &barrier), 0);
    for (int i = 0; i < THREADS; i++) {
        void *passed = NULL;
        assert_int_equal(pthread_join(threads[i], &passed), 0);
        assert_non_null(passed);
    }
    assert_ok(dg_mode_end());
    pthread_barrier_destroy(&barrier);
    assert_int_equal(number_of(next_symbol(NULL)), first + 1 + (long)THREADS * SYMBOLS_EACH);
}

TEST(counts_from_data_have_the_ranges_of_their_ops)
{
    assert_ok(dg_fake_mode_begin(FAKE(.environment = private_environment())));
    dg_tensor *x = empty(DG_FLOAT32, 3, 4);
    dg_tensor *results[] = {dg_nonzero(x), dg_masked_select(x, dg_isinf(x)), dg_unique(x)};
    for (int i = 0; i < COUNT_OF(results); i++) {
        dg_int count = dg_size(results[i], 0);
        assert_int_equal(number_of(dg_int_text(count)), i);
        assert_true(dg_is_proven(dg_compare(count, DG_GE, 0)));
        assert_true(dg_is_proven(dg_compare(count, DG_LE, 12)));
        assert_false(dg_is_proven(dg_compare(count, DG_LE, 11)));
    }
    assert_ok(dg_mode_end());
}

TEST(a_branch_on_data_names_its_origin_and_a_check_settles_it)
{
    assert_ok(dg_fake_mode_begin(FAKE(.environment = private_environment())));
    dg_int count = dg_size(dg_nonzero_at("here.c:7", empty(DG_BOOL, 3, 4)), 0);
    assert_ok(dg_scope_begin());
    assert_false(dg_int_ge(count, 2));
    assert_status(dg_scope_end(), DG_ERROR_DATA_DEPENDENT);
    assert_contains(dg_last_error()->message,
                    "u0 comes from data at here.c:7; a check that u0 >= 2");
    assert_ok(dg_check(dg_compare(count, DG_GE, 2), "two are always set"));
    assert_true(dg_int_ge(count, 2));
    assert_ok(dg_mode_end());
}

static dg_tensor *beta_mean(dg_tensor *alpha)
{
    dg_tensor *is_valid =
        dg_logical_and(dg_gt(alpha, dg_float(0)), dg_logical_not(dg_isnan(alpha)));
    (void)dg_check(dg_compare(dg_item(dg_all(is_valid, DG_ALL_AXES, false)), DG_EQ, 1),
                   "the parameters must be positive");
    return dg_div(alpha, dg_add(alpha, dg_float(2)));
}

TEST(validation_is_deferred_to_where_there_is_data)
{
    dg_tensor *negative = dg_neg(dg_exp(sample(3)));
    subject f = compile_unary(beta_mean, NULL);
    dg_tensor *y = NULL;
    assert_ok(dg_fake_mode_begin(NULL));
    assert_ok(dg_call(f.function, &negative, &y));
    assert_ok(dg_mode_end());
    assert_true(dg_is_fake(y));
    assert_ok(dg_call(f.function, INPUTS(y), &y));
    assert_int_equal(compiles(f), 0);
    assert_status(call(f, negative), DG_ERROR_ASSERTION);
    assert_ok(call(f, dg_neg(negative)));
}

TEST(data_is_an_error_or_on_request_a_placeholder)
{
    float out[6] = {1, 1, 1, 1, 1, 1};
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *x = dg_ones(DG_SHAPE(2, 3), DG_FLOAT32);
    assert_status(dg_read(x, out, sizeof out), DG_ERROR_NO_DATA);
    assert_status(dg_tensor_save(x, "unwritten.npy"), DG_ERROR_NO_DATA);
    assert_null(dg_to_dlpack(x));
    assert_ok(dg_fake_mode_begin(FAKE(.give_placeholders = true)));
    assert_ok(dg_read(x, out, sizeof out));
    assert_memory_equal(out, ((float[6]){0}), sizeof out);
    dg_tensor *exported = dg_from_dlpack(dg_to_dlpack(x));
    assert_true(shape_same(&exported->shape, &x->shape));
    assert_status(dg_read(dg_unique(x), out, sizeof out), DG_ERROR_DATA_DEPENDENT);
    assert_ok(dg_mode_end());
    assert_ok(dg_mode_end());
}

TEST(symbolic_dims_flow_through_ops_and_gradients)
{
    assert_ok(dg_fake_mode_begin(FAKE(.environment = private_environment())));
    dg_int n = dg_fake_dim("n", 1, 64, 8);
    dg_tensor *x = dg_set_requires_grad(dg_zeros(DG_SHAPE(n, 6), DG_FLOAT32), true);
    dg_tensor *y = dg_view(dg_sin(x), DG_SHAPE(-1, 2));
    assert_string_equal(dg_int_text(dg_size(y, 0)), "3 * n");
    assert_ok(dg_backward(dg_sum(y, DG_ALL_AXES, false), NULL));
    assert_string_equal(dg_int_text(dg_size(dg_grad(x), 0)), "n");
    assert_status(dg_check(dg_compare(dg_fake_dim("n", 1, 2, 1), DG_GE, 0), NULL),
                  DG_ERROR_DECLARATION);
    assert_status(dg_check(dg_compare(dg_fake_dim("m", 1, 2, 3), DG_GE, 0), NULL),
                  DG_ERROR_DECLARATION);
    assert_ok(dg_mode_end());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_of_100_gigabytes_is_checked_in_megabytes),
        cmocka_unit_test(a_fake_tensor_has_a_layout_and_aliases),
        cmocka_unit_test(cuda_tensors_need_no_gpu),
        cmocka_unit_test(a_gradient_is_on_the_device_of_its_tensor),
        cmocka_unit_test(real_tensors_are_converted_with_their_aliasing_and_never_changed),
        cmocka_unit_test(an_option_refuses_real_tensors),
        cmocka_unit_test(a_callback_runs_in_fake_mode_and_its_modes_end_with_it),
        cmocka_unit_test(symbols_keep_counting_from_one_scope_to_the_next),
        cmocka_unit_test(a_tensor_of_another_environment_is_refused),
        cmocka_unit_test(threads_have_their_own_mode_and_share_the_environment),
        cmocka_unit_test(counts_from_data_have_the_ranges_of_their_ops),
        cmocka_unit_test(a_branch_on_data_names_its_origin_and_a_check_settles_it),
        cmocka_unit_test(validation_is_deferred_to_where_there_is_data),
        cmocka_unit_test(data_is_an_error_or_on_request_a_placeholder),
        cmocka_unit_test(symbolic_dims_flow_through_ops_and_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
