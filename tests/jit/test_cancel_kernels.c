/* Kernels whose tasks are too long to wait for. */
#include "tests/jit/harness.h"

static dg_tensor *pairs(dg_tensor *x)
{
    return dg_abs(dg_sub(dg_unsqueeze(x, 1), x));
}

static dg_tensor *sum_of_pairs(dg_tensor *x)
{
    return dg_sum(pairs(x), DG_ALL_AXES, false);
}

static dg_tensor *sums_of_columns(dg_tensor *x)
{
    return dg_sum(dg_mul(dg_unsqueeze(pairs(x), 2), dg_narrow(x, 0, 0, 32)), DG_AXES(0, 1), false);
}

/* These two are not cut into chunks, so each is one task. */
static dg_tensor *sorted(dg_tensor *x)
{
    return dg_sort(dg_add(dg_unsqueeze(x, 1), dg_narrow(x, 0, 0, 2)), 0, false).indices;
}

static dg_tensor *scanned(dg_tensor *x)
{
    return dg_cumprod(x, 0);
}

static dg_tensor *scattered(dg_tensor *x)
{
    return dg_scatter_add(dg_narrow(x, 0, 0, 2), 0, dg_to(dg_gt(x, dg_float(0)), DG_INT64), x);
}

static bool counts_down(void *left)
{
    return --*(int *)left < 0;
}

/* Outside its one task, a call asks only a few times. */
static void expect_stopped_inside(dg_tensor *(*body)(dg_tensor *), int64_t length)
{
    subject f = compile_unary(body, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(40)));
    dg_tensor *x = dg_ones(DG_SHAPE(length), DG_FLOAT32);
    dg_buffer *y = new_buffers(1);
    int left = 12;
    assert_ok(dg_set_cancellation(
        &(dg_cancellation){sizeof(dg_cancellation), .is_requested = counts_down, .user = &left}));
    dg_status status = dg_call_into(f.function, &x, y);
    assert_ok(
        dg_set_cancellation(&(dg_cancellation){sizeof(dg_cancellation), .timeout_seconds = 3600}));
    assert_status(status, DG_ERROR_CANCELLED);
    assert_ok(call(f, sample(body == sum_of_pairs ? 1100 : 70)));
    assert_ok(dg_set_cancellation(NULL));
    assert_int_equal(compiles(f), 1);
}

TEST(a_reduction_to_one_value)
{
    expect_stopped_inside(sum_of_pairs, 200000);
}

TEST(a_reduction_of_columns)
{
    expect_stopped_inside(sums_of_columns, 40000);
}

TEST(a_sort)
{
    expect_stopped_inside(sorted, 1 << 20);
}

TEST(a_scan)
{
    expect_stopped_inside(scanned, 1 << 24);
}

TEST(a_scatter)
{
    expect_stopped_inside(scattered, 1 << 24);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reduction_to_one_value),
        cmocka_unit_test(a_reduction_of_columns),
        cmocka_unit_test(a_sort),
        cmocka_unit_test(a_scan),
        cmocka_unit_test(a_scatter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
