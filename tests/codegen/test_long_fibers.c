/* Sorts, scans and reductions that cut a few long fibers into chunks. */
#include <float.h>
#include <math.h>

#include "tests/codegen/harness.h"

#define N(value) sym_const(value)

static ir_node *first_of(ir_node *order, sym count)
{
    return ir_slice(order, 1, N(0), count, N(1));
}

/* Ties everywhere, and a few NaNs, fewer than a top 10 takes. */
static void fill_ties(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)input;
    element_store_float(dtype, element,
                        place % 20011 == 77 ? NAN : (double)rng_between(random, -9000, 9000));
}

TEST(chunks_of_a_sort_merge_stably)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_ties;
    sym rows = graph_test_dim(test, "m", 0, 9);
    ir_node *x =
        ir_input(test->graph, DG_FLOAT32, SIZES(rows, graph_test_dim(test, "n", 0, 100000)));
    graph_test_output(test, ir_argsort(x, 1, false));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "sort sort sort sort sort");
    assert_int_equal(test->compiled.kernel_count, 3);
    graph_test_check(test, VALUES(2, 65537)); /* Four chunks, and two rounds. */
    graph_test_check(test, VALUES(1, 83001)); /* Five chunks, and three. */
    graph_test_check(test, VALUES(3, 70));
    graph_test_check(test, VALUES(1, 0));
}

TEST(a_top_k_merges_the_first_k_of_each_chunk)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_ties;
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(N(1), N(83001)));
    graph_test_output(test, first_of(ir_argsort(x, 1, true), graph_test_dim(test, "k", 0, 83001)));
    graph_test_compile(test);
    assert_contains(graph_test_launches(test), "sort sort sort sort sort");
    const int64_t counts[] = {0, 10, 1000, 20000};
    for (int i = 0; i < COUNT_OF(counts); i++)
        graph_test_check(test, &counts[i]);
}

/* All keys of a run come before those of its neighbour, so each merge exhausts one run first. */
TEST(the_most_chunks_merge_a_sorted_fiber)
{
    const int64_t length = 1100000;
    graph_test *test = graph_test_new(NULL);
    ir_node *keys = ir_iota(test->graph, graph_test_dim(test, "n", 0, INT64_MAX));
    graph_test_output(test, ir_argsort(keys, 0, true));
    graph_test_compile(test);
    const int64_t *order = graph_test_run(test, &length, NULL)->data;
    for (int64_t i = 0; i < length; i++)
        assert_true(order[i] == length - 1 - i);
}

TEST(scans_carry_their_totals_across_chunks)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_fractions;
    test->tolerance = 0x1p-23;
    const dg_shape *sizes =
        SIZES(graph_test_dim(test, "m", 0, 9), graph_test_dim(test, "n", 0, 1 << 20));
    ir_node *x = ir_input(test->graph, DG_FLOAT32, sizes);
    graph_test_output(test, ir_scan(IR_ADD, x, 1));
    graph_test_output(test, ir_scan(IR_MAX, x, 1));
    graph_test_output(test, ir_scan(IR_ADD, ir_input(test->graph, DG_INT8, sizes), 1));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "scan scan scan scan scan scan");
    graph_test_check(test, VALUES(2, 65537));
    graph_test_check(test, VALUES(1, 99999));
    graph_test_check(test, VALUES(9, 70));
    graph_test_check(test, VALUES(1, 0));
}

/* The first fiber is too short to cut, and starts as the second does. */
TEST(a_running_maximum_keeps_its_zeros_and_nans_across_chunks)
{
    enum {
        SHORT = 65536,
        LONG = 70000
    };
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(graph_test_dim(test, "n", 0, LONG)));
    graph_test_output(test, ir_scan(IR_MAX, x, 0));
    graph_test_compile(test);
    float *fiber = ARENA_ARRAY(scratch(), float, LONG);
    for (int zeros = 0; zeros < 8; zeros++) {
        for (int i = 0; i < LONG; i++)
            fiber[i] = i == 40000 ? NAN : -1;
        fiber[1 + zeros / 2] = zeros % 2 ? 0.0F : -0.0F;
        fiber[8] = -fiber[1 + zeros / 2];
        const void *inputs[] = {fiber};
        assert_memory_equal(graph_test_run(test, VALUES(SHORT), inputs)->data,
                            graph_test_run(test, VALUES(LONG), inputs)->data,
                            SHORT * sizeof *fiber);
    }
}

TEST(a_large_top_k_shares_one_threshold)
{
    graph_test *test = graph_test_new(NULL);
    sym k = graph_test_dim(test, "k", 0, 70001);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(N(1), N(70001)));
    graph_test_output(test, first_of(ir_argsort(x, 1, false), k));
    assert_contains(graph_test_listing(test, "loops.txt"), "shared threshold");
    float *fiber = ARENA_ARRAY(scratch(), float, 70001);
    /* All candidates lie in the last chunk or in the first, so the other runs are empty. */
    for (int sign = -1; sign <= 1; sign += 2) {
        for (int i = 0; i < 70001; i++)
            fiber[i] = (float)(sign * i);
        for (int64_t count = 9; count < 30000; count *= 3) {
            const int64_t *order = graph_test_run(test, &count, (const void *[]){fiber})->data;
            for (int64_t i = 0; i < count; i++)
                assert_true(order[i] == (sign > 0 ? i : 70000 - i));
        }
    }
}

TEST(fibers_along_an_outer_axis_are_cut_too)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_ties;
    sym length = graph_test_dim(test, "n", 0, 70000);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(length, graph_test_dim(test, "c", 0, 8)));
    graph_test_output(test, ir_scan(IR_MIN, x, 0));
    graph_test_output(test, ir_reduce(IR_MAX, ir_cast(x, DG_INT16), 1));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "scan scan map map map");
    const int64_t sizes[][2] = {{65537, 1}, {65601, 3}, {65537, 7},
                                {65537, 8}, {70, 5},    {70000, 0}};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        graph_test_check(test, sizes[i]);

    test = graph_test_new(NULL);
    test->fill = fill_ties;
    x = ir_input(test->graph, DG_FLOAT32, SIZES(N(1), N(65601), N(2)));
    graph_test_output(test, first_of(ir_argsort(x, 1, true), N(500)));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "sort sort sort sort sort map");
    graph_test_check(test, NULL);
}

/* As the frontend writes it. */
static ir_node *index_of_maximum(ir_node *x)
{
    sym length = x->shape.sizes[1];
    ir_node *is_maximum =
        ir_binary(IR_OR, ir_binary(IR_EQ, x, ir_reduce(IR_MAX, x, 2)), ir_binary(IR_NE, x, x));
    ir_node *positions = ir_broadcast(ir_iota(x->graph, length), &x->shape);
    return ir_reduce(IR_MIN, ir_select(is_maximum, positions, ir_sym(x->graph, length)), 2);
}

TEST(an_argmax_is_cut_if_its_batch_is_small)
{
    graph_test *test = graph_test_new(NULL);
    sym rows = graph_test_dim(test, "m", 0, INT64_MAX);
    ir_node *x =
        ir_input(test->graph, DG_FLOAT32, SIZES(rows, graph_test_dim(test, "n", 1, INT64_MAX)));
    ir_node *scaled = ir_binary(IR_MUL, x, ir_float(test->graph, DG_FLOAT32, -3));
    graph_test_output(test, ir_cast(index_of_maximum(scaled), DG_INT32));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "rows rows rows rows rows rows");
    graph_test_check(test, VALUES(1, 70001));
    test->fill = fill_ties;
    graph_test_check(test, VALUES(2, 65537));
    graph_test_check(test, VALUES(9, 70));
}

/* Of eight rows none is cut, and of one it is. */
TEST(a_maximum_has_the_same_zero_in_chunks)
{
    enum {
        LENGTH = 65600
    };
    graph_test *test = graph_test_new(NULL);
    ir_node *x =
        ir_input(test->graph, DG_FLOAT32, SIZES(graph_test_dim(test, "m", 0, 8), N(LENGTH)));
    graph_test_output(test, ir_reduce(IR_MAX, x, 2));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "reduce reduce reduce");
    float *fibers = ARENA_ARRAY(scratch(), float, 8 * LENGTH);
    for (int round = 0; round < 16; round++) {
        for (int i = 0; i < LENGTH; i++)
            fibers[i] = -1;
        for (int i = 0; i < 1 << round; i++)
            fibers[rng_between(&test->random, 0, LENGTH - 1)] = i % 2 ? 0.0F : -0.0F;
        const void *inputs[] = {fibers};
        assert_memory_equal(graph_test_run(test, VALUES(1), inputs)->data,
                            graph_test_run(test, VALUES(8), inputs)->data, sizeof(float));
    }
}

static void fill_near_one(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)input, (void)place;
    element_store_float(dtype, element, exp(rng_uniform(random, -0.01, 0.01)));
}

/* The last result differs from that of one pass, which shows that it was not scanned again. */
TEST(float_products_and_float64_sums_keep_their_chunks)
{
    enum {
        LENGTH = 99999
    };
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_near_one;
    test->tolerance = 1e-12;
    ir_node *x = ir_input(test->graph, DG_FLOAT64, SIZES(N(LENGTH)));
    graph_test_output(test, ir_scan(IR_MUL, x, 0));
    graph_test_output(test, ir_scan(IR_ADD, x, 0));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "scan scan scan scan scan scan");
    graph_test_check(test, NULL);
    double *fiber = ARENA_ARRAY(scratch(), double, LENGTH);
    double totals[] = {1, 0};
    for (int i = 0; i < LENGTH; i++) {
        fill_near_one(&test->random, 0, DG_FLOAT64, i, &fiber[i]);
        totals[0] *= fiber[i];
        totals[1] += fiber[i];
    }
    const rt_tensor *results = graph_test_run(test, NULL, (const void *[]){fiber});
    for (int i = 0; i < COUNT_OF(totals); i++)
        assert_true(((const double *)results[i].data)[LENGTH - 1] != totals[i]);
}

/* Mostly the identity, so that a few large, small and special elements decide. Input 0 is for a
 * sum. Powers of two are exact in any order, as far as the exponent reaches. */
static void fill_rare_extremes(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)place;
    static const double special[] = {0, INFINITY, NAN};
    double value = input == 0 ? 0 : 1;
    if (rng_between(random, 0, 6000) == 0) {
        int largest = dtype == DG_FLOAT32 ? 127 : 1023;
        value = ldexp(1, input == 0 ? largest - 1 : largest / 3 * (int)rng_between(random, -1, 1));
        if (rng_between(random, 0, 20) == 0)
            value = special[rng_between(random, 0, COUNT_OF(special) - 1)];
        value = rng_between(random, 0, 1) ? value : -value;
    }
    element_store_float(dtype, element, value);
}

TEST(scans_overflow_and_underflow_where_one_pass_does)
{
    for (int columns = 1; columns <= 3; columns += 2) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_rare_extremes;
        test->runs_once = true;
        const dg_shape *sizes = SIZES(N(66000), N(columns));
        graph_test_output(test, ir_scan(IR_ADD, ir_input(test->graph, DG_FLOAT64, sizes), 0));
        graph_test_output(test, ir_scan(IR_MUL, ir_input(test->graph, DG_FLOAT64, sizes), 0));
        graph_test_compile(test);
        assert_string_equal(graph_test_launches(test), "scan scan scan scan scan scan");
        for (int round = 0; round < 24 / columns; round++)
            graph_test_check(test, NULL);
    }
}

TEST(a_float32_product_leaves_its_range_and_comes_back)
{
    graph_test *test = graph_test_new(NULL);
    sym length = graph_test_dim(test, "n", 0, 66000);
    graph_test_output(test, ir_scan(IR_MUL, ir_input(test->graph, DG_FLOAT32, SIZES(length)), 0));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "scan scan scan");
    const float fiber[] = {0x1p-100F, 0x1p-100F, 0x1p120F, 0x1p120F, 0x1p120F, 0x1p-100F};
    const float wanted[] = {0x1p-100F, 0, 0x1p-80F, 0x1p40F, INFINITY, 0x1p60F};
    assert_memory_equal(graph_test_run(test, VALUES(6), (const void *[]){fiber})->data, wanted,
                        sizeof wanted);

    /* The second chunk's own total overflows even float64. */
    float *long_fiber = ARENA_ARRAY(scratch(), float, 66000);
    for (int i = 0; i < 66000; i++)
        long_fiber[i] = i < 9 || (i >= 40000 && i < 40009) ? 0x1p-100F
                        : i >= 20000 && i < 20018          ? 0x1p100F
                                                           : 1;
    const float *products = graph_test_run(test, VALUES(66000), (const void *[]){long_fiber})->data;
    assert_true(products[19999] == 0 && isinf(products[39999]) && products[65999] == 1);
}

/* The size of a group of rows follows the number of threads. */
TEST(in_a_body_a_row_rounds_alike_however_many_there_are)
{
    enum {
        LENGTH = 66000
    };
    graph_test *test = graph_test_new(NULL);
    test->graph->is_body = true;
    sym rows = graph_test_dim(test, "m", 0, 8);
    graph_test_output(
        test, ir_scan(IR_MUL, ir_input(test->graph, DG_FLOAT32, SIZES(rows, N(LENGTH))), 1));
    graph_test_compile(test);
    float *fibers = ARENA_ARRAY(scratch(), float, 8 * LENGTH);
    for (int i = 0; i < LENGTH; i++)
        fill_near_one(&test->random, 0, DG_FLOAT32, i, &fibers[i]);
    const void *inputs[] = {fibers};
    assert_memory_equal(graph_test_run(test, VALUES(1), inputs)->data,
                        graph_test_run(test, VALUES(8), inputs)->data, LENGTH * sizeof *fibers);
}

/* One pass rounds each small term away. The second chunk's total keeps them, and so the carry of
 * the third is a little larger: enough to overflow there. */
TEST(the_rounding_of_a_carry_causes_no_overflow)
{
    enum {
        LENGTH = 66000
    };
    graph_test *test = graph_test_new(NULL);
    graph_test_output(test,
                      ir_scan(IR_ADD, ir_input(test->graph, DG_FLOAT64, SIZES(N(LENGTH))), 0));
    graph_test_compile(test);
    double *fiber = ARENA_ARRAY(scratch(), double, LENGTH);
    fiber[0] = DBL_MAX / 2;
    for (int i = 20000; i < 20064; i++)
        fiber[i] = 0x1p968;
    fiber[LENGTH - 9] = DBL_MAX / 2;
    const double *sums = graph_test_run(test, NULL, (const void *[]){fiber})->data;
    assert_true(sums[LENGTH - 1] == DBL_MAX);
}

static void check_random_fibers(codegen_context *context, int seed)
{
    static const dg_dtype dtypes[] = {DG_FLOAT32, DG_FLOAT64, DG_INT8,
                                      DG_UINT16,  DG_INT64,   DG_BOOL};
    graph_test *test = graph_test_new(context);
    rng *random = &test->random;
    *random = (rng){(uint64_t)seed};
    test->label = arena_format(scratch(), "seed %d", seed);
    dg_dtype dtype = dtypes[rng_between(random, 0, COUNT_OF(dtypes) - 1)];
    test->fill = rng_between(random, 0, 1) ? fill_extremes : fill_fractions;
    ir_op combine = rng_between(random, 0, 1) ? IR_MIN : IR_MAX;
    sym rows = graph_test_dim(test, "m", 1, 9);
    sym length = graph_test_dim(test, "n", 9000, 90000);
    ir_node *x = ir_input(test->graph, dtype, SIZES(rows, length, N(rng_between(random, 1, 2))));
    if (seed % 5 < 2) {
        ir_node *order = ir_argsort(x, 1, combine == IR_MAX);
        graph_test_output(test, first_of(order, N(rng_between(random, 1, seed % 5 ? 9000 : 90))));
    } else if (seed % 5 == 2) {
        graph_test_output(test, ir_scan(combine, x, 1));
    } else {
        ir_node *is_extreme = ir_binary(IR_EQ, x, ir_reduce(combine, x, 2));
        graph_test_output(test, ir_reduce(IR_ADD, ir_cast(is_extreme, DG_INT32), 2));
        if (seed % 5 == 3)
            graph_test_output(test, is_extreme);
    }
    assert_contains(graph_test_listing(test, "loops.txt"),
                    seed % 5 < 2 ? "merge round" : "chunk totals");
    graph_test_check(test, VALUES(rng_between(random, 1, 2), rng_between(random, 65537, 90000)));
}

TEST(random_fibers_match_the_interpreter)
{
    graph_test_each_seed(5, check_random_fibers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_of_a_sort_merge_stably),
        cmocka_unit_test(a_top_k_merges_the_first_k_of_each_chunk),
        cmocka_unit_test(the_most_chunks_merge_a_sorted_fiber),
        cmocka_unit_test(scans_carry_their_totals_across_chunks),
        cmocka_unit_test(a_running_maximum_keeps_its_zeros_and_nans_across_chunks),
        cmocka_unit_test(a_large_top_k_shares_one_threshold),
        cmocka_unit_test(fibers_along_an_outer_axis_are_cut_too),
        cmocka_unit_test(an_argmax_is_cut_if_its_batch_is_small),
        cmocka_unit_test(a_maximum_has_the_same_zero_in_chunks),
        cmocka_unit_test(float_products_and_float64_sums_keep_their_chunks),
        cmocka_unit_test(scans_overflow_and_underflow_where_one_pass_does),
        cmocka_unit_test(a_float32_product_leaves_its_range_and_comes_back),
        cmocka_unit_test(in_a_body_a_row_rounds_alike_however_many_there_are),
        cmocka_unit_test(random_fibers_match_the_interpreter),
        cmocka_unit_test(the_rounding_of_a_carry_causes_no_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
