/* What NVIDIA's assembler makes of each schedule: no spills, and main loops that are mostly
 * products. It needs ptxas, and nvdisasm on the PATH. */
#include <stdlib.h>

#include "tests/gpu/graphs.h"

/* Instructions in a loop, by the start of their names. */
typedef struct loop_mix {
    int all;
    int products;
    int matrix_loads;
    int wide_copies;
    int local_accesses;
} loop_mix;

static int count_between(const char *start, const char *end, const char *word)
{
    int count = 0;
    while ((start = strstr(start + 1, word)) && start < end)
        count++;
    return count;
}

/* The shortest loop with at least so many products. */
static loop_mix main_loop(const char *listing, const char *product, int fewest)
{
    loop_mix best = {0};
    for (const char *jump = listing; (jump = strstr(jump + 1, "`(.L_"));) {
        const char *label =
            arena_format(scratch(), "\n%.*s:", (int)strcspn(jump + 2, ")"), jump + 2);
        const char *start = strstr(listing, label);
        if (!start || start > jump)
            continue;
        loop_mix mix = {count_between(start, jump, ";") + 1, count_between(start, jump, product),
                        count_between(start, jump, " LDSM"),
                        count_between(start, jump, "BYPASS.128"),
                        count_between(start, jump, " LDL") + count_between(start, jump, " STL")};
        if (mix.products >= fewest && (best.all == 0 || mix.all < best.all))
            best = mix;
    }
    return best;
}

static void assemble(const graph_test *test)
{
    string_vec kernels = kernels_of(test);
    for (int i = 0; i < kernels.count; i++)
        assert_true(gpu_assemble(kernels.items[i]));
}

/* Of the test's last kernel, on both chips. */
static void expect_mix(const graph_test *test, bool on_tensor_cores, int products,
                       int least_percent)
{
    static const char *const chips[] = {"sm_80", "sm_90"};
    string_vec kernels = kernels_of(test);
    for (int i = 0; i < COUNT_OF(chips); i++) {
        loop_mix mix = main_loop(gpu_disassemble(kernels.items[kernels.count - 1], chips[i]),
                                 on_tensor_cores ? " HMMA" : " FFMA", products);
        print_message("%s: %d instructions, %d products, %d ldmatrix, %d copies\n", chips[i],
                      mix.all, mix.products, mix.matrix_loads, mix.wide_copies);
        assert_in_range(100 * mix.products, least_percent * mix.all + 1, 100 * mix.all);
        assert_int_equal(mix.local_accesses, 0);
        assert_int_equal(mix.matrix_loads > 0 && mix.wide_copies > 0, on_tensor_cores);
    }
}

TEST(tiles_spend_their_main_loops_on_products)
{
    static const struct {
        product_case tile;
        int least_percent;
    } cases[] = {{{DG_FLOAT16, .tile = {128, 256}}, 35},
                 {{DG_BFLOAT16, {128, 128}, .is_right_turned = true}, 30},
                 {{DG_FLOAT16, .tile = {64, 64}}, 15},
                 {{DG_FLOAT32, {128, 128}, .allows_tf32 = true}, 12},
                 {{DG_FLOAT32, .tile = {128, 128}}, 85},
                 {{DG_FLOAT32, {64, 64}, .is_right_turned = true}, 80}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        product_case wanted = cases[i].tile;
        wanted.unit = 8;
        expect_mix(product_graph_test(wanted), wanted.dtype != DG_FLOAT32 || wanted.allows_tf32, 16,
                   cases[i].least_percent);
    }
}

TEST(attention_spends_its_main_loop_on_products)
{
    expect_mix(attention_graph_test((attention_case){DG_FLOAT16, 16, 128, .is_causal = true}), true,
               128, 5);
    expect_mix(attention_graph_test((attention_case){DG_FLOAT32, 12, 32, .is_causal = false}),
               false, 64, 70);
}

TEST(the_other_schedules_do_not_spill)
{
    assemble(product_graph_test(
        (product_case){DG_FLOAT16, {16, 64}, .unit = 8, .target = "cuda:sm_90"}));
    assemble(product_graph_test((product_case){DG_FLOAT16, {128, 256}, .unit = 1}));
    assemble(attention_graph_test((attention_case){DG_FLOAT32, 2, 128, .is_causal = true}));
    assemble(rows_graph_test("cuda:sm_90"));
    assemble(columns_graph_test());
    assemble(library_graph_test(1000));
}

/* Their arguments take registers, where other kernels read them from constant memory. */
TEST(kernels_that_take_many_rows_do_not_spill)
{
    static const attention_case cases[] = {{DG_FLOAT16, 2, .width = 128},
                                           {DG_FLOAT32, 2, .width = 128},
                                           {DG_FLOAT32, 12, .width = 32}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = padded_graph_test(cases[i]);
        graph_test_compile(test);
        assert_true(test->compiled.memory.skips_padding);
        assemble(test);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_spend_their_main_loops_on_products),
        cmocka_unit_test(attention_spends_its_main_loop_on_products),
        cmocka_unit_test(the_other_schedules_do_not_spill),
        cmocka_unit_test(kernels_that_take_many_rows_do_not_spill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
