/* Each tile of a matmul: its values, and what it asks of the memory. */
#include <stdlib.h>

#include "tests/codegen/quantised.h"
#include "tests/gpu/graphs.h"

static const int tiles[][2] = {{16, 64}, {64, 64}, {128, 128}, {128, 256}};

/* Its dims count eights, so its operands are copied. */
static void check_tile(product_case wanted)
{
    wanted.unit = 8;
    graph_test *test = product_graph_test(wanted);
    test->label = arena_format(scratch(), "%dx%d, turned %d %d,", wanted.tile[0], wanted.tile[1],
                               wanted.is_left_turned, wanted.is_right_turned);
    int rows = wanted.tile[0] / 8;
    int columns = wanted.tile[1] / 8;
    (void)counted_check(test, VALUES(rows + 1, 3, columns + 1));
    (void)counted_check(test, VALUES(1, 0, 1));
    gpu_counts counts = counted_check(test, VALUES(rows, 20, columns));
    assert_counted(counts.bank_conflicts, 0, 0);
    assert_counted(counts.blocks, 1, 1);

    /* Each element moves once, in whole sectors, but for the bias. */
    int64_t size = (int64_t)dg_dtype_size(wanted.dtype);
    int64_t outputs = (int64_t)wanted.tile[0] * wanted.tile[1];
    int64_t sectors = size * (160 * (wanted.tile[0] + wanted.tile[1]) + outputs) / 32;
    assert_counted(counts.sectors, sectors, sectors + size * outputs / 32 / 8);
    bool is_plain = wanted.dtype == DG_FLOAT32 && !wanted.allows_tf32;
    int64_t products = is_plain ? 0 : outputs * 160 * size / (16 * 8 * 32);
    assert_counted(counts.matrix_products, products, products);
    if (dtype_is_half(wanted.dtype) && wanted.tile[0] == 128)
        assert_counted(counts.matrix_loads, products / 4, products / 4);
}

TEST(each_tile_is_right_and_has_no_bank_conflict)
{
    static const dg_dtype dtypes[] = {DG_FLOAT16, DG_BFLOAT16, DG_FLOAT32, DG_FLOAT32};
    for (int kind = 0; kind < COUNT_OF(dtypes); kind++) {
        for (int tile = 0; tile < COUNT_OF(tiles) - (dtypes[kind] == DG_FLOAT32); tile++) {
            /* The two operands' layouts do not affect each other, and nor do the kinds of half. */
            for (int turn = 0; turn < 2; turn++)
                if (kind != 1 || turn == tile % 2)
                    check_tile((product_case){dtypes[kind],
                                              {tiles[tile][0], tiles[tile][1]},
                                              kind == 3,
                                              turn,
                                              .is_right_turned = turn != tile % 2});
        }
    }
}

TEST(sizes_that_fill_no_vector_and_other_dtypes_are_right)
{
    static const dg_dtype dtypes[] = {DG_FLOAT16, DG_FLOAT32, DG_FLOAT64, DG_INT8};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        int side = i < 2 ? 128 : 64;
        graph_test *test = product_graph_test(
            (product_case){dtypes[i], {side, side}, false, i % 2, i / 2, .unit = 1});
        graph_test_check(test, VALUES(side + 3, 67, 37));
        graph_test_check(test, VALUES(1, 1, 1));
    }
}

static int64_t blocks_for(graph_test *test, int64_t rows, int64_t columns)
{
    void *zeros = ARENA_ARRAY(scratch(), uint16_t, 8 * (rows + columns));
    mock.counts = (gpu_counts){0};
    (void)graph_test_run(test, VALUES(rows / 8, 1, columns / 8),
                         (const void *[]){zeros, zeros, zeros});
    assert_counted(mock.counts.launches, 1, 1);
    return mock.counts.blocks;
}

TEST(one_variant_chooses_its_tile_by_size)
{
    graph_test *test =
        product_graph_test((product_case){DG_FLOAT16, .unit = 8, .target = "cuda:sm_89"});
    assert_counted(blocks_for(test, 32, 256), 2 * 4, 2 * 4);
    assert_counted(blocks_for(test, 256, 256), 4 * 4, 4 * 4);
    assert_counted(blocks_for(test, 72, 58 * 128), 58, 58);
    assert_counted(blocks_for(test, 72, 58 * 256), 58, 58);
}

TEST(few_rows_split_the_depth)
{
    for (int i = 0; i < 2; i++) {
        graph_test *test = product_graph_test(
            (product_case){i ? DG_FLOAT16 : DG_FLOAT32, {16, 64}, .unit = i ? 8 : 1});
        gpu_counts counts = counted_check(test, i ? VALUES(3, 129, 9) : VALUES(17, 1025, 65));
        assert_counted(counts.launches, 2, 2);
        assert_counted(counts.blocks, 4 * (4 + 1), 4 * (4 + 1));
        assert_counted(counts.bank_conflicts, 0, 0);
    }
}

TEST(an_unknown_tile_is_refused)
{
    assert_int_equal(setenv("DIMGUARD_GPU_TILE", "8x8", 1), 0);
    assert_raises(DG_ERROR_ARGUMENT, graph_test_new(NULL));
    assert_contains(dg_last_error()->message, "DIMGUARD_GPU_TILE");
    assert_int_equal(setenv("DIMGUARD_GPU_TILE", "128x256", 1), 0);
    assert_int_equal(graph_test_new(NULL)->context->target.forced_tile[1], 256);
    assert_int_equal(unsetenv("DIMGUARD_GPU_TILE"), 0);
}

TEST(quantised_weights_stay_packed)
{
    for (int seed = 0; seed < 12; seed++) {
        graph_test *test = graph_test_new(NULL);
        memcpy(test->context->target.forced_tile, tiles[seed / 3 % 3], sizeof *tiles);
        recipe made = random_recipe(test, seed);
        made.depth += seed < 2 ? 512 : 0;
        dg_dtype dtype = seed % 2 ? DG_FLOAT16 : DG_FLOAT32;
        ir_node *x = ir_input(test->graph, dtype, SIZES(N(19), N(made.depth)));
        ir_node *weights = ir_cast(ir_cast(dequantised(test, &made), dtype), DG_FLOAT32);
        graph_test_output(test, ir_matmul(ir_cast(x, DG_FLOAT32), ir_move_axis(weights, 0, 1)));
        graph_test_compile(test);
        int64_t packed = (int64_t)(made.depth + 32) * (made.columns + 8) * (made.bits + 4) / 8;
        assert_in_range(test->compiled.memory.weight_bytes, 1, packed);
        gpu_counts counts = counted_check(test, NULL);
        assert_counted(counts.launches, 1, 1 + (seed < 2));
        assert_counted(counts.matrix_products > 0, seed % 2, seed % 2);
        if (made.bits == 4)
            assert_counted(counts.bank_conflicts, 0, 0);
    }
}

/* float16 cannot hold the last fill. */
TEST(a_convolution_of_halves_runs_on_tensor_cores_even_if_padded)
{
    for (int form = 0; form < 3; form++) {
        graph_test *test = graph_test_new(NULL);
        int64_t side = form > 0;
        const sym sides[] = {N(0), N(0), N(side)};
        ir_node *image = ir_input(test->graph, DG_FLOAT16, SIZES(N(2), N(8), N(21 - 2 * side)));
        image = ir_pad(ir_cast(image, DG_FLOAT32), sides, sides,
                       ir_float(test->graph, DG_FLOAT32, form == 2 ? 2049 : 0));
        ir_view_map taps = {{0, 2, 2, 1}, .steps = {N(1), N(1), N(1), N(1)}};
        ir_node *windows = ir_view(image, SIZES(N(2), N(19), N(3), N(8)), &taps);
        ir_node *filters = ir_input(test->graph, DG_FLOAT16, SIZES(N(1), N(3), N(8), N(16)));
        graph_test_output(test, ir_convolution(windows, ir_cast(filters, DG_FLOAT32), DG_FLOAT32));
        assert_contains(graph_test_listing(test, "loops.txt"), "schedule tiles");
        assert_counted(counted_check(test, NULL).matrix_products > 0, form < 2, form < 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_tile_is_right_and_has_no_bank_conflict),
        cmocka_unit_test(sizes_that_fill_no_vector_and_other_dtypes_are_right),
        cmocka_unit_test(one_variant_chooses_its_tile_by_size),
        cmocka_unit_test(few_rows_split_the_depth),
        cmocka_unit_test(an_unknown_tile_is_refused),
        cmocka_unit_test(quantised_weights_stay_packed),
        cmocka_unit_test(a_convolution_of_halves_runs_on_tensor_cores_even_if_padded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
