/* Which kernels quantised products become, and that their sums are exact. */
#include "codegen/state.h"
#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/layers.h"

#define N(value) sym_const(value)

/* Each column of the constant is all of one limit or all of the other, or alternates. */
static ir_node *limits(graph_test *test, const dg_shape *sizes, int lowest, int highest)
{
    int64_t count = shape_numel(sizes).value;
    int64_t columns = sizes->sizes[sizes->rank - 1].value;
    int8_t *elements = ARENA_ARRAY(scratch(), int8_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t kind = i % columns % 3;
        elements[i] = (int8_t)((kind == 2 ? i / columns % 2 : kind) ? highest : lowest);
    }
    return ir_cast(ir_constant(test->graph, DG_INT8, sizes, elements, NULL), DG_INT32);
}

/* The first elements are the dtype's highest, which is where pmaddubsw would saturate. */
static void fill_high(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    if (input == 0 && place < 100)
        element_store_int(dtype, element, dtype_max(dtype));
    else
        fill_extremes(random, input, dtype, place, element);
}

static ir_node *less_zero_point(graph_test *test, ir_node *x)
{
    ir_node *zero_point = ir_input(test->graph, x->dtype, &(dg_shape){0});
    return ir_binary(IR_SUB, ir_cast(x, DG_INT32), ir_cast(zero_point, DG_INT32));
}

static graph_test *integer_product(const char *target, dg_dtype dtype, int lowest, int highest)
{
    graph_test *test = graph_test_new(graph_test_context(target));
    test->fill = fill_high;
    ir_node *x =
        ir_input(test->graph, dtype, SIZES(N(2), graph_test_dim(test, "m", 0, 999), N(39)));
    graph_test_output(test, times_shared(less_zero_point(test, x),
                                         limits(test, SIZES(N(39), N(30)), lowest, highest)));
    return test;
}

TEST(integer_products_are_exact_at_the_limits)
{
    static const int ranges[][2] = {{-64, 64}, {-65, 64}, {-64, 65}, {-128, 127}};
    for (int i = 0; i < 2 * COUNT_OF(ranges); i++) {
        graph_test *test =
            integer_product(NULL, i % 2 ? DG_INT8 : DG_UINT8, ranges[i / 2][0], ranges[i / 2][1]);
        graph_test_compile(test);
        assert_contains(graph_test_launches(test), "convolution");
        for (int64_t rows = 0; rows < 60; rows = 3 * rows + 1)
            graph_test_check(test, VALUES(rows));
    }
}

TEST(each_row_may_have_a_zero_point)
{
    for (int i = 0; i < 4; i++) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_high;
        sym rows = graph_test_dim(test, "m", 0, 999);
        dg_dtype dtype = i % 2 ? DG_INT8 : DG_UINT8;
        ir_node *x = ir_cast(ir_input(test->graph, dtype, SIZES(N(2), rows, N(39))), DG_INT32);
        ir_node *points = ir_cast(ir_input(test->graph, dtype, SIZES(N(2), rows, N(1))), DG_INT32);
        int most = i / 2 ? 127 : 64;
        graph_test_output(test, times_shared(ir_binary(IR_SUB, x, points),
                                             limits(test, SIZES(N(39), N(30)), -most, most)));
        graph_test_compile(test);
        assert_contains(graph_test_launches(test), "convolution");
        for (int64_t count = 0; count < 60; count = 3 * count + 1)
            graph_test_check(test, VALUES(count));
    }
}

TEST(integer_products_use_the_instructions_of_the_target)
{
    static const struct {
        const char *target;
        int limit;
        const char *instruction;
    } cases[] = {{"x86-64", 64, "pmaddwd\t"},
                 {"x86-64-v2", 64, "pmaddubsw\t"},
                 {"x86-64-v3", 64, "vpmaddubsw\t%ymm"},
                 {"x86-64-v3", 127, "vpmaddwd\t%ymm"},
                 {"x86-64-v4", 64, "vpmaddubsw\t%zmm"},
                 {"x86-64-v4", 127, "vpmaddwd\t%zmm"},
                 {"aarch64", 127, "smlal"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test =
            integer_product(cases[i].target, DG_UINT8, -cases[i].limit, cases[i].limit);
        assert_contains(graph_test_listing(test, "s"), cases[i].instruction);
    }
}

/* With a stride of 2, over padded images whose count, height and width vary. */
static void add_convolution(graph_test *test, dg_dtype dtype, ir_node *filters)
{
    const sym *bank = filters->shape.sizes;
    dg_shape sizes = {2, {graph_test_dim(test, "n", 0, 8), sym_mul(bank[0], bank[3])}};
    shape_append(&sizes, graph_test_dim(test, "h", 1, 99));
    shape_append(&sizes, graph_test_dim(test, "w", 1, 99));
    test->fill = fill_high;
    ir_node *x = less_zero_point(test, ir_input(test->graph, dtype, &sizes));
    const dg_shape *ones = SIZES(N(1), N(1));
    sliding slide = {*SIZES(bank[1], bank[2]), *SIZES(N(2), N(2)), *ones, .before = *ones,
                     .after = *ones};
    sliding_fit_windows(&slide, &x->shape);
    graph_test_output(test, node_channels_first(node_convolve(x, filters, &slide)));
}

TEST(padding_stands_for_the_zero_point)
{
    graph_test *test = graph_test_new(NULL);
    add_convolution(test, DG_UINT8, limits(test, SIZES(N(1), N(3), N(3), N(6), N(20)), -64, 64));
    graph_test_compile(test);
    graph_test_check(test, VALUES(2, 5, 8));
}

/* Unsigned ones have a zero point. */
static ir_node *extreme_filters(graph_test *test, dg_dtype dtype, const dg_shape *sizes)
{
    int64_t count = shape_numel(sizes).value;
    int16_t *elements = ARENA_ARRAY(scratch(), int16_t, count);
    for (int64_t i = 0; i < count; i++)
        fill_extremes(&test->random, 0, dtype, i,
                      (char *)elements + (size_t)i * dg_dtype_size(dtype));
    ir_node *filters = ir_cast(ir_constant(test->graph, dtype, sizes, elements, NULL), DG_INT32);
    return dtype == DG_UINT8 ? with_number(IR_SUB, filters, 131) : filters;
}

TEST(dense_and_depthwise_layers_are_exact_at_the_limits)
{
    static const struct {
        int groups, inputs, outputs;
        dg_dtype filters;
        const char *vnni;
    } cases[] = {{2, 7, 35, DG_INT8, "vpdpbusd\t"},  {1, 15, 70, DG_UINT8, "vpdpbusd\t"},
                 {1, 7, 37, DG_INT16, "vpdpwssd\t"}, {64, 1, 1, DG_INT8, "vpdpbusd\t"},
                 {96, 1, 1, DG_INT8, "vpdpbusd\t"},  {84, 1, 1, DG_INT8, "vpdpbusd\t"},
                 {19, 1, 1, DG_INT8, "vpdpwssd\t"},  {64, 1, 1, DG_INT16, "vpdpwssd\t"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = graph_test_new(NULL);
        test->label = arena_format(scratch(), "case %d", i);
        const dg_shape *bank =
            SIZES(N(cases[i].groups), N(3), N(3), N(cases[i].inputs), N(cases[i].outputs));
        add_convolution(test, i % 2 ? DG_INT8 : DG_UINT8,
                        extreme_filters(test, cases[i].filters, bank));
        const char *listing = graph_test_listing(test, "s");
        if (test->context->target.has_byte_dots && test->context->target.has_mask_registers)
            assert_contains(listing, cases[i].vnni);
        graph_test_check(test, VALUES(2, 5, 8));
    }
}

/* Scales that are powers of two keep the floats' sums exact too. */
static graph_test *dequantised_product(int scaled_axis, int64_t depth)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = ir_input(test->graph, DG_UINT8, SIZES(graph_test_dim(test, "m", 0, 99), N(depth)));
    x = with_number(IR_MUL, ir_cast(with_number(IR_SUB, ir_cast(x, DG_INT32), 3), DG_FLOAT32),
                    0.25);
    ir_node *whole = graph_test_constant(test, DG_INT8, SIZES(N(depth), N(9)));
    ir_node *powers = graph_test_constant(test, DG_FLOAT32, SIZES(whole->shape.sizes[scaled_axis]));
    ir_node *scale = ir_select(node_below(powers, 0), node_like(x, 0.5), node_like(x, -2));
    ir_node *weights = ir_binary(IR_MUL, ir_cast(ir_cast(whole, DG_INT32), DG_FLOAT32),
                                 node_along(scale, &whole->shape, scaled_axis));
    graph_test_output(test, ir_matmul(x, weights));
    graph_test_compile(test);
    return test;
}

TEST(dequantised_operands_multiply_as_integers_where_that_means_the_same)
{
    graph_test *by_column = dequantised_product(1, 40);
    graph_test *by_depth = dequantised_product(0, 40);
    assert_contains(graph_test_launches(by_column), "convolution");
    assert_contains(graph_test_launches(by_depth), "matmul");
    graph_test_check(by_column, VALUES(7));
    graph_test_check(by_depth, VALUES(7));
    /* This sum could overflow 32 bits. */
    assert_contains(graph_test_launches(dequantised_product(1, 70000)), "matmul");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_products_are_exact_at_the_limits),
        cmocka_unit_test(each_row_may_have_a_zero_point),
        cmocka_unit_test(integer_products_use_the_instructions_of_the_target),
        cmocka_unit_test(padding_stands_for_the_zero_point),
        cmocka_unit_test(dense_and_depthwise_layers_are_exact_at_the_limits),
        cmocka_unit_test(dequantised_operands_multiply_as_integers_where_that_means_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
