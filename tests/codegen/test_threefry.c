/* The generator of random bits, and the keys that compiled code draws for it. */
#include "ir/random.h"
#include "ir/scalar.h"
#include "tests/codegen/harness.h"

/* The known answers that the generator's authors publish. */
TEST(the_bits_are_those_of_threefry)
{
    const uint64_t keys[] = {0, UINT64_MAX, 0x0370734413198a2e};
    const uint64_t counters[] = {0, UINT64_MAX, 0x85a308d3243f6a88};
    const uint64_t answers[] = {0x99ba4efe6b200159, 0xbb002be71cb996fc, 0x483df7a0c4923a9c};
    graph_test *test = graph_test_new(NULL);
    const dg_shape *sizes = SIZES(graph_test_dim(test, "n", 0, 10000));
    ir_node *key = ir_input(test->graph, DG_UINT64, sizes);
    graph_test_output(test, ir_binary(IR_RANDOM, key, ir_input(test->graph, DG_UINT64, sizes)));
    graph_test_compile(test);
    const rt_tensor *got = graph_test_run(test, VALUES(3), (const void *[]){keys, counters});
    assert_memory_equal(got->data, answers, sizeof answers);
    test->fill = fill_extremes;
    graph_test_check(test, VALUES(101));
}

TEST(each_draw_has_a_key_of_its_own)
{
    graph_test *test = graph_test_new(NULL);
    for (int i = 0; i < 2; i++)
        graph_test_output(test, ir_random_key(test->graph, &(int64_t){0}));
    graph_test_compile(test);
    for (int64_t draw = 0; draw < 4; draw += 2) {
        const rt_tensor *keys = graph_test_run(test, NULL, NULL);
        for (int i = 0; i < 2; i++) {
            scalar wanted = scalar_apply(IR_RANDOM, DG_UINT64, (scalar){.whole = 0},
                                         (scalar){.whole = draw + i});
            assert_memory_equal(keys[i].data, &wanted.whole, sizeof wanted.whole);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bits_are_those_of_threefry),
        cmocka_unit_test(each_draw_has_a_key_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
