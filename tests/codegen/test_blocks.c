/* Weights that are quantised in blocks stay so, and give the values of their dequantised form. */
#include <math.h>

#include "tests/codegen/quantised.h"

#define N(value) sym_const(value)

static ir_node *times(ir_node *x, ir_node *weights, bool may_round)
{
    ir_node draft = *ir_matmul(x, ir_move_axis(weights, 0, 1));
    draft.may_quantize_left = may_round;
    return ir_copy(x->graph, &draft, draft.operands);
}

/* Every fourth has a magnitude of 127, so rounding loses nothing. Depths are multiples of 4. */
static void fill_bytes(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)input;
    int64_t value = place % 4 == 0 ? INT8_MAX * (2 * rng_between(random, 0, 1) - 1)
                                   : rng_between(random, -INT8_MAX, INT8_MAX);
    element_store_float(dtype, element, (double)value);
}

static void check_recipe(codegen_context *context, int seed)
{
    graph_test *test = graph_test_new(context);
    recipe made = random_recipe(test, seed);
    test->fill = fill_bytes;
    test->tolerance = 0;

    ir_node *x = input_of(test, SIZES(graph_test_dim(test, "m", 0, 200), N(made.depth)));
    ir_node *weights = dequantised(test, &made);
    graph_test_output(test, times(x, weights, false));
    graph_test_output(test, times(x, weights, true));
    graph_test_compile(test);
    int64_t packed = (int64_t)(made.depth + 32) * (made.columns + 32) * (made.bits + 4) / 8;
    assert_in_range(test->compiled.memory.weight_bytes, 1, packed);
    for (int rows = 0; rows < 12; rows += 1 + rows / 3)
        graph_test_check(test, VALUES(rows));
    graph_test_check(test, VALUES(79));
}

TEST(random_formats_stay_packed_and_match_the_interpreter)
{
    graph_test_each_seed(36, check_recipe);
}

static const recipe usual = {
    4, .block = 32, .depth = 64, .columns = 40, .zeros = ONE_ZERO, .scales = DG_FLOAT32};

TEST(activations_are_rounded_only_where_that_is_allowed)
{
    for (int may_round = 0; may_round < 2; may_round++) {
        graph_test *test = graph_test_new(graph_test_context("x86-64-v3"));
        graph_test_output(
            test, times(input_of(test, SIZES(N(3), N(64))), dequantised(test, &usual), may_round));
        const char *listing = graph_test_listing(test, "loops.txt");
        assert_contains(listing, "as 4-bit blocks of 32 with bfloat16 scales");
        assert_int_equal(strstr(listing, "byte tiles") != NULL, may_round);
    }
}

TEST(a_row_with_an_infinity_gives_nan_and_leaves_the_others_alone)
{
    graph_test *test = graph_test_new(graph_test_context("x86-64-v3"));
    graph_test_output(test,
                      times(input_of(test, SIZES(N(3), N(64))), dequantised(test, &usual), true));
    graph_test_compile(test);
    float x[3][64] = {[0][5] = -INFINITY, [1][40] = NAN, [2][0] = 0x1p-140F};
    const float *y = graph_test_run(test, NULL, (const void *[]){x})->data;
    for (int column = 0; column < usual.columns; column++) {
        assert_true(isnan(y[column]) && isnan(y[usual.columns + column]));
        assert_true(fabsf(y[2 * usual.columns + column]) < 0x1p-120F);
    }
}

static void fill_with_ids(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (dtype == DG_INT64)
        element_store_int(dtype, element, rng_between(random, 0, 63));
    else
        fill_small(random, input, dtype, place, element);
}

/* The table is [64, depth]. Returns the bytes of weights, with or without a gather from it. */
static int64_t check_tied(int kind, bool gathers)
{
    graph_test *test = graph_test_new(graph_test_context("x86-64-v3"));
    test->fill = fill_with_ids;
    recipe made = {kind == 0 ? 4 : 8, true, 32, 96, 64, .scales = DG_FLOAT32};
    ir_node *table = kind < 2 ? dequantised(test, &made)
                              : graph_test_constant(test, kind == 2 ? DG_FLOAT32 : DG_FLOAT16,
                                                    SIZES(N(64), N(96)));
    ir_node *head = ir_cast(ir_move_axis(table, 0, 1), DG_FLOAT32);
    graph_test_output(test, ir_matmul(input_of(test, SIZES(N(2), N(96))), head));
    ir_node *ids = ir_input(test->graph, DG_INT64, SIZES(N(5), N(1)));
    if (gathers)
        graph_test_output(test, ir_gather(table, ir_broadcast(ids, SIZES(N(5), N(96))), 0));
    graph_test_compile(test);
    graph_test_check(test, NULL);
    return test->compiled.memory.weight_bytes;
}

TEST(a_table_that_is_also_the_head_is_held_once)
{
    const int64_t scalars = 16;
    for (int kind = 0; kind < 4; kind++)
        assert_in_range(check_tied(kind, true), 1, check_tied(kind, false) + scalars);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_formats_stay_packed_and_match_the_interpreter),
        cmocka_unit_test(activations_are_rounded_only_where_that_is_allowed),
        cmocka_unit_test(a_row_with_an_infinity_gives_nan_and_leaves_the_others_alone),
        cmocka_unit_test(a_table_that_is_also_the_head_is_held_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
