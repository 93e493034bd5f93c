/* Reductions, scans and sorts that spread a few long fibers over thread blocks. */
#include <math.h>

#include "tests/gpu/graphs.h"

static gpu_counts expect_grid(graph_test *test, const int64_t *sizes, int launches, int blocks)
{
    gpu_counts counts = counted_check(test, sizes);
    assert_counted(counts.launches, launches, launches);
    assert_counted(counts.blocks, blocks, blocks);
    return counts;
}

static graph_test *compiled(graph_test *test, ir_node *output)
{
    graph_test_output(test, output);
    graph_test_compile(test);
    return test;
}

TEST(a_few_long_rows_are_spread)
{
    graph_test *test = rows_graph_test(NULL);
    assert_counted(counted_check(test, VALUES(3, 5)).launches, 4, 4);
    expect_grid(test, VALUES(1, 13001), 4, 4);
    expect_grid(test, VALUES(2, 25001), 5 + 5 + 2 + 2, 2 * (9 * 3 + 5));
}

/* Two parts of a row that a broadcast keeps apart, in vectors. */
TEST(a_row_with_a_short_outer_axis_is_spread)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = input_of(test, SIZES(N(2), sym_scale(graph_test_dim(test, "n", 0, INT32_MAX), 4)));
    compiled(test, ir_reduce(IR_ADD, ir_binary(IR_MUL, x, input_of(test, SIZES(N(2), N(1)))), 3));
    graph_test_check(test, VALUES(0));
    expect_grid(test, VALUES(9), 1, 1);
    gpu_counts counts = expect_grid(test, VALUES(3104), 2, 3 + 1);
    assert_counted(counts.sectors, 3104, 3104 + 3104 / 8);
    assert_counted(counts.bank_conflicts, 0, 0);
}

static void fill_limits(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (dtype == DG_INT64)
        element_store_int(dtype, element, (const int64_t[]){-5, 9001, INT64_MAX}[place]);
    else
        fill_small(random, input, dtype, place, element);
}

TEST(rows_that_end_at_a_limit_are_spread)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_limits;
    ir_node *x = input_of(test, SIZES(N(3), N(17000)));
    ir_node *is_kept = ir_binary(IR_LT, ir_unsqueeze(ir_iota(test->graph, N(17000)), 0),
                                 ir_input(test->graph, DG_INT64, SIZES(N(3), N(1))));
    graph_test_output(
        test, ir_reduce(IR_ADD, ir_select(is_kept, x, ir_float(test->graph, DG_FLOAT32, 0)), 2));
    assert_contains(graph_test_listing(test, "loops.txt"), "axis kept");
    expect_grid(test, NULL, 2, 3 * (2 + 1));
}

TEST(a_few_long_columns_are_spread)
{
    graph_test *test = columns_graph_test();
    graph_test_check(test, VALUES(0, 3));
    graph_test_check(test, VALUES(2100, 0));
    graph_test_check(test, VALUES(2049, 1));
    expect_grid(test, VALUES(2047, 3), 3, 3);
    /* Eight parts of 32 fibers fill two blocks. The input is read four times, and a scan
     * written. */
    gpu_counts counts = expect_grid(test, VALUES(2101, 16), 3 * 2, (2 + 1) + (2 + 1) + (2 + 2));
    const int64_t sectors = (int64_t)(4 + 1) * 2 * 2101 * 16 / 8;
    assert_counted(counts.sectors, sectors, sectors + sectors / 50);
}

TEST(a_running_product_of_floats_keeps_its_order)
{
    graph_test *test = graph_test_new(NULL);
    compiled(test, ir_scan(IR_MUL, input_of(test, SIZES(N(9000), N(2))), 0));
    assert_string_equal(graph_test_launches(test), "scan");
}

/* Any later part's own product is infinite. */
TEST(a_running_product_of_a_long_row_stays_zero)
{
    graph_test *test = graph_test_new(NULL);
    compiled(test, ir_scan(IR_MUL, input_of(test, SIZES(N(17000))), 0));
    float *fiber = ARENA_ARRAY(scratch(), float, 17000);
    for (int i = 1; i < 17000; i++)
        fiber[i] = 2;
    const float *products = graph_test_run(test, NULL, (const void *[]){fiber})->data;
    for (int i = 0; i < 17000; i++)
        assert_true(products[i] == 0);
}

/* A channel's sum over small images, and the sum of a transposed matrix. */
TEST(huge_reductions_with_a_short_last_axis_are_spread)
{
    for (int is_view = 0; is_view < 2; is_view++) {
        graph_test *test = graph_test_new(NULL);
        sym n = graph_test_dim(test, "n", 0, INT32_MAX);
        ir_node *x = is_view ? ir_move_axis(input_of(test, SIZES(N(3), n)), 0, 1)
                             : input_of(test, SIZES(n, N(2), N(3)));
        compiled(test, ir_reduce(IR_ADD, x, is_view ? 3 : 5));
        graph_test_check(test, VALUES(5));
        expect_grid(test, VALUES(17000), 2, 2 + 1);
    }
}

/* Ties everywhere, and fewer NaNs than a top 10 takes. */
static void fill_tied_keys(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    fill_small(random, input, dtype, place, element);
    if (place % 1013 == 77)
        element_store_float(dtype, element, NAN);
}

TEST(chunks_of_a_sort_merge_stably)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_tied_keys;
    ir_node *x = input_of(
        test, SIZES(graph_test_dim(test, "n", 0, INT64_MAX), graph_test_dim(test, "m", 0, 9)));
    compiled(test, ir_argsort(x, 0, false));
    assert_int_equal(test->compiled.kernel_count, 3);
    graph_test_check(test, VALUES(0, 2));
    graph_test_check(test, VALUES(1025, 2));
    expect_grid(test, VALUES(1024, 1), 1, 1);
    expect_grid(test, VALUES(2100, 1), 1 + 2 + 1, 3 + (2 + 1) * 17);
}

TEST(a_top_k_merges_only_the_first_k_of_each_run)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_tied_keys;
    ir_node *order = ir_argsort(input_of(test, SIZES(N(4200))), 0, true);
    compiled(test, ir_slice(order, 0, N(0), graph_test_dim(test, "k", 0, 4200), N(1)));
    gpu_counts most = counted_check(test, VALUES(1500));
    assert_counted(most.launches, 1 + 3 + 1 + 1, 1 + 3 + 1 + 1);
    assert_counted(counted_check(test, VALUES(10)).global_bytes, 1, most.global_bytes / 8);
}

/* A sector holds eight floats. Spread over blocks, the row is read twice. */
TEST(a_scan_of_a_row_takes_whole_sectors)
{
    graph_test *test = graph_test_new(NULL);
    compiled(test, ir_scan(IR_ADD, input_of(test, SIZES(graph_test_dim(test, "n", 0, 32768))), 0));
    gpu_counts counts = expect_grid(test, VALUES(4096), 1, 1);
    assert_counted(counts.sectors, 2 * 4096 / 8, 2 * 4096 / 8);
    assert_counted(counts.bank_conflicts, 0, 0);
    counts = expect_grid(test, VALUES(16384), 2, 2 + 2);
    assert_counted(counts.sectors, 3 * 16384 / 8, 3 * 16384 / 8 + 4);
    assert_counted(counts.bank_conflicts, 0, 0);
}

/* A block reads its keys and writes their indices once. Where bisection probes depends on the keys,
 * so it has some bank conflicts, and a later round takes several sectors for each element. */
TEST(a_sort_keeps_its_chunks_in_shared_memory)
{
    graph_test *test = graph_test_new(NULL);
    compiled(test, ir_argsort(input_of(test, SIZES(graph_test_dim(test, "n", 0, 2048))), 0, false));
    gpu_counts counts = expect_grid(test, VALUES(1024), 1, 1);
    assert_counted(counts.sectors, 1024 / 8 + 1024 / 4, 1024 / 8 + 1024 / 4);
    assert_counted(counts.bank_conflicts, 0, 4500);
    counts = expect_grid(test, VALUES(2048), 3, 2 + 16 + 16);
    assert_counted(counts.sectors, 2048, 20500);
    assert_counted(counts.bank_conflicts, 0, 9000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_long_rows_are_spread),
        cmocka_unit_test(a_row_with_a_short_outer_axis_is_spread),
        cmocka_unit_test(rows_that_end_at_a_limit_are_spread),
        cmocka_unit_test(a_few_long_columns_are_spread),
        cmocka_unit_test(a_running_product_of_floats_keeps_its_order),
        cmocka_unit_test(a_running_product_of_a_long_row_stays_zero),
        cmocka_unit_test(huge_reductions_with_a_short_last_axis_are_spread),
        cmocka_unit_test(chunks_of_a_sort_merge_stably),
        cmocka_unit_test(a_top_k_merges_only_the_first_k_of_each_run),
        cmocka_unit_test(a_scan_of_a_row_takes_whole_sectors),
        cmocka_unit_test(a_sort_keeps_its_chunks_in_shared_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
