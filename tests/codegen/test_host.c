/* What the host program does between kernels: checks, binds, outputs and memory. */
#include <pthread.h>

#include "tests/codegen/harness.h"

static ir_node *blamed_on(const char *where, ir_node *index, sym limit, bool wraps)
{
    arena *outer = scratch();
    CATCH(frame)
        raise_again();
    frame.where = arena_strdup(outer, where);
    return ir_checked_index(index, limit, wraps);
}

static void assert_counterexample(int place, const char *name, int64_t size)
{
    assert_true(place < dg_last_error()->counterexample_count);
    assert_string_equal(dg_last_error()->counterexample_dims[place], name);
    assert_int_equal(dg_last_error()->counterexample_sizes[place], size);
}

TEST(a_failed_requirement_names_its_sizes_and_leaves_the_program_usable)
{
    graph_test *test = graph_test_new(NULL);
    sym m = graph_test_dim(test, "m", 0, INT64_MAX);
    sym n = graph_test_dim(test, "n", 0, INT64_MAX);
    SYM_REQUIRE(sym_le(n, sym_const(4)), "the table has 4 rows");
    graph_test_output(test, ir_iota(test->graph, sym_add(m, n)));
    graph_test_compile(test);
    assert_raises(DG_ERROR_SHAPE, graph_test_run(test, VALUES(2, 5), NULL));
    assert_string_equal(dg_last_error()->message, "the table has 4 rows: n <= 4 is false at n=5");
    assert_counterexample(0, "m", 2);
    assert_counterexample(1, "n", 5);
    graph_test_check(test, VALUES(2, 4));
}

TEST(the_first_index_out_of_range_is_reported)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 9);
    ir_node *table = ir_input(test->graph, DG_INT32, SIZES(n));
    ir_node *index = ir_input(test->graph, DG_INT32, SIZES(sym_const(3)));
    graph_test_output(test, ir_unary(IR_NEG, table));
    graph_test_output(test, ir_gather(table, blamed_on("lookup", index, n, true), 0));
    graph_test_compile(test);

    const int32_t rows[] = {10, 11, 12};
    const rt_tensor *outputs =
        graph_test_run(test, VALUES(3), (const void *[]){rows, (int32_t[]){-3, 2, -1}});
    assert_memory_equal(outputs[1].data, ((int32_t[]){10, 12, 12}), sizeof rows);
    assert_raises(DG_ERROR_INDEX,
                  graph_test_run(test, VALUES(3), (const void *[]){rows, (int32_t[]){0, -4, 3}}));
    assert_contains(dg_last_error()->message, "the index -4 is out of range for a size of 3");
    assert_string_equal(dg_last_error()->where, "lookup");
    assert_raises(DG_ERROR_INDEX,
                  graph_test_run(test, VALUES(0), (const void *[]){rows, (int32_t[]){0, 0, 0}}));
}

TEST(an_unused_check_still_runs)
{
    graph_test *test = graph_test_new(NULL);
    (void)ir_checked_index(ir_input(test->graph, DG_INT64, &(dg_shape){0}), sym_const(2), false);
    graph_test_compile(test);
    (void)graph_test_run(test, NULL, (const void *[]){VALUES(1)});
    assert_raises(DG_ERROR_INDEX, graph_test_run(test, NULL, (const void *[]){VALUES(-1)}));
}

/* The positive elements of a vector, in order. */
static ir_node *keep_positive(ir_node *x)
{
    sym n = x->shape.sizes[0];
    ir_node *kept = ir_cast(ir_binary(IR_LT, ir_int(x->graph, x->dtype, 0), x), DG_INT64);
    sym count = ir_bind(ir_reduce(IR_ADD, kept, 1), (sym_range){0, sym_range_of(n).max});
    sym_assume(sym_le(count, n));
    ir_node *order = ir_slice(ir_argsort(kept, 0, true), 0, sym_const(0), count, sym_const(1));
    return ir_gather(x, order, 0);
}

TEST(sizes_may_depend_on_data_more_than_once)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(graph_test_dim(test, "n", 0, INT64_MAX)));
    ir_node *early = ir_scan(IR_ADD, x, 0);
    ir_node *once = keep_positive(x);
    ir_node *twice = keep_positive(ir_binary(IR_SUB, once, ir_int(test->graph, DG_FLOAT32, 2)));
    graph_test_output(test, ir_concat((ir_node *[]){twice, early, once}, 3, 0));
    graph_test_output(test, once);
    graph_test_compile(test);
    for (int64_t n = 0; n < 200; n = 2 * n + 1)
        graph_test_check(test, &n);
}

TEST(an_output_may_be_reshaped_by_a_later_size)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_unary(IR_NEG, ir_input(test->graph, DG_INT32, SIZES(sym_const(6))));
    sym rows =
        ir_bind(ir_input(test->graph, DG_INT64, &(dg_shape){0}), (sym_range){INT64_MIN, INT64_MAX});
    SYM_REQUIRE(sym_ge(rows, sym_const(1)), "there must be a row");
    SYM_REQUIRE(sym_eq(sym_mod(sym_const(6), rows), sym_const(0)), "the rows must be whole");
    graph_test_output(test, ir_reshape(x, SIZES(rows, sym_div(sym_const(6), rows))));
    graph_test_compile(test);

    const int32_t data[] = {1, 2, 3, 4, 5, 6};
    const rt_tensor *output = graph_test_run(test, NULL, (const void *[]){data, VALUES(2)});
    assert_memory_equal(output->sizes, VALUES(2, 3), 2 * sizeof(int64_t));
    assert_memory_equal(output->data, ((int32_t[]){-1, -2, -3, -4, -5, -6}), sizeof data);
    assert_raises(DG_ERROR_ASSERTION,
                  graph_test_run(test, NULL, (const void *[]){data, VALUES(4)}));
    assert_contains(dg_last_error()->message, "the rows must be whole");
    assert_counterexample(0, "u0", 4);
}

TEST(outputs_may_be_inputs_constants_repeated_or_empty)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 50);
    ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(n, sym_const(2)));
    ir_node *y = ir_unary(IR_ABS, x);
    ir_node *none = ir_slice(y, 1, sym_const(0), sym_const(0), sym_const(1));
    ir_node *outputs[] = {x,
                          y,
                          y,
                          ir_reshape(y, SIZES(sym_scale(n, 2))),
                          none,
                          graph_test_constant(test, DG_INT8, SIZES(sym_const(3))),
                          ir_reduce(IR_MAX, none, 2),
                          ir_matmul(none, ir_permute(none, (int[]){1, 0}))};
    for (int i = 0; i < COUNT_OF(outputs); i++)
        graph_test_output(test, outputs[i]);
    graph_test_compile(test);
    graph_test_check(test, VALUES(0));
    graph_test_check(test, VALUES(21));
}

TEST(sizes_that_overflow_or_exceed_the_limit_are_errors)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 1, INT64_MAX);
    ir_node *square = ir_reshape(ir_iota(test->graph, sym_mul(n, n)), SIZES(n, n));
    graph_test_output(test, ir_slice(square, 1, sym_const(0), sym_const(1), sym_const(1)));
    graph_test_output(test, ir_scan(IR_ADD, square, 1));
    graph_test_compile(test);
    assert_raises(DG_ERROR_OVERFLOW, graph_test_run(test, VALUES(INT64_C(1) << 32), NULL));
    assert_counterexample(0, "n", INT64_C(1) << 32);
    assert_raises(DG_ERROR_LIMIT, graph_test_run(test, VALUES(1 << 20), NULL));
    graph_test_check(test, VALUES(5));
}

static graph_test *chain_of_scans(int length)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_INT32,
                          SIZES(graph_test_dim(test, "n", 0, 1 << 20), sym_const(16)));
    for (int i = 0; i < length; i++)
        x = ir_scan(IR_ADD, x, 1);
    graph_test_output(test, x);
    graph_test_compile(test);
    return test;
}

TEST(a_chain_of_any_length_takes_turns_in_two_buffers)
{
    graph_test *test = chain_of_scans(30);
    assert_int_equal(sym_range_of(test->compiled.memory.workspace_bytes).max, 2 * 64 << 20);
    assert_true(sym_same(codegen_measure(test->context, test->graph).workspace_bytes,
                         test->compiled.memory.workspace_bytes));
    graph_test_check(test, VALUES(9));
}

TEST(profiled_calls_are_counted_for_each_launch)
{
    graph_test *test = chain_of_scans(2);
    const int32_t row[16] = {0};
    rt_tensor output;
    for (int call = 0; call < 3; call++) {
        rt_program_run(test->compiled.program,
                       &(rt_call){VALUES(1), (const void *[]){row}, &output, .profile = call > 0});
        rt_buffer_release(output.buffer);
    }
    dg_kernel_time time = rt_program_launch_time(test->compiled.program, 1);
    assert_int_equal(time.calls, 2);
    assert_true(time.seconds > 0);
}

#define CALLER_ROWS 700

/* Two running sums of a row of ones end in 16 * 17 / 2. Returns its argument if all calls agree. */
static void *call_repeatedly(void *program)
{
    CATCH(frame)
        return NULL;
    int32_t *ones = ARENA_ARRAY(scratch(), int32_t, CALLER_ROWS * 16);
    for (int i = 0; i < CALLER_ROWS * 16; i++)
        ones[i] = 1;
    for (int64_t rows = 1; rows <= CALLER_ROWS; rows += 3) {
        rt_tensor output;
        rt_program_run(program, &(rt_call){&rows, (const void *[]){ones}, &output, .threads = 2});
        rt_buffer_defer(scratch(), output.buffer);
        for (int64_t row = 0; row < rows; row++)
            if (((const int32_t *)output.data)[row * 16 + 15] != 136)
                return NULL;
    }
    return program;
}

TEST(threads_share_a_program)
{
    rt_program *program = chain_of_scans(2)->compiled.program;
    pthread_t callers[4];
    for (int i = 0; i < COUNT_OF(callers); i++)
        assert_int_equal(pthread_create(&callers[i], NULL, call_repeatedly, program), 0);
    for (int i = 0; i < COUNT_OF(callers); i++) {
        void *result = NULL;
        assert_int_equal(pthread_join(callers[i], &result), 0);
        assert_ptr_equal(result, program);
    }
}

static rt_program *compile_and_forget(void)
{
    CATCH(frame)
        raise_again();
    ir_graph *graph = ir_graph_new(scratch(), sym_env_new(scratch()), false);
    const dg_shape *sizes = SIZES(sym_const(2), sym_const(2));
    ir_node *weights = ir_constant(graph, DG_FLOAT32, sizes, (float[]){1, 2, 3, 4}, NULL);
    ir_node *y = ir_binary(IR_ADD, ir_matmul(ir_input(graph, DG_FLOAT32, sizes), weights), weights);
    ir_graph_finish(graph, &y, 1);
    return codegen_compile(codegen_context_new(scratch(), (codegen_options){.threads = 0}), graph,
                           NULL, "")
        .program;
}

TEST(a_program_outlives_its_graph_and_context)
{
    rt_program *program = compile_and_forget();
    rt_tensor output;
    rt_program_run(
        program, &(rt_call){.inputs = (const void *[]){(float[]){1, 0, 0, 1}}, .outputs = &output});
    rt_program_release(program);
    assert_memory_equal(output.data, ((float[]){2, 4, 6, 8}), 4 * sizeof(float));
    rt_buffer_release(output.buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_requirement_names_its_sizes_and_leaves_the_program_usable),
        cmocka_unit_test(the_first_index_out_of_range_is_reported),
        cmocka_unit_test(an_unused_check_still_runs),
        cmocka_unit_test(sizes_may_depend_on_data_more_than_once),
        cmocka_unit_test(an_output_may_be_reshaped_by_a_later_size),
        cmocka_unit_test(outputs_may_be_inputs_constants_repeated_or_empty),
        cmocka_unit_test(sizes_that_overflow_or_exceed_the_limit_are_errors),
        cmocka_unit_test(a_chain_of_any_length_takes_turns_in_two_buffers),
        cmocka_unit_test(profiled_calls_are_counted_for_each_launch),
        cmocka_unit_test(threads_share_a_program),
        cmocka_unit_test(a_program_outlives_its_graph_and_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
