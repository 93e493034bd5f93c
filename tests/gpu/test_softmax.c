/* Attention in registers: its values, what it skips and what it asks of the memory. */
#include "tests/gpu/graphs.h"

TEST(each_kind_is_right_and_has_no_bank_conflict)
{
    static const attention_case cases[] = {
        {DG_FLOAT16, 2, 64, .is_causal = true},  {DG_FLOAT16, 2, 128, .is_causal = false},
        {DG_BFLOAT16, 2, 80, .is_causal = true}, {DG_FLOAT16, 2, 8, .is_causal = false},
        {DG_FLOAT32, 2, 32, .is_causal = false}, {DG_FLOAT32, 2, 128, .is_causal = true},
        {DG_FLOAT32, 2, 64, .allows_tf32 = true}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = attention_graph_test(cases[i]);
        test->label = arena_format(scratch(), "case %d", i);
        gpu_counts counts = counted_check(test, VALUES(70, 131));
        assert_counted(counts.bank_conflicts, 0, 0);
        assert_counted(counts.launches, 1, 1);
        bool is_plain = cases[i].dtype == DG_FLOAT32 && !cases[i].allows_tf32;
        assert_counted(counts.matrix_loads > 0, !is_plain, !is_plain);
        (void)counted_check(test, VALUES(3, 0));
        (void)counted_check(test, VALUES(2, 1));
        assert_counted(counted_check(test, VALUES(2, 700)).launches, 2, 2);
    }
}

TEST(a_causal_prompt_skips_the_blocks_above_the_diagonal)
{
    graph_test *test = attention_graph_test((attention_case){DG_FLOAT16, 2, 16, .is_causal = true});
    const int64_t in_a_block = 2 * 2 * 64 * 64 * 16 / (16 * 8 * 16);
    assert_counted(counted_check(test, VALUES(256, 256)).matrix_products, 10 * in_a_block,
                   10 * in_a_block);
}

TEST(a_sliding_window_skips_the_blocks_before_it)
{
    graph_test *test =
        attention_graph_test((attention_case){DG_FLOAT16, 2, 16, .is_causal = true, .window = 65});
    const int64_t in_a_warp = 2 * 2 * 16 * 64 * 16 / (16 * 8 * 16);
    assert_counted(counted_check(test, VALUES(256, 256)).matrix_products, 7 * 4 * in_a_warp,
                   7 * 4 * in_a_warp);
    gpu_counts split = counted_check(test, VALUES(1, 1000));
    assert_counted(split.launches, 3, 3); /* The first stores the mask. */
    assert_counted(split.matrix_products, 2 * in_a_warp, 2 * in_a_warp);
}

TEST(decoding_splits_the_cache_and_reads_it_once)
{
    graph_test *test = attention_graph_test((attention_case){DG_FLOAT16, 2, 64, .is_causal = true});
    gpu_counts counts = counted_check(test, VALUES(1, 2048));
    assert_counted(counts.blocks, 2 * (8 + 1), 2 * (8 + 1));
    const int64_t cache = sizeof(uint16_t) * 2 * 2 * 2048 * 64 / 32;
    assert_counted(counts.sectors, cache, cache + cache / 5);
}

static void expect_small_workspace(bool is_causal)
{
    graph_test *test =
        attention_graph_test((attention_case){DG_FLOAT16, 16, 64, .is_causal = is_causal});
    assert_in_range(sym_range_of(test->compiled.memory.workspace_bytes).max, 0, 16 << 20);
    string_vec kernels = kernels_of(test);
    assert_string_equal(graph_test_launches(test), "attention attention");
    for (int i = 0; i < kernels.count; i++) {
        assert_contains(kernels.items[i], "ldmatrix.sync.aligned.m8n8.x4.trans");
        assert_contains(kernels.items[i], "cp.async");
        assert_contains(kernels.items[i], ".maxntid");
        assert_contains(kernels.items[i], ".minnctapersm 1");
    }
}

TEST(sixteen_heads_over_8192_tokens_use_ldmatrix_and_little_workspace)
{
    expect_small_workspace(false);
    expect_small_workspace(true);
}

TEST(halves_keep_their_weights_exact_for_a_float32_result)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_fractions;
    test->tolerance = 2e-5;
    ir_node *parts[3];
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] =
            ir_cast(ir_input(test->graph, DG_FLOAT16, SIZES(N(2), N(70), N(16))), DG_FLOAT32);
    graph_test_output(
        test, ir_matmul(softmax(ir_matmul(parts[0], ir_move_axis(parts[1], 1, 2))), parts[2]));
    graph_test_compile(test);
    assert_counted(counted_check(test, NULL).matrix_products, 1, INT32_MAX);
}

/* Queries that are scaled are computed on the way in, and those that are normalised in memory. */
TEST(other_stages_and_wide_heads_are_right)
{
    for (int form = 0; form < 3; form++) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_fractions;
        test->tolerance = 5e-5;
        const dg_shape *sizes =
            SIZES(N(2), graph_test_dim(test, "s", 0, 4096), N(form == 2 ? 132 : 12));
        ir_node *q = input_of(test, sizes);
        q = with_number(IR_MUL, form == 1 ? layer_norm(q) : q, 0.25);
        ir_node *weights = softmax(ir_matmul(q, ir_move_axis(input_of(test, sizes), 1, 2)));
        graph_test_output(test, ir_matmul(weights, input_of(test, sizes)));
        assert_contains(graph_test_listing(test, "loops.txt"),
                        form ? "schedule products" : "schedule attention");
        (void)counted_check(test, VALUES(form == 2 ? 35 : 135));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_right_and_has_no_bank_conflict),
        cmocka_unit_test(a_causal_prompt_skips_the_blocks_above_the_diagonal),
        cmocka_unit_test(a_sliding_window_skips_the_blocks_before_it),
        cmocka_unit_test(decoding_splits_the_cache_and_reads_it_once),
        cmocka_unit_test(sixteen_heads_over_8192_tokens_use_ldmatrix_and_little_workspace),
        cmocka_unit_test(halves_keep_their_weights_exact_for_a_float32_result),
        cmocka_unit_test(other_stages_and_wide_heads_are_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
