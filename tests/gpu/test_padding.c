/* Skipped padding: the rows of a batch share their launches. */
#include "tests/gpu/graphs.h"

#define LENGTH 70

static bool swaps_rows;

/* Row 0 is full. The others have from 1 to 31 tokens, which in odd rows come last. */
static bool is_real(int64_t place)
{
    int64_t row = (place / LENGTH) ^ swaps_rows;
    int64_t token = row % 2 ? LENGTH - 1 - place % LENGTH : place % LENGTH;
    return row == 0 || token <= (row - 1) * 13 % 31;
}

static void fill_padded(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (input == 0)
        element_store_int(dtype, element, is_real(place));
    else
        fill_fractions(random, input, dtype, place, element);
}

static graph_test *compiled(int heads, int width, int64_t group_bytes)
{
    graph_test *test = padded_graph_test((attention_case){DG_FLOAT32, heads, .width = width});
    if (group_bytes)
        test->context->target.group_bytes = group_bytes;
    test->fill = fill_padded;
    graph_test_compile(test);
    return test;
}

TEST(launches_and_waits_do_not_grow_with_the_rows)
{
    graph_test *test = compiled(2, 8, 0);
    (void)counted_check(test, VALUES(1, LENGTH)); /* It uploads the weights. */
    gpu_counts few = counted_check(test, VALUES(2, LENGTH));
    gpu_counts many = counted_check(test, VALUES(9, LENGTH));
    assert_counted(many.launches, few.launches, few.launches);
    assert_counted(many.waits, few.waits, few.waits);
    assert_counted(many.instructions, few.instructions, 3 * few.instructions);
    int64_t padding = LENGTH - 1;
    for (int place = 0; place < 9 * LENGTH; place++)
        padding += !is_real(place);
    assert_int_equal(rt_program_skipped_positions(test->compiled.program), padding);
    string_vec kernels = kernels_of(test);
    for (int i = 0; i < kernels.count; i++)
        assert_null(strstr(kernels.items[i], "\tst.b"));
}

TEST(a_repeated_queue_takes_each_calls_own_lengths)
{
    graph_test *test = compiled(1, 4, 0);
    int before = mock.graph_launches;
    for (int i = 0; i < 4; i++) {
        swaps_rows = i % 2 == 0;
        (void)counted_check(test, VALUES(2, LENGTH));
    }
    assert_counted(mock.graph_launches - before, 2, 8);
}

/* With three floats to a token, a row's results would start at any multiple of four bytes. */
TEST(groups_of_odd_widths_stay_aligned_and_in_bounds)
{
    graph_test *test = compiled(1, 3, 1);
    graph_test_check(test, VALUES(0, LENGTH));
    graph_test_check(test, VALUES(2, 0));
    graph_test_check(test, VALUES(3, LENGTH));
    gpu_counts one = counted_check(test, VALUES(3, LENGTH));
    assert_counted(counted_check(test, VALUES(34, LENGTH)).waits, one.waits + 1, one.waits + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launches_and_waits_do_not_grow_with_the_rows),
        cmocka_unit_test(a_repeated_queue_takes_each_calls_own_lengths),
        cmocka_unit_test(groups_of_odd_widths_stay_aligned_and_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
