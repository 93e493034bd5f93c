/* What is fused, what is shared, and what the ranges of the sizes do to the code. */
#include "tests/codegen/layers.h"

TEST(an_encoder_layer_is_few_kernels)
{
    static const int64_t sizes[][2] = {{0, 3}, {2, 0}, {1, 1}, {3, 7}, {2, 32}, {1, 157}};
    graph_test *test = encoder(NULL, 1);
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test),
                        "matmul matmul matmul attention matmul rows matmul matmul rows");
    for (int i = 0; i < COUNT_OF(sizes); i++)
        graph_test_check(test, sizes[i]);
}

TEST(depth_adds_neither_kernels_nor_workspace)
{
    graph_test *shallow = encoder(NULL, 3);
    graph_test *deep = encoder(shallow->context, 30);
    graph_test_compile(shallow);
    graph_test_compile(deep);
    assert_int_equal(deep->compiled.kernel_count, shallow->compiled.kernel_count);
    assert_int_equal(sym_range_of(deep->compiled.memory.workspace_bytes).max,
                     sym_range_of(shallow->compiled.memory.workspace_bytes).max);
}

TEST(attention_is_found_across_reshapes)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_fractions;
    test->tolerance = 1e-5;
    sym b = graph_test_dim(test, "b", 1, 9);
    sym s = graph_test_dim(test, "s", 1, INT64_MAX);
    sym t = graph_test_dim(test, "t", 1, INT64_MAX);
    sym batches = sym_scale(b, HEADS);
    ir_node *q = input_of(test, SIZES(batches, s, sym_const(8)));
    ir_node *k = input_of(test, SIZES(batches, t, sym_const(8)));
    ir_node *scores = ir_matmul(q, ir_permute(k, (int[]){0, 2, 1}));
    ir_node *by_head = ir_reshape(scores, SIZES(b, sym_const(HEADS), s, t));
    ir_node *biased = ir_binary(IR_ADD, by_head, input_of(test, SIZES(b, sym_const(1), s, t)));
    graph_test_output(test, ir_matmul(softmax(ir_reshape(biased, &scores->shape)), k));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "attention");
    graph_test_check(test, VALUES(2, 1, 40));
    graph_test_check(test, VALUES(3, 77, 13));
}

TEST(a_norm_with_a_residual_that_is_also_returned_is_one_kernel)
{
    graph_test *test = graph_test_new(NULL);
    test->tolerance = 1e-5;
    sym m = graph_test_dim(test, "m", 0, INT64_MAX);
    ir_node *x = input_of(test, SIZES(m, graph_test_dim(test, "n", 0, INT64_MAX)));
    ir_node *sum = ir_binary(IR_ADD, x, input_of(test, &x->shape));
    graph_test_output(test, sum);
    graph_test_output(test, softmax(layer_norm(sum)));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "rows");
    graph_test_check(test, VALUES(3, 0));
    graph_test_check(test, VALUES(150, 11));
    graph_test_check(test, VALUES(2, 9001));
}

TEST(a_long_chain_is_cut_into_kernels_that_repeat)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_INT32, SIZES(graph_test_dim(test, "n", 0, 99)));
    for (int i = 0; i < 5000; i++)
        x = ir_binary(IR_XOR, x, with_number(IR_MUL, x, 6));
    graph_test_output(test, x);
    graph_test_compile(test);
    assert_in_range(test->compiled.kernel_count, 1, 4);
    graph_test_check(test, VALUES(11));
}

/* Each reshape uses an index twice, so in one kernel the last index would have 2^40 parts. */
TEST(a_chain_of_shuffles_is_cut_before_its_indices_explode)
{
    static const int64_t heights[] = {6, 10, 7, 15};
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 9);
    ir_node *x = input_of(test, SIZES(n, sym_const(14), sym_const(15)));
    for (int i = 0; i < 40; i++) {
        int64_t height = heights[i % COUNT_OF(heights)];
        x = ir_reshape(ir_permute(x, (int[]){0, 2, 1}),
                       SIZES(n, sym_const(height), sym_const(210 / height)));
    }
    graph_test_output(test,
                      ir_matmul(input_of(test, SIZES(n, sym_const(5), x->shape.sizes[1])), x));
    graph_test_compile(test);
    assert_in_range(rt_program_launch_count(test->compiled.program), 5, 11);
    graph_test_check(test, VALUES(3));
}

TEST(many_parts_and_wide_sums_make_few_small_kernels)
{
    graph_test *test = graph_test_new(NULL);
    test->tolerance = 1e-5;
    sym m = graph_test_dim(test, "m", 0, 99);
    ir_node *x = input_of(test, SIZES(m, graph_test_dim(test, "n", 0, 99)));
    ir_node *parts[300];
    ir_node *terms[256];
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = with_number(IR_MUL, x, i + 2);
    for (int i = 0; i < COUNT_OF(terms); i++)
        terms[i] = ir_unary(IR_TANH, with_number(IR_MUL, x, i + 0.5));
    for (int count = COUNT_OF(terms); count > 1; count /= 2)
        for (int i = 0; i < count / 2; i++)
            terms[i] = ir_binary(IR_ADD, terms[2 * i], terms[2 * i + 1]);
    graph_test_output(test, ir_concat(parts, COUNT_OF(parts), 1));
    graph_test_output(test, terms[0]);
    assert_in_range(strlen(graph_test_listing(test, "loops.txt")), 1, 400000);
    graph_test_check(test, VALUES(2, 0));
    graph_test_check(test, VALUES(3, 11));
}

/* The pixels under each place of a 3 x 3 window with a stride of 2, as a matrix. */
TEST(a_convolution_never_stores_its_patches)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 4);
    sym h = graph_test_dim(test, "h", 1, 64);
    sym w = graph_test_dim(test, "w", 1, 64);
    sym channels = sym_const(5);
    sym margins[] = {sym_const(0), sym_const(0), sym_const(1), sym_const(1)};
    ir_node *padded = ir_pad(input_of(test, SIZES(n, channels, h, w)), margins, margins,
                             ir_float(test->graph, DG_FLOAT32, 0));
    sym rows = sym_ceil_div(h, sym_const(2));
    sym columns = sym_ceil_div(w, sym_const(2));
    ir_view_map windows = {.axes = {0, 1, 2, 3, 2, 3}};
    for (int axis = 0; axis < 6; axis++)
        windows.steps[axis] = sym_const(axis < 4 ? 1 : 2);
    ir_node *patches = ir_reshape(
        ir_view(padded, SIZES(n, channels, sym_const(3), sym_const(3), rows, columns), &windows),
        SIZES(n, sym_const(45), sym_mul(rows, columns)));
    ir_node *filters = graph_test_constant(test, DG_FLOAT32, SIZES(sym_const(7), sym_const(45)));
    ir_node *y = ir_matmul(ir_broadcast(filters, SIZES(n, sym_const(7), sym_const(45))), patches);
    graph_test_output(test,
                      with_number(IR_MAX, ir_reshape(y, SIZES(n, sym_const(7), rows, columns)), 0));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "map matmul");
    graph_test_check(test, VALUES(1, 1, 1));
    graph_test_check(test, VALUES(3, 23, 37));
    graph_test_check(test, VALUES(2, 6, 64));
}

TEST(thin_products_are_reductions)
{
    graph_test *test = graph_test_new(NULL);
    sym b = graph_test_dim(test, "b", 0, 99);
    sym n = graph_test_dim(test, "n", 0, INT64_MAX);
    sym one = sym_const(1);
    ir_node *x = input_of(test, SIZES(b, sym_const(9), n));
    graph_test_output(test, ir_matmul(input_of(test, SIZES(b, one, sym_const(9))), x));
    graph_test_output(test, ir_matmul(x, input_of(test, SIZES(b, n, one))));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "map reduce");
    graph_test_check(test, VALUES(2, 0));
    graph_test_check(test, VALUES(5, 139));
}

TEST(matmuls_are_right_across_blocks)
{
    graph_test *test = graph_test_new(NULL);
    sym m = graph_test_dim(test, "m", 0, INT64_MAX);
    sym k = graph_test_dim(test, "k", 0, INT64_MAX);
    sym n = graph_test_dim(test, "n", 0, INT64_MAX);
    ir_node *left = input_of(test, SIZES(sym_const(2), m, k));
    ir_node *turned = ir_permute(input_of(test, SIZES(k, sym_const(2), m)), (int[]){1, 2, 0});
    graph_test_output(test, times_shared(left, input_of(test, SIZES(k, n))));
    graph_test_output(test, ir_matmul(turned, ir_permute(input_of(test, SIZES(sym_const(2), n, k)),
                                                         (int[]){0, 2, 1})));
    graph_test_compile(test);
    for (int64_t rows = 0; rows < 20; rows++)
        graph_test_check(test, VALUES(rows, rows % 4, 17));
    graph_test_check(test, VALUES(301, 3, 150));
    graph_test_check(test, VALUES(3, 70, 290));
    graph_test_check(test, VALUES(25, 17000, 1));
}

static graph_test *times_weights(codegen_context *context, const rt_tensor *data, int64_t max_rows)
{
    graph_test *test = graph_test_new(context);
    ir_node *stored = ir_constant(test->graph, DG_FLOAT16, SIZES(sym_const(20), sym_const(8)),
                                  data->data, data->buffer);
    ir_node *weights = ir_slice(ir_permute(ir_cast(stored, DG_FLOAT32), (int[]){1, 0}), 1,
                                sym_const(19), sym_const(10), sym_const(-2));
    sym n = graph_test_dim(test, "n", 1, max_rows);
    graph_test_output(test,
                      times_shared(input_of(test, SIZES(n, sym_const(1), sym_const(8))), weights));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "matmul");
    return test;
}

static void fill_halves(const rt_tensor *data, int offset)
{
    for (int i = 0; i < 160; i++)
        element_store_float(DG_FLOAT16, (uint16_t *)data->data + i, i + offset);
}

static float first_weight(const graph_test *test)
{
    const float row[8] = {1};
    return *(const float *)graph_test_run(test, VALUES(1), (const void *[]){row})->data;
}

TEST(weights_are_packed_once_until_refreshed)
{
    rt_tensor data = rt_tensor_allocate(DG_FLOAT16, 2, VALUES(20, 8));
    rt_buffer_defer(scratch(), data.buffer);
    fill_halves(&data, 0);
    graph_test *first = times_weights(NULL, &data, 9);
    graph_test_check(first, VALUES(7));

    fill_halves(&data, 1000);
    assert_float_equal(first_weight(times_weights(first->context, &data, 99)), 152, 0);
    codegen_context_refresh(first->context);
    assert_float_equal(first_weight(times_weights(first->context, &data, 99)), 1152, 0);
    assert_float_equal(first_weight(first), 152, 0);
}

TEST(wide_weights_are_packed_in_bands_from_either_layout)
{
    graph_test *test = graph_test_new(NULL);
    sym depth = sym_const(19);
    sym columns = sym_const(2100);
    ir_node *x = input_of(test, SIZES(sym_const(2), depth));
    ir_node *turned = graph_test_constant(test, DG_FLOAT32, SIZES(columns, depth));
    graph_test_output(test,
                      ir_matmul(x, graph_test_constant(test, DG_FLOAT32, SIZES(depth, columns))));
    graph_test_output(test, ir_matmul(x, ir_permute(turned, (int[]){1, 0})));
    graph_test_compile(test);
    graph_test_check(test, NULL);
}

TEST(large_weights_are_dequantised_by_compiled_code)
{
    graph_test *test = graph_test_new(NULL);
    sym depth = sym_const(33);
    sym columns = sym_const(2100);
    ir_node *levels = graph_test_constant(test, DG_INT8, SIZES(columns, depth));
    ir_node *scales = graph_test_constant(test, DG_FLOAT16, SIZES(columns, sym_const(1)));
    ir_node *weights = ir_binary(IR_MUL, ir_cast(levels, DG_FLOAT32), ir_cast(scales, DG_FLOAT32));
    ir_node *x = input_of(test, SIZES(graph_test_dim(test, "m", 1, 9), depth));
    graph_test_output(test, ir_matmul(x, ir_permute(weights, (int[]){1, 0})));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "matmul");
    graph_test_check(test, VALUES(2));
}

TEST(weights_may_follow_from_a_chain_deeper_than_the_stack)
{
    graph_test *test = graph_test_new(NULL);
    const dg_shape *sizes = SIZES(sym_const(2), sym_const(2));
    ir_node *weights = graph_test_constant(test, DG_FLOAT32, sizes);
    for (int i = 0; i < 50001; i++)
        weights = ir_unary(IR_NEG, weights);
    graph_test_output(test, ir_matmul(input_of(test, sizes), weights));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "matmul");
    graph_test_check(test, NULL);
}

static const char *loops_of_negation(int64_t step)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 0, 1024);
    sym_assume(sym_eq(sym_mod(n, sym_const(step)), sym_const(0)));
    graph_test_output(test, ir_unary(IR_NEG, input_of(test, SIZES(n))));
    const char *listing = graph_test_listing(test, "ll");
    graph_test_check(test, VALUES(3 * step));
    return listing;
}

TEST(a_step_that_fills_vectors_leaves_no_tail)
{
    assert_contains(loops_of_negation(2), "masked.store");
    assert_null(strstr(loops_of_negation(16), "masked"));
}

/* Reading a transposed matrix in flat order divides each lane's index. */
static const char *loops_of_flattening(int64_t most)
{
    graph_test *test = graph_test_new(
        codegen_context_new(scratch(), (codegen_options){.target = "x86-64-v3", .threads = 1}));
    sym m = graph_test_dim(test, "m", 1, most);
    sym n = graph_test_dim(test, "n", 1, most);
    ir_node *turned = ir_permute(input_of(test, SIZES(m, n)), (int[]){1, 0});
    graph_test_output(test, ir_unary(IR_NEG, ir_reshape(turned, SIZES(sym_mul(m, n)))));
    return graph_test_listing(test, "loops.txt");
}

TEST(indices_have_32_bits_only_where_proven)
{
    const char *small = loops_of_flattening(46340);
    const char *large = loops_of_flattening(46341);
    assert_contains(small, "uint32x8 = div");
    assert_null(strstr(small, "uint64x8 = div"));
    assert_contains(large, "uint64x8 = div");
    assert_null(strstr(large, "uint32x8 = div"));
}

TEST(offsets_beyond_32_bits_are_right)
{
    graph_test *test = graph_test_new(NULL);
    sym n = graph_test_dim(test, "n", 16, 100000);
    ir_node *square = ir_reshape(ir_iota(test->graph, sym_mul(n, n)), SIZES(n, n));
    ir_node *flat = ir_reshape(ir_permute(square, (int[]){1, 0}), SIZES(sym_mul(n, n)));
    graph_test_output(test,
                      ir_slice(flat, 0, sym_offset(sym_mul(n, n), -9), sym_const(9), sym_const(1)));
    graph_test_compile(test);
    const int64_t *last = graph_test_run(test, VALUES(100000), NULL)->data;
    for (int64_t i = 0; i < 9; i++)
        assert_int_equal(last[i], (99991 + i) * 100000 + 99999);
}

TEST(code_follows_the_target)
{
    static const char *const marks[][2] = {{"x86-64-v3", "vfmadd231ps\t%ymm"},
                                           {"x86-64-v4", "vfmadd231ps\t%zmm"},
                                           {"aarch64", "fmla\tv"}};
    for (int i = 0; i < COUNT_OF(marks); i++)
        assert_contains(
            graph_test_listing(
                encoder(codegen_context_new(scratch(),
                                            (codegen_options){.target = marks[i][0], .threads = 2}),
                        1),
                "s"),
            marks[i][1]);
    assert_raises(
        DG_ERROR_ARGUMENT,
        codegen_context_new(scratch(), (codegen_options){.target = "abacus", .threads = 1}));
    assert_contains(dg_last_error()->message, "x86-64-v3");
    assert_contains(dg_last_error()->message, "cuda:sm_90");
}

TEST(code_for_another_machine_refuses_to_run)
{
#if defined(__x86_64__)
    const char *foreign = "aarch64";
#else
    const char *foreign = "x86-64";
#endif
    graph_test *test = graph_test_new(
        codegen_context_new(scratch(), (codegen_options){.target = foreign, .threads = 1}));
    graph_test_output(test, ir_iota(test->graph, graph_test_dim(test, "n", 0, 9)));
    graph_test_compile(test);
    assert_raises(DG_ERROR_DEVICE, graph_test_run(test, VALUES(3), NULL));
    assert_contains(dg_last_error()->message, foreign);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_encoder_layer_is_few_kernels),
        cmocka_unit_test(depth_adds_neither_kernels_nor_workspace),
        cmocka_unit_test(attention_is_found_across_reshapes),
        cmocka_unit_test(a_norm_with_a_residual_that_is_also_returned_is_one_kernel),
        cmocka_unit_test(a_long_chain_is_cut_into_kernels_that_repeat),
        cmocka_unit_test(a_chain_of_shuffles_is_cut_before_its_indices_explode),
        cmocka_unit_test(many_parts_and_wide_sums_make_few_small_kernels),
        cmocka_unit_test(a_convolution_never_stores_its_patches),
        cmocka_unit_test(thin_products_are_reductions),
        cmocka_unit_test(matmuls_are_right_across_blocks),
        cmocka_unit_test(weights_are_packed_once_until_refreshed),
        cmocka_unit_test(wide_weights_are_packed_in_bands_from_either_layout),
        cmocka_unit_test(large_weights_are_dequantised_by_compiled_code),
        cmocka_unit_test(weights_may_follow_from_a_chain_deeper_than_the_stack),
        cmocka_unit_test(a_step_that_fills_vectors_leaves_no_tail),
        cmocka_unit_test(indices_have_32_bits_only_where_proven),
        cmocka_unit_test(offsets_beyond_32_bits_are_right),
        cmocka_unit_test(code_follows_the_target),
        cmocka_unit_test(code_for_another_machine_refuses_to_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
