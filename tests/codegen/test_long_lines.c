/* Sorts and scans that cut one long line into chunks. */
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
    trial *test = trial_new(NULL);
    test->fill = fill_ties;
    sym rows = trial_dim(test, "m", 0, 9);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(rows, trial_dim(test, "n", 0, 100000)));
    trial_output(test, ir_argsort(x, 1, false));
    trial_compile(test);
    assert_string_equal(trial_launches(test), "sort sort sort sort sort");
    assert_int_equal(test->compiled.kernel_count, 3);
    trial_check(test, VALUES(2, 65537)); /* Four chunks, and two rounds. */
    trial_check(test, VALUES(1, 83001)); /* Five chunks, and three. */
    trial_check(test, VALUES(3, 70));
    trial_check(test, VALUES(1, 0));
}

TEST(a_top_k_merges_the_first_k_of_each_chunk)
{
    trial *test = trial_new(NULL);
    test->fill = fill_ties;
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(N(1), N(83001)));
    trial_output(test, first_of(ir_argsort(x, 1, true), trial_dim(test, "k", 0, 83001)));
    trial_compile(test);
    assert_contains(trial_launches(test), "sort sort sort sort sort");
    const int64_t counts[] = {0, 10, 1000, 20000};
    for (int i = 0; i < COUNT_OF(counts); i++)
        trial_check(test, &counts[i]);
}

/* All keys of a run come before those of its neighbour, so each merge exhausts one run first. */
TEST(the_most_chunks_merge_a_sorted_line)
{
    const int64_t length = 1100000;
    trial *test = trial_new(NULL);
    ir_node *keys = ir_iota(test->graph, trial_dim(test, "n", 0, INT64_MAX));
    trial_output(test, ir_argsort(keys, 0, true));
    trial_compile(test);
    const int64_t *order = trial_run(test, &length, NULL)->data;
    for (int64_t i = 0; i < length; i++)
        assert_true(order[i] == length - 1 - i);
}

TEST(scans_carry_their_totals_across_chunks)
{
    trial *test = trial_new(NULL);
    test->fill = fill_fractions;
    test->tolerance = 0x1p-23;
    const shape *sizes = SIZES(trial_dim(test, "m", 0, 9), trial_dim(test, "n", 0, 1 << 20));
    ir_node *x = ir_input(test->graph, DG_FLOAT32, sizes);
    trial_output(test, ir_scan(IR_ADD, x, 1));
    trial_output(test, ir_scan(IR_MAX, x, 1));
    trial_output(test, ir_scan(IR_ADD, ir_input(test->graph, DG_INT8, sizes), 1));
    trial_compile(test);
    assert_string_equal(trial_launches(test), "scan scan scan scan scan scan");
    trial_check(test, VALUES(2, 65537));
    trial_check(test, VALUES(1, 99999));
    trial_check(test, VALUES(9, 70));
    trial_check(test, VALUES(1, 0));
}

/* The first line is too short to cut, and starts as the second does. */
TEST(a_running_maximum_keeps_its_zeros_and_nans_across_chunks)
{
    enum {
        SHORT = 65536,
        LONG = 70000
    };
    trial *test = trial_new(NULL);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(trial_dim(test, "n", 0, LONG)));
    trial_output(test, ir_scan(IR_MAX, x, 0));
    trial_compile(test);
    float *line = ARENA_ARRAY(scratch(), float, LONG);
    for (int zeros = 0; zeros < 8; zeros++) {
        for (int i = 0; i < LONG; i++)
            line[i] = i == 40000 ? NAN : -1;
        line[1 + zeros / 2] = zeros % 2 ? 0.0F : -0.0F;
        line[8] = -line[1 + zeros / 2];
        const void *inputs[] = {line};
        assert_memory_equal(trial_run(test, VALUES(SHORT), inputs)->data,
                            trial_run(test, VALUES(LONG), inputs)->data, SHORT * sizeof *line);
    }
}

/* A chunk's own product or float64 sum could overflow where the running one does not. */
TEST(scans_that_regrouping_would_change_stay_whole)
{
    trial *test = trial_new(NULL);
    trial_output(test, ir_scan(IR_MUL, ir_input(test->graph, DG_FLOAT32, SIZES(N(99999))), 0));
    trial_output(test, ir_scan(IR_ADD, ir_input(test->graph, DG_FLOAT64, SIZES(N(99999))), 0));
    trial_compile(test);
    assert_string_equal(trial_launches(test), "scan scan");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_of_a_sort_merge_stably),
        cmocka_unit_test(a_top_k_merges_the_first_k_of_each_chunk),
        cmocka_unit_test(the_most_chunks_merge_a_sorted_line),
        cmocka_unit_test(scans_carry_their_totals_across_chunks),
        cmocka_unit_test(a_running_maximum_keeps_its_zeros_and_nans_across_chunks),
        cmocka_unit_test(scans_that_regrouping_would_change_stay_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
