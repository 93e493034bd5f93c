/* Every primitive on every dtype that it takes, against the interpreter. */
#include <math.h>

#include "tests/codegen/harness.h"

static bool takes(ir_op op, dg_dtype dtype)
{
    bool is_logical = op == IR_NOT || (op >= IR_AND && op <= IR_XOR);
    if (op == IR_RANDOM)
        return dtype == DG_UINT64;
    if (dtype_is_half(dtype))
        return false;
    if (dtype == DG_BOOL)
        return is_logical || op >= IR_MIN;
    if (dtype_is_float(dtype))
        return !is_logical && op != IR_FLOOR_DIV && op != IR_FLOOR_MOD;
    return op < IR_SQRT || op > IR_ROUND;
}

static bool is_approximate(ir_op op, dg_dtype dtype)
{
    return dtype_is_float(dtype) && ((op >= IR_EXP && op <= IR_ERF) || op == IR_POW);
}

static void check_lengths(graph_test *test)
{
    static const int64_t lengths[] = {0, 1, 7, 16, 33, 1501};
    graph_test_compile(test);
    for (int i = 0; i < COUNT_OF(lengths); i++)
        graph_test_check(test, &lengths[i]);
}

static void check_elementwise(dg_dtype dtype, bool approximate)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_extremes;
    test->tolerance = !approximate ? 0 : dtype == DG_FLOAT32 ? 1e-6 : 1e-15;
    sym n = graph_test_dim(test, "n", 0, INT64_MAX);
    ir_node *a = ir_input(test->graph, dtype, SIZES(n));
    ir_node *b = ir_input(test->graph, dtype, SIZES(n));
    for (ir_op op = IR_NEG; op < IR_SELECT; op++)
        if (takes(op, dtype) && is_approximate(op, dtype) == approximate)
            graph_test_output(test, op < IR_ADD ? ir_unary(op, a) : ir_binary(op, a, b));
    graph_test_output(test, ir_select(ir_input(test->graph, DG_BOOL, SIZES(n)), a, b));
    check_lengths(test);
}

TEST(elementwise_ops_match_on_extreme_values)
{
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        check_elementwise(dtype, false);
    check_elementwise(DG_FLOAT32, true);
    check_elementwise(DG_FLOAT64, true);
}

TEST(constant_operands_keep_their_meaning)
{
    static const double constants[] = {0, 1, -1, 2, 3, 4, 0.5, -7};
    static const dg_dtype dtypes[] = {DG_FLOAT32, DG_INT32};
    for (int d = 0; d < COUNT_OF(dtypes); d++) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_extremes;
        test->tolerance = 2e-7;
        ir_node *x = ir_input(test->graph, dtypes[d], SIZES(sym_const(512)));
        for (int i = 0; i < COUNT_OF(constants); i++) {
            ir_node *constant = ir_float(test->graph, dtypes[d], constants[i]);
            graph_test_output(test, ir_binary(IR_POW, x, constant));
            graph_test_output(test, ir_binary(d == 0 ? IR_DIV : IR_FLOOR_DIV, x, constant));
        }
        graph_test_compile(test);
        graph_test_check(test, NULL);
    }
}

TEST(every_cast_matches)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_extremes;
    for (dg_dtype from = 0; from < DTYPE_COUNT; from++) {
        ir_node *x = ir_input(test->graph, from, SIZES(sym_const(1024)));
        for (dg_dtype to = 0; to < DTYPE_COUNT; to++)
            graph_test_output(test, ir_cast(x, to));
    }
    graph_test_compile(test);
    graph_test_check(test, NULL);
}

static void fill_with_place(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)random, (void)input;
    memcpy(element, &place, dg_dtype_size(dtype));
}

TEST(every_half_survives_widening_and_rounds_to_even)
{
    static const dg_dtype halves[] = {DG_FLOAT16, DG_BFLOAT16};
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_with_place;
    for (int i = 0; i < COUNT_OF(halves); i++) {
        ir_node *wide =
            ir_cast(ir_input(test->graph, halves[i], SIZES(sym_const(65536))), DG_FLOAT32);
        graph_test_output(test, wide);
        ir_node *tied = ir_binary(IR_MUL, wide, ir_float(test->graph, DG_FLOAT32, 1.5));
        graph_test_output(test, ir_cast(tied, halves[i]));
    }
    graph_test_compile(test);
    graph_test_check(test, NULL);
}

static ir_node *index_below(graph_test *test, const dg_shape *sizes, sym limit)
{
    ir_node *any = ir_input(test->graph, DG_INT64, sizes);
    return ir_binary(IR_FLOOR_MOD, any, ir_sym(test->graph, limit));
}

static void check_matrices(graph_test *test)
{
    static const int64_t sizes[][2] = {{0, 3},  {1, 1},   {3, 1},   {1, 9},
                                       {5, 16}, {19, 37}, {70, 131}};
    graph_test_compile(test);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        graph_test_check(test, sizes[i]);
}

TEST(data_of_every_dtype_is_moved)
{
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_extremes;
        sym m = graph_test_dim(test, "m", 0, 100);
        sym n = graph_test_dim(test, "n", 1, 200);
        ir_node *x = ir_input(test->graph, dtype, SIZES(m, n));
        ir_node *index = index_below(test, SIZES(m, sym_const(5)), n);
        ir_node *picked = ir_gather(x, index, 1);
        ir_node *padded = ir_pad(ir_permute(x, (int[]){1, 0}), (sym[]){sym_const(1), n},
                                 (sym[]){m, sym_const(2)}, ir_int(test->graph, dtype, 1));
        graph_test_output(test, padded);
        graph_test_output(test, ir_concat((ir_node *[]){x, picked}, 2, 1));
        graph_test_output(test,
                          ir_scatter(x, index,
                                     ir_slice(picked, 1, sym_const(4), sym_const(5), sym_const(-1)),
                                     1, IR_SELECT));
        check_matrices(test);
    }
}

/* So that no product of floats is inexact or overflows. */
static void fill_signs(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (!dtype_is_float(dtype))
        fill_extremes(random, input, dtype, place, element);
    else if (rng_between(random, 0, 400) == 0)
        element_store_float(dtype, element, NAN);
    else
        element_store_float(dtype, element, (double)(2 * rng_between(random, 0, 1) - 1));
}

TEST(reductions_scans_and_scatters_combine)
{
    static const ir_op combiners[] = {IR_ADD, IR_MUL, IR_MIN, IR_MAX};
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_signs;
        sym m = graph_test_dim(test, "m", 0, INT64_MAX);
        sym n = graph_test_dim(test, "n", 1, INT64_MAX);
        ir_node *x = ir_input(test->graph, dtype, SIZES(m, n));
        ir_node *index = index_below(test, &x->shape, n);
        for (int i = 0; i < COUNT_OF(combiners); i++) {
            if (!takes(combiners[i], dtype))
                continue;
            graph_test_output(test, ir_reduce(combiners[i], x, 1));
            graph_test_output(test, ir_reduce(combiners[i], x, 2 + (uint32_t)i % 2));
            graph_test_output(test, ir_scan(combiners[i], x, i % 2));
            graph_test_output(test, ir_scatter(x, index, x, 1, combiners[i]));
        }
        check_matrices(test);
    }
}

TEST(long_float32_sums_stay_accurate)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, INT64_MAX);
    ir_node *tenths = ir_broadcast(ir_input(test->graph, DG_FLOAT32, &(dg_shape){0}), SIZES(n));
    graph_test_output(test, ir_reduce(IR_ADD, tenths, 1));
    graph_test_compile(test);
    const float tenth = 0.1F;
    const rt_tensor *sum = graph_test_run(test, VALUES(50000000), (const void *[]){&tenth});
    assert_float_equal(*(const float *)sum->data, 5e6F, 1);
}

TEST(sorts_are_stable_with_nan_last)
{
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_is_half(dtype))
            continue;
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_extremes;
        sym m = graph_test_dim(test, "m", 0, INT64_MAX);
        ir_node *x = ir_input(test->graph, dtype, SIZES(m, graph_test_dim(test, "n", 0, 131)));
        graph_test_output(test, ir_argsort(x, 0, true));
        graph_test_output(test, ir_argsort(x, 1, false));
        check_matrices(test);
    }
}

TEST(matmul_takes_every_number_dtype)
{
    for (dg_dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (!takes(IR_MUL, dtype))
            continue;
        graph_test *test = graph_test_new(NULL);
        test->fill = dtype_is_float(dtype) ? fill_small : fill_extremes;
        sym m = graph_test_dim(test, "m", 0, 100);
        sym n = graph_test_dim(test, "n", 0, 200);
        ir_node *left = ir_input(test->graph, dtype, SIZES(m, sym_const(9)));
        graph_test_output(test,
                          ir_matmul(left, ir_input(test->graph, dtype, SIZES(sym_const(9), n))));
        graph_test_output(
            test,
            ir_matmul(left, graph_test_constant(test, dtype, SIZES(sym_const(9), sym_const(21)))));
        check_matrices(test);
    }
}

TEST(sizes_become_values)
{
    graph_test *test = graph_test_new(NULL);
    sym m = graph_test_dim(test, "m", 0, 100);
    sym n = graph_test_dim(test, "n", 1, INT64_MAX);
    sym elements[] = {m, sym_const(-3), sym_div(m, n), sym_mul(m, n), sym_lt(m, n), sym_mod(n, m)};
    graph_test_output(test, ir_ints(test->graph, SIZES(sym_const(2), sym_const(3)), elements));
    graph_test_output(test, ir_iota(test->graph, sym_mul(m, n)));
    graph_test_output(test, ir_cast(ir_sym(test->graph, n), DG_FLOAT32));
    check_matrices(test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_ops_match_on_extreme_values),
        cmocka_unit_test(constant_operands_keep_their_meaning),
        cmocka_unit_test(every_cast_matches),
        cmocka_unit_test(every_half_survives_widening_and_rounds_to_even),
        cmocka_unit_test(data_of_every_dtype_is_moved),
        cmocka_unit_test(reductions_scans_and_scatters_combine),
        cmocka_unit_test(long_float32_sums_stay_accurate),
        cmocka_unit_test(sorts_are_stable_with_nan_last),
        cmocka_unit_test(matmul_takes_every_number_dtype),
        cmocka_unit_test(sizes_become_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
