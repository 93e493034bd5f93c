#include "tests/gpu/graphs.h"

#include <math.h>

static graph_test *graph_test_for(const char *target, bool allows_tf32)
{
    return graph_test_new(codegen_context_new(
        scratch(), (codegen_options){.target = target, .allow_tf32 = allows_tf32, .threads = 2}));
}

static ir_node *widened(ir_node *x)
{
    return dtype_is_half(x->dtype) ? ir_cast(x, DG_FLOAT32) : x;
}

static ir_node *matrix(graph_test *test, dg_dtype dtype, sym rows, sym columns, bool is_turned)
{
    const dg_shape *sizes = is_turned ? SIZES(columns, rows) : SIZES(rows, columns);
    ir_node *x = widened(ir_input(test->graph, dtype, sizes));
    return is_turned ? ir_permute(x, (int[]){1, 0}) : x;
}

graph_test *product_graph_test(product_case wanted)
{
    graph_test *test = graph_test_for(wanted.target, wanted.allows_tf32);
    memcpy(test->context->target.forced_tile, wanted.tile, sizeof wanted.tile);
    sym m = sym_scale(graph_test_dim(test, "m", 0, 4096), wanted.unit);
    sym k = sym_scale(graph_test_dim(test, "k", 0, 4096), wanted.unit);
    sym n = sym_scale(graph_test_dim(test, "n", 0, 4096), wanted.unit);
    ir_node *left = matrix(test, wanted.dtype, m, k, wanted.is_left_turned);
    ir_node *product = ir_matmul(left, matrix(test, wanted.dtype, k, n, wanted.is_right_turned));
    ir_node *bias = matrix(test, wanted.dtype, N(1), n, false);
    graph_test_output(test, ir_cast(ir_binary(IR_ADD, product, bias), wanted.dtype));
    graph_test_compile(test);
    return test;
}

graph_test *attention_graph_test(attention_case wanted)
{
    graph_test *test = graph_test_for(wanted.target, wanted.allows_tf32);
    ir_graph *graph = test->graph;
    sym queries = graph_test_dim(test, "queries", 0, 8192);
    sym keys = graph_test_dim(test, "keys", 0, 8192);
    ir_node *parts[3];
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = widened(ir_input(graph, wanted.dtype,
                                    SIZES(N(wanted.heads), i ? keys : queries, N(wanted.width))));
    ir_node *scores = with_number(IR_MUL, ir_matmul(parts[0], ir_move_axis(parts[1], 1, 2)), 0.125);
    if (wanted.is_causal) {
        ir_node *last = ir_binary(IR_ADD, ir_unsqueeze(ir_iota(graph, queries), 1),
                                  ir_sym(graph, sym_sub(keys, queries)));
        ir_node *key = ir_unsqueeze(ir_iota(graph, keys), 0);
        ir_node *is_seen = ir_binary(IR_LE, key, last);
        if (wanted.window)
            is_seen = ir_binary(IR_AND, is_seen,
                                ir_binary(IR_LT, last, with_number(IR_ADD, key, wanted.window)));
        scores = ir_select(ir_broadcast(is_seen, &scores->shape), scores,
                           ir_float(graph, DG_FLOAT32, -INFINITY));
    }
    graph_test_output(test, ir_cast(ir_matmul(softmax(scores), parts[2]), wanted.dtype));
    graph_test_compile(test);
    /* Values are below 2. Rounding the weights costs up to one epsilon, and so does the result's.
     */
    test->fill = fill_fractions;
    test->tolerance =
        wanted.dtype == DG_BFLOAT16 ? 0x1p-6 : (wanted.dtype == DG_FLOAT16 ? 0x1p-9 : 2e-5);
    if (wanted.allows_tf32) /* It rounds the queries and keys too. */
        test->tolerance = 0x1p-8;
    return test;
}

graph_test *padded_graph_test(attention_case wanted)
{
    graph_test *test = graph_test_for(wanted.target, false);
    sym rows = graph_test_dim(test, "b", 0, 256);
    sym length = graph_test_dim(test, "s", 0, 512);
    const dg_shape *tokens = SIZES(rows, length, N((int64_t)wanted.heads * wanted.width));
    ir_node *is_real = ir_input(test->graph, DG_BOOL, SIZES(rows, length));
    ir_node *x = ir_unary(IR_TANH, input_of(test, tokens));
    ir_node *parts[3];
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const dg_shape *weights = SIZES(tokens->sizes[2], tokens->sizes[2]);
        ir_node *y = times_shared(x, graph_test_constant(test, DG_FLOAT32, weights));
        y = ir_reshape(ir_cast(with_number(IR_MUL, y, 0.03), wanted.dtype),
                       SIZES(rows, length, N(wanted.heads), N(wanted.width)));
        parts[i] = ir_move_axis(widened(y), 1, 2);
    }
    ir_node *scores = ir_matmul(parts[0], ir_move_axis(parts[1], 2, 3));
    scores = ir_select(ir_unsqueeze(ir_unsqueeze(is_real, 1), 1), scores,
                       ir_float(test->graph, DG_FLOAT32, -INFINITY));
    x = ir_cast(ir_matmul(softmax(scores), parts[2]), wanted.dtype);
    x = layer_norm(ir_reshape(ir_move_axis(widened(x), 1, 2), tokens));
    x = ir_select(ir_unsqueeze(is_real, 2), x, ir_float(test->graph, DG_FLOAT32, 0));
    graph_test_output(test, x);
    graph_test_output(test, ir_reduce(IR_ADD, with_number(IR_MUL, x, 0.01), 1U << 1));
    test->tolerance = 5e-5;
    return test;
}

graph_test *rows_graph_test(const char *target)
{
    graph_test *test = graph_test_for(target, false);
    test->tolerance = 1e-5;
    sym rows = graph_test_dim(test, "rows", 0, 1000);
    ir_node *x = input_of(test, SIZES(rows, graph_test_dim(test, "n", 0, 1 << 20)));
    graph_test_output(test, with_number(IR_MUL, softmax(x), 1000));
    graph_test_output(test, layer_norm(ir_unary(IR_ABS, x)));
    graph_test_output(test, ir_scan(IR_ADD, x, 1));
    graph_test_output(test, ir_reduce(IR_ADD, ir_cast(x, DG_INT8), 2));
    graph_test_compile(test);
    return test;
}

graph_test *columns_graph_test(void)
{
    graph_test *test = graph_test_new(NULL);
    sym depth = graph_test_dim(test, "n", 0, INT32_MAX);
    ir_node *x = input_of(test, SIZES(N(2), depth, graph_test_dim(test, "columns", 0, 4096)));
    graph_test_output(test, ir_reduce(IR_ADD, x, 2));
    graph_test_output(test, ir_reduce(IR_MAX, ir_cast(x, DG_INT8), 2));
    graph_test_output(test, ir_scan(IR_ADD, x, 1));
    graph_test_compile(test);
    return test;
}

graph_test *library_graph_test(int64_t count)
{
    static const ir_op ops[] = {IR_SIN, IR_COS, IR_TANH, IR_ERF};
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_FLOAT64, SIZES(sym_const(count)));
    ir_node *y = ir_input(test->graph, DG_FLOAT64, &x->shape);
    for (int i = 0; i < COUNT_OF(ops); i++)
        graph_test_output(test, ir_unary(ops[i], x));
    graph_test_output(test, ir_binary(IR_POW, ir_unary(IR_ABS, x), y));
    graph_test_output(test, ir_binary(IR_REM, x, y));
    graph_test_compile(test);
    return test;
}

static void list_kernels(const rt_program *program, string_vec *all)
{
    const rt_host_program *plan = rt_program_host(program);
    for (int i = 0; i < plan->resource_count; i++)
        if (plan->resources[i].kind == RT_GPU_CODE)
            VEC_PUSH(scratch(), all, plan->resources[i].source);
    for (int i = 0; i < plan->control_count; i++)
        for (int body = 0; body < rt_control_body_count(&plan->controls[i]); body++)
            list_kernels(rt_program_bodies(program)[i].programs[body], all);
}

string_vec kernels_of(const graph_test *test)
{
    string_vec all = {0};
    list_kernels(test->compiled.program, &all);
    return all;
}

gpu_counts counted_check(graph_test *test, const int64_t *sizes)
{
    mock.counts = (gpu_counts){0};
    test->runs_once = true;
    graph_test_check(test, sizes);
    return mock.counts;
}
