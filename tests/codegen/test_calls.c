/* Nodes with several results, compiled and held against the interpreter. */
#include "ir/calls.h"
#include "runtime/custom/registry.h"
#include "tests/codegen/harness.h"

/* The positive elements, and all elements plus the integer. */
static dg_status sift(dg_op_context *call, const dg_kernel_arg *args, int count, void *user)
{
    const int32_t *x = args[0].data;
    int64_t kept = 0;
    for (int64_t i = 0; i < args[0].count; i++)
        kept += x[i] > 0;
    int32_t *positive = dg_op_result(call, DG_INT32, 1, &kept);
    int32_t *shifted = dg_op_result(call, DG_INT32, args[0].rank, args[0].sizes);
    for (int64_t i = 0; i < args[0].count; i++) {
        if (x[i] > 0)
            *positive++ = x[i];
        shifted[i] = x[i] + (int32_t)args[count - 1].integer;
    }
    return user ? DG_ERROR_KERNEL : DG_OK;
}

static ir_node **sifted(ir_node *x, sym shift, const dg_shape *promised)
{
    static dg_op *op;
    dg_op_options options = {sizeof options, sift,
                             .schema = "(Tensor x, SymInt shift) -> (Tensor, Tensor)"};
    if (!op)
        assert_ok(dg_op_define("test::sift", &options, &op));
    dg_kernel_arg arguments[] = {{DG_VALUE_TENSOR, .dtype = DG_INT32, .rank = x->shape.rank},
                                 {.kind = DG_VALUE_INT}};
    ir_call call = {op, {op->info.schema, NULL, 2, arguments, 2}, {&shift, 1, 1}};
    int first = sym_symbol_count(x->graph->env);
    sym kept = sym_new_unbacked(x->graph->env, (sym_range){0, INT64_MAX});
    ir_type types[] = {{DG_INT32, {1, {kept}}}, {DG_INT32, *promised}};
    return ir_add_results(ir_call_op(x->graph, &call, &x, 1), types, 2, first);
}

TEST(results_feed_kernels_outputs_and_later_calls)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 100);
    ir_node *x = ir_input(test->graph, DG_INT32, SIZES(n, sym_const(3)));
    ir_node *turned = ir_permute(ir_unary(IR_NEG, x), (int[]){1, 0});
    ir_node **first = sifted(turned, n, &turned->shape);
    ir_node **second = sifted(first[0], sym_const(-2), &first[0]->shape);
    ir_node **third = sifted(ir_binary(IR_MUL, second[1], first[0]), n, &first[0]->shape);
    ir_node **last = sifted(third[0], third[0]->shape.sizes[0], &third[0]->shape);
    graph_test_output(test, ir_reduce(IR_ADD, ir_binary(IR_ADD, first[1], turned), 2));
    graph_test_output(test, last[1]);
    graph_test_output(test, second[0]);
    graph_test_compile(test);
    for (int64_t size = 0; size <= 40; size += 1 + size)
        graph_test_check(test, VALUES(size));
    assert_contains(ir_graph_text(test->graph), "test::sift(tensor, int) -> 2 (n)");
    assert_contains(ir_graph_text(test->graph), "number 0 axis 0 as u0");
}

TEST(a_result_is_checked_even_if_it_is_unused)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 100);
    ir_node *x = ir_input(test->graph, DG_INT32, SIZES(n));
    graph_test_output(test, sifted(x, n, SIZES(sym_min(n, sym_const(2))))[0]);
    graph_test_compile(test);
    graph_test_check(test, VALUES(2));
    assert_raises(DG_ERROR_FAKE_RULE,
                  graph_test_run(test, VALUES(3), (const void *[]){(int32_t[]){1, 2, 3}}));
    assert_contains(dg_last_error()->message,
                    "test::sift gave int32[3] as result 1, and its fake rule promised int32[2]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_feed_kernels_outputs_and_later_calls),
        cmocka_unit_test(a_result_is_checked_even_if_it_is_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
