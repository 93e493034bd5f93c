/* The schedules that follow how an array lies in memory, across the edges of their tiles. */
#include "tests/codegen/layers.h"

static sym any_size(graph_test *test, const char *name)
{
    return graph_test_dim(test, name, 0, INT64_MAX);
}

static ir_node *transposed(ir_node *x)
{
    return ir_permute(x, (int[]){0, 2, 1});
}

TEST(transposes_turn_blocks_in_registers)
{
    static const dg_dtype dtypes[] = {DG_FLOAT32, DG_INT64, DG_BOOL};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        graph_test *test = graph_test_new(NULL);
        sym b = any_size(test, "b");
        sym m = any_size(test, "m");
        sym n = any_size(test, "n");
        ir_node *x = ir_input(test->graph, dtypes[i], SIZES(m, b, n));
        ir_node *other = ir_input(test->graph, dtypes[i], SIZES(n, b, m));
        ir_node *turned = ir_permute(x, (int[]){2, 1, 0});
        graph_test_output(test, ir_permute(x, (int[]){1, 2, 0}));
        graph_test_output(test, ir_binary(IR_MAX, turned, other));
        assert_contains(graph_test_listing(test, "loops.txt"), "interleave");
        graph_test_check(test, VALUES(1, 1, 1));
        graph_test_check(test, VALUES(2, 0, 5));
        graph_test_check(test, VALUES(2, 67, 130));
    }
}

TEST(columns_are_reduced_in_bands)
{
    graph_test *test = graph_test_new(NULL);
    sym b = any_size(test, "b");
    sym m = any_size(test, "m");
    ir_node *x = input_of(test, SIZES(b, m, any_size(test, "n")));
    graph_test_output(test, with_number(IR_MUL, ir_reduce(IR_ADD, ir_unary(IR_ABS, x), 2), 3));
    graph_test_output(test, ir_reduce(IR_MIN, x, 1));
    graph_test_output(test, ir_reduce(IR_MAX, ir_cast(transposed(x), DG_INT8), 3));
    graph_test_compile(test);
    graph_test_check(test, VALUES(2, 0, 9));
    graph_test_check(test, VALUES(1, 1, 1));
    graph_test_check(test, VALUES(3, 19, 555));
    test->fill = fill_extremes;
    graph_test_check(test, VALUES(9, 1, 45));
}

TEST(a_channel_is_reduced_by_rows_first)
{
    graph_test *test = graph_test_new(NULL);
    sym b = any_size(test, "b");
    ir_node *x = input_of(test, SIZES(b, sym_const(5), any_size(test, "n")));
    graph_test_output(test, ir_reduce(IR_ADD, x, 5));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "reduce map");
    graph_test_check(test, VALUES(0, 3));
    graph_test_check(test, VALUES(3, 0));
    graph_test_check(test, VALUES(11, 43));
}

TEST(scans_run_as_grouped_launches)
{
    graph_test *test = graph_test_new(NULL);
    sym m = any_size(test, "m");
    ir_node *x = input_of(test, SIZES(sym_const(2), m, any_size(test, "n")));
    graph_test_output(test, ir_scan(IR_ADD, x, 0));
    graph_test_output(test, ir_scan(IR_MAX, transposed(x), 1));
    graph_test_compile(test);
    graph_test_check(test, VALUES(0, 4));
    graph_test_check(test, VALUES(27, 91));
}

TEST(the_first_of_a_sort_need_not_sort_the_rest)
{
    graph_test *test = graph_test_new(NULL);
    sym k = any_size(test, "k");
    sym n = sym_add(k, any_size(test, "rest"));
    ir_node *x = input_of(test, SIZES(sym_const(3), n));
    for (int descending = 0; descending < 2; descending++)
        graph_test_output(test,
                          ir_slice(ir_argsort(x, 1, descending), 1, sym_const(0), k, sym_const(1)));
    graph_test_compile(test);
    const input_filler fillers[] = {fill_small, fill_fractions, fill_extremes};
    for (int i = 0; i < COUNT_OF(fillers); i++) {
        test->fill = fillers[i];
        for (int64_t wanted = 0; wanted < 40; wanted += 1 + wanted)
            graph_test_check(test, VALUES(wanted, 203));
        graph_test_check(test, VALUES(0, 0));
    }
}

TEST(few_rows_multiply_either_layout_where_it_lies)
{
    static const dg_dtype dtypes[] = {DG_FLOAT32, DG_FLOAT64};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        graph_test *test = graph_test_new(NULL);
        sym m = any_size(test, "m");
        sym k = any_size(test, "k");
        sym n = any_size(test, "n");
        ir_node *left = ir_input(test->graph, dtypes[i], SIZES(sym_const(2), m, k));
        ir_node *right = ir_input(test->graph, dtypes[i], SIZES(sym_const(2), n, k));
        ir_node *product = ir_matmul(left, with_number(IR_MUL, transposed(right), 2));
        graph_test_output(test, ir_matmul(product, right));
        graph_test_compile(test);
        assert_string_equal(graph_test_launches(test), "matmul matmul");
        for (int64_t rows = 1; rows <= 4; rows++) {
            graph_test_check(test, VALUES(rows, 0, 3));
            graph_test_check(test, VALUES(rows, 45, 299));
        }
    }
}

TEST(a_sort_may_be_cut_to_a_length_that_is_found_later)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = input_of(test, SIZES(sym_const(200)));
    ir_node *order = ir_argsort(x, 0, true);
    ir_node *is_high = ir_cast(with_number(IR_EQ, x, 4), DG_INT64);
    sym count = ir_bind(ir_reduce(IR_ADD, is_high, 1), (sym_range){0, 200});
    graph_test_output(test, ir_slice(order, 0, sym_const(0), count, sym_const(1)));
    graph_test_compile(test);
    graph_test_check(test, NULL);
}

TEST(a_statistic_of_each_row_may_be_a_left_operand)
{
    graph_test *test = graph_test_new(NULL);
    sym m = any_size(test, "m");
    ir_node *sums = ir_reduce(IR_ADD, input_of(test, SIZES(sym_const(2), m, sym_const(40))), 4);
    ir_node *left = ir_broadcast(sums, SIZES(sym_const(2), m, sym_const(9)));
    graph_test_output(
        test, ir_matmul(left, input_of(test, SIZES(sym_const(2), sym_const(9), sym_const(5)))));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "attention");
    graph_test_check(test, VALUES(77));
}

/* With AVX-512, LLVM 22 can drop the mask of such a load, which then runs into the fence. */
TEST(a_masked_tail_reads_nothing_beyond_its_row)
{
    graph_test *test = graph_test_new(NULL);
    sym one = sym_const(1);
    ir_node *left = ir_input(test->graph, DG_FLOAT64, SIZES(one, one));
    ir_node *right = ir_input(test->graph, DG_FLOAT64, SIZES(one, sym_const(3)));
    graph_test_output(test, ir_matmul(ir_broadcast(left, SIZES(any_size(test, "m"), one)), right));
    graph_test_compile(test);
    graph_test_check(test, VALUES(2));
}

/* With AVX-512, LLVM 22 can write such a tail at the width that it had before the cast. */
TEST(a_narrowed_tail_of_one_element_writes_nothing_beyond_its_row)
{
    static const dg_dtype casts[][2] = {{DG_INT32, DG_UINT8},      {DG_INT32, DG_INT16},
                                        {DG_INT64, DG_INT32},      {DG_FLOAT32, DG_INT8},
                                        {DG_FLOAT32, DG_BFLOAT16}, {DG_FLOAT32, DG_FLOAT16}};
    for (size_t i = 0; i < COUNT_OF(casts); i++) {
        graph_test *test = graph_test_new(NULL);
        const dg_shape *sizes = SIZES(any_size(test, "m"), sym_const(17));
        ir_node *x = ir_input(test->graph, casts[i][0], sizes);
        ir_node *row = ir_input(test->graph, casts[i][0], SIZES(sym_const(1), sym_const(17)));
        graph_test_output(test,
                          ir_cast(ir_binary(IR_MAX, x, ir_broadcast(row, sizes)), casts[i][1]));
        graph_test_compile(test);
        graph_test_check(test, VALUES(64));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_turn_blocks_in_registers),
        cmocka_unit_test(columns_are_reduced_in_bands),
        cmocka_unit_test(a_channel_is_reduced_by_rows_first),
        cmocka_unit_test(scans_run_as_grouped_launches),
        cmocka_unit_test(the_first_of_a_sort_need_not_sort_the_rest),
        cmocka_unit_test(few_rows_multiply_either_layout_where_it_lies),
        cmocka_unit_test(a_sort_may_be_cut_to_a_length_that_is_found_later),
        cmocka_unit_test(a_statistic_of_each_row_may_be_a_left_operand),
        cmocka_unit_test(a_masked_tail_reads_nothing_beyond_its_row),
        cmocka_unit_test(a_narrowed_tail_of_one_element_writes_nothing_beyond_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
