/* A matmul's microkernel adds a bias and a residual itself, and leaves other epilogues to a pass.
 */
#include "tests/codegen/layers.h"

#define N(value) sym_const(value)
#define DEPTH 13

/* Whole panels on every target, and one task more than a whole number of wide ones. */
#define COLUMNS 320

typedef enum addend {
    NOTHING,
    BIAS,
    RESIDUAL,
    BY_ROW,     /* One number for each row. */
    TRANSPOSED, /* The result's shape, in another order. */
    SHIFTED,    /* A bias that starts inside a longer vector. */
} addend;

static ir_node *add_to(graph_test *test, ir_node *sum, addend kind, bool is_first)
{
    const sym *sizes = sum->shape.sizes;
    const dg_shape *shapes[] = {[BIAS] = SIZES(N(1), sizes[1]),
                                [RESIDUAL] = &sum->shape,
                                [BY_ROW] = SIZES(sizes[0], N(1)),
                                [TRANSPOSED] = SIZES(sizes[1], sizes[0]),
                                [SHIFTED] = SIZES(N(1), sym_offset(sizes[1], 3))};
    if (kind == NOTHING)
        return sum;
    ir_node *term = ir_input(test->graph, sum->dtype, shapes[kind]);
    if (kind == TRANSPOSED)
        term = ir_permute(term, (int[]){1, 0});
    if (kind == SHIFTED)
        term = ir_slice(term, 1, N(3), sizes[1], N(1));
    return is_first ? ir_binary(IR_ADD, term, sum) : ir_binary(IR_ADD, sum, term);
}

static ir_node *new_product(graph_test *test, dg_dtype dtype, int64_t columns)
{
    ir_node *x = ir_input(test->graph, dtype, SIZES(graph_test_dim(test, "m", 0, 200), N(DEPTH)));
    return ir_matmul(x, graph_test_constant(test, dtype, SIZES(N(DEPTH), N(columns))));
}

static void check(graph_test *test, bool is_in_registers)
{
    bool is_skipped =
        strstr(graph_test_listing(test, "loops.txt"), "done in the product's registers");
    assert_int_equal(is_skipped, is_in_registers);
    static const int64_t rows[] = {0, 1, 2, 3, 4, 5, 7, 24, 25, 151};
    for (int i = 0; i < COUNT_OF(rows); i++)
        graph_test_check(test, &rows[i]);
}

TEST(only_a_bias_and_then_a_residual_are_added_in_registers)
{
    static const struct {
        addend first;
        addend second;
        bool is_in_registers;
    } cases[] = {{NOTHING, NOTHING, true}, {BIAS, NOTHING, true},     {RESIDUAL, NOTHING, true},
                 {BIAS, RESIDUAL, true},   {RESIDUAL, BIAS, false},   {BIAS, BIAS, false},
                 {BY_ROW, NOTHING, false}, {BIAS, TRANSPOSED, false}, {SHIFTED, NOTHING, false}};
    codegen_context *context = graph_test_context(NULL);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = graph_test_new(context);
        ir_node *sum = add_to(test, new_product(test, DG_FLOAT32, COLUMNS), cases[i].first, i % 2);
        graph_test_output(test, add_to(test, sum, cases[i].second, i % 3 == 0));
        check(test, cases[i].is_in_registers);
    }
}

TEST(a_partial_panel_is_never_stored_directly)
{
    for (int64_t columns = COLUMNS - 1; columns <= COLUMNS; columns++) {
        graph_test *test = graph_test_new(NULL);
        ir_node *sum = add_to(test, new_product(test, DG_FLOAT64, columns), BIAS, false);
        graph_test_output(test, add_to(test, sum, RESIDUAL, false));
        check(test, columns == COLUMNS);
    }
}

/* Each layer's residual is also its left operand, and the last one's memory is free to reuse. */
TEST(a_residual_may_be_the_left_operand_or_be_overwritten)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = new_product(test, DG_FLOAT64, COLUMNS);
    for (int layer = 0; layer < 2; layer++) {
        ir_node *weights = graph_test_constant(test, DG_FLOAT64, SIZES(N(COLUMNS), N(COLUMNS)));
        ir_node *left = layer == 0 ? x : ir_input(test->graph, DG_FLOAT64, &x->shape);
        x = ir_binary(IR_ADD, x, ir_matmul(left, weights));
    }
    graph_test_output(test, ir_reduce(IR_MAX, x, 1));
    graph_test_compile(test);
    graph_test_check(test, VALUES(1));
    graph_test_check(test, VALUES(26));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_bias_and_then_a_residual_are_added_in_registers),
        cmocka_unit_test(a_partial_panel_is_never_stored_directly),
        cmocka_unit_test(a_residual_may_be_the_left_operand_or_be_overwritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
