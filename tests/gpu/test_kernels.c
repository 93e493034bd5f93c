/* The GPU's schedules for maps and rows, and its elementary functions. */
#include <math.h>

#include "tests/gpu/graphs.h"

TEST(an_encoder_matches_in_one_launch_for_each_kernel)
{
    static const int64_t sizes[][2] = {{0, 3}, {2, 0}, {1, 1}, {3, 7}};
    graph_test *test = encoder(NULL, 1);
    graph_test_compile(test);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        graph_test_check(test, sizes[i]);
    gpu_counts counts = counted_check(test, VALUES(2, 65));
    assert_counted(counts.launches, 9, 9);
    assert_counted(counts.matrix_products, 0, 0);
}

TEST(maps_take_whole_sectors_and_a_long_row_takes_global_scratch)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = input_of(test, SIZES(graph_test_dim(test, "n", 0, INT32_MAX)));
    graph_test_output(test, ir_unary(IR_NEG, x));
    graph_test_compile(test);
    assert_contains(kernels_of(test).items[0], "st.global.v4");
    assert_counted(counted_check(test, VALUES(4096)).sectors, 1024, 1024);
    test = graph_test_new(NULL);
    test->tolerance = 1e-5;
    graph_test_output(test,
                      softmax(input_of(test, SIZES(N(2), graph_test_dim(test, "n", 0, 16000)))));
    graph_test_compile(test);
    graph_test_check(test, VALUES(5));
    graph_test_check(test, VALUES(12301));
}

TEST(float64_functions_are_within_four_epsilons)
{
    enum {
        COUNT = 20000
    };
    double *x = ARENA_ARRAY(scratch(), double, COUNT);
    double *y = ARENA_ARRAY(scratch(), double, COUNT);
    rng random = {3};
    for (int i = 0; i < COUNT; i++) {
        x[i] = ldexp(rng_uniform(&random, -1, 1),
                     (int)rng_between(&random, -1, 1) * (i % 2 ? 3 : i % 1000));
        y[i] = rng_uniform(&random, -700, 700) / log(fabs(x[i]));
    }
    x[0] = ldexp(6381956970095103, 797); /* The float64 nearest to a quarter turn. */
    y[0] = 1;
    const rt_tensor *got = graph_test_run(library_graph_test(COUNT), NULL, (const void *[]){x, y});
    for (int i = 0; i < COUNT; i++) {
        long double wanted[] = {
            sinl(x[i]),      cosl(x[i]), tanhl(x[i]), erfl(x[i]), powl(fabs(x[i]), y[i]),
            fmod(x[i], y[i])};
        for (int f = 0; f < COUNT_OF(wanted); f++)
            if (!(fabsl(((double *)got[f].data)[i] - wanted[f]) <= 0x1p-50 * fabsl(wanted[f])))
                fail_msg("function %d of %.17g and %.17g is %.17g", f, x[i], y[i],
                         ((double *)got[f].data)[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_encoder_matches_in_one_launch_for_each_kernel),
        cmocka_unit_test(maps_take_whole_sectors_and_a_long_row_takes_global_scratch),
        cmocka_unit_test(float64_functions_are_within_four_epsilons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
