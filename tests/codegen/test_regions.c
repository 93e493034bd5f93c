/* Branches and loops, compiled and held against the interpreter and against known values. */
#include "ir/regions.h"
#include "tests/codegen/harness.h"

static void give(ir_body *body, ir_node *output)
{
    VEC_PUSH(body->graph->arena, &body->outputs, output);
}

static ir_node *total_of(ir_node *vector)
{
    return ir_squeeze(ir_reduce(IR_ADD, vector, 1), 1);
}

static void assert_int32s(const rt_tensor *got, const int32_t *wanted, int64_t count)
{
    assert_int_equal(rt_tensor_numel(got), count);
    assert_memory_equal(got->data, wanted, (size_t)count * sizeof *wanted);
}

static void double_length(const void *outer, ir_body *body)
{
    ir_node *x = ir_body_import(body, (ir_node *)outer);
    give(body, ir_concat((ir_node *[]){x, ir_unary(IR_NEG, x)}, 2, 0));
}

static void take_third(const void *outer, ir_body *body)
{
    ir_node *x = ir_body_import(body, (ir_node *)outer);
    SYM_REQUIRE(sym_ge(x->shape.sizes[0], sym_const(3)), "there must be a third element");
    give(body, ir_slice(x, 0, sym_const(2), sym_const(1), sym_const(1)));
}

TEST(a_branch_runs_and_checks_only_the_side_that_is_taken)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_INT32, SIZES(graph_test_dim(test, "n", 0, 100)));
    ir_node *flag = ir_binary(IR_LT, total_of(x), ir_int(test->graph, DG_INT32, 1));
    ir_body_builder sides[] = {{double_length, x}, {take_third, x}};
    ir_node *y = ir_branch(test->graph, ir_bind(flag, (sym_range){0, 1}), sides)[0];
    graph_test_output(test, ir_binary(IR_ADD, y, y));
    graph_test_compile(test);
    for (int64_t size = 3; size <= 40; size += 3)
        graph_test_check(test, VALUES(size));
    graph_test_check(test, VALUES(0));
    assert_int32s(graph_test_run(test, VALUES(1), (const void *[]){(int32_t[]){-1}}),
                  (int32_t[]){-2, 2}, 2);
    assert_int32s(graph_test_run(test, VALUES(3), (const void *[]){(int32_t[]){1, 2, 3}}),
                  (int32_t[]){6}, 1);
    assert_raises(DG_ERROR_ASSERTION,
                  graph_test_run(test, VALUES(1), (const void *[]){(int32_t[]){1}}));
    assert_contains(dg_last_error()->message, "there must be a third element");
    assert_contains(ir_graph_text(test->graph), "else:\n    require n >= 3\n");
}

/* The running sum, and the list of elements so far, newest first. */
static void add_element(const void *outer, ir_body *body)
{
    ir_node *x = ir_body_import(body, (ir_node *)outer);
    ir_node *element = ir_slice(x, 0, body->iteration, sym_const(1), sym_const(1));
    ir_node *sum = ir_binary(IR_ADD, body->state.items[0], total_of(element));
    give(body, sum);
    give(body, sum);
    give(body, ir_concat((ir_node *[]){element, body->state.items[1]}, 2, 0));
    give(body, ir_int(body->graph, DG_BOOL, 1));
}

TEST(a_counted_loop_gives_sizes_in_the_dims)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 100);
    ir_node *x = ir_input(test->graph, DG_INT32, SIZES(n));
    ir_node *state[] = {ir_int(test->graph, DG_INT32, 10), ir_unary(IR_NEG, x)};
    ir_node **results = ir_loop(test->graph, n, state, 2, (ir_body_builder){add_element, x});
    assert_string_equal(shape_text(&results[0]->shape), "[n]");
    assert_string_equal(shape_text(&results[2]->shape), "[2 * n]");
    for (int i = 0; i < 3; i++)
        graph_test_output(test, results[i]);
    graph_test_compile(test);
    for (int64_t size = 0; size <= 40; size += 1 + size)
        graph_test_check(test, VALUES(size));
    rt_tensor *got = graph_test_run(test, VALUES(3), (const void *[]){(int32_t[]){1, 2, 3}});
    assert_int32s(&got[0], (int32_t[]){11, 13, 16}, 3);
    assert_int32s(&got[2], (int32_t[]){3, 2, 1, -1, -2, -3}, 6);
}

/* Repeats the state until its magnitudes add up to 50, and collects each total. */
static void repeat_state(const void *unused, ir_body *body)
{
    (void)unused;
    ir_node *state = body->state.items[0];
    ir_node *total = total_of(ir_unary(IR_ABS, state));
    give(body, total);
    give(body, ir_concat((ir_node *[]){state, state}, 2, 0));
    give(body, ir_binary(IR_LT, total, ir_int(body->graph, DG_INT32, 50)));
}

TEST(data_ends_a_loop_whose_state_doubles)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_INT32, SIZES(graph_test_dim(test, "n", 0, 100)));
    ir_node **results =
        ir_loop(test->graph, sym_const(9), &x, 1, (ir_body_builder){repeat_state, NULL});
    graph_test_output(test, results[0]);
    graph_test_output(test, ir_unary(IR_NEG, results[1]));
    graph_test_compile(test);
    for (int64_t size = 0; size <= 40; size += 1 + size)
        graph_test_check(test, VALUES(size));
    rt_tensor *got = graph_test_run(test, VALUES(1), (const void *[]){(int32_t[]){7}});
    assert_int32s(&got[0], (int32_t[]){7, 14, 28, 56}, 4);
    assert_int_equal(got[1].sizes[0], 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_branch_runs_and_checks_only_the_side_that_is_taken),
        cmocka_unit_test(a_counted_loop_gives_sizes_in_the_dims),
        cmocka_unit_test(data_ends_a_loop_whose_state_doubles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
