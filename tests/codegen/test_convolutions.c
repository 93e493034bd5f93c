/* Which kernels convolutions become. */
#include <math.h>

#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/layers.h"

#define N(value) sym_const(value)

/* Padded so that a stride of 1 keeps the size. */
static sliding square(const ir_node *x, int64_t kernel, int64_t stride)
{
    sliding slide = {*SIZES(N(kernel), N(kernel)), *SIZES(N(stride), N(stride)), *SIZES(N(1), N(1)),
                     .before = *SIZES(N(kernel / 2), N(kernel / 2))};
    slide.after = slide.before;
    sliding_fit_windows(&slide, &x->shape);
    return slide;
}

static ir_node *convolve(ir_node *x, ir_node *filters, int64_t stride)
{
    sliding slide = square(x, filters->shape.sizes[1].value, stride);
    return node_channels_first(node_convolve(x, filters, &slide));
}

static ir_node *layer(graph_test *test, ir_node *x, int64_t groups, int64_t kernel, int64_t outputs)
{
    sym inputs = sym_div(x->shape.sizes[1], N(groups));
    ir_node *y = convolve(
        x,
        graph_test_constant(test, x->dtype,
                            SIZES(N(groups), N(kernel), N(kernel), inputs, N(outputs / groups))),
        1);
    ir_node *bias = graph_test_constant(test, x->dtype, SIZES(N(outputs)));
    return with_number(IR_MAX, ir_binary(IR_ADD, y, node_along(bias, &y->shape, 1)), 0);
}

static ir_node *max_pool(ir_node *x)
{
    sliding slide = square(x, 3, 2);
    ir_node *windows = node_windows(x, &slide, node_like(x, -INFINITY));
    return ir_squeeze(ir_reduce(IR_MAX, windows, 3U << 4), 3U << 4);
}

static ir_node *images(graph_test *test, dg_dtype dtype, int64_t channels)
{
    sym batch = graph_test_dim(test, "n", 0, 8);
    sym height = graph_test_dim(test, "h", 1, 99);
    return ir_input(test->graph, dtype,
                    SIZES(batch, N(channels), height, graph_test_dim(test, "w", 1, 99)));
}

static void fill_with_infinities(rng *random, int input, dg_dtype dtype, int64_t place,
                                 void *element)
{
    fill_small(random, input, dtype, place, element);
    if (place % 4001 == 17)
        element_store_float(dtype, element, (double[]){INFINITY, -INFINITY, NAN}[place % 3]);
}

TEST(channels_stay_last_from_the_first_convolution_to_the_output)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = max_pool(layer(test, images(test, DG_FLOAT32, 3), 1, 3, 16));
    ir_node *y = layer(test, layer(test, x, 16, 3, 16), 2, 1, 16);
    graph_test_output(test, ir_move_axis(layer(test, ir_binary(IR_ADD, x, y), 1, 3, 5), 1, 3));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test),
                        "map convolution pool convolution convolution convolution");
    graph_test_check(test, VALUES(2, 1, 1));
    graph_test_check(test, VALUES(2, 13, 22));
}

TEST(a_depthwise_layer_and_the_pointwise_ones_after_it_are_one_kernel)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = layer(test, images(test, DG_FLOAT32, 4), 1, 3, 32);
    x = layer(test, layer(test, layer(test, x, 32, 3, 32), 1, 1, 64), 1, 1, 5);
    graph_test_output(test, ir_move_axis(x, 1, 3));
    const char *listing = graph_test_listing(test, "loops.txt");
    assert_contains(listing, "tiles that slide along lines");
    assert_contains(listing, "done in the product's registers");
    assert_string_equal(graph_test_launches(test), "map convolution convolution");
    graph_test_check(test, VALUES(2, 5, 11));
    test->fill = fill_with_infinities;
    graph_test_check(test, VALUES(1, 4, 9));
}

static graph_test *inverted_residual(bool is_expansion_read_again)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = layer(test, images(test, DG_FLOAT32, 4), 1, 3, 8);
    ir_node *expanded = layer(test, x, 1, 1, 40);
    ir_node *y = layer(test, expanded, 40, 3, 40);
    y = layer(test, is_expansion_read_again ? ir_binary(IR_ADD, y, expanded) : y, 1, 1, 8);
    graph_test_output(test, ir_move_axis(ir_binary(IR_ADD, y, x), 1, 3));
    return test;
}

TEST(a_shallow_layer_before_a_depthwise_one_keeps_only_a_few_lines)
{
    graph_test *test = inverted_residual(false);
    assert_contains(graph_test_listing(test, "loops.txt"), "lines pixel");
    assert_string_equal(graph_test_launches(test), "map convolution convolution");
    graph_test_check(test, VALUES(3, 1, 1));
    test->fill = fill_with_infinities;
    graph_test_check(test, VALUES(2, 21, 30));

    test = inverted_residual(true);
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "map convolution convolution convolution");
    graph_test_check(test, VALUES(2, 9, 7));
}

/* A depthwise layer on some of the channels of a shallow one. */
TEST(windows_on_a_line_buffer_start_at_their_own_channel)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = layer(test, images(test, DG_FLOAT32, 3), 1, 1, 16);
    ir_node *filters = graph_test_constant(test, DG_FLOAT32, SIZES(N(11), N(1), N(1), N(1), N(1)));
    graph_test_output(test, convolve(ir_slice(x, 1, N(5), N(11), N(1)), filters, 1));
    assert_contains(graph_test_listing(test, "loops.txt"), "lines pixel");
    graph_test_check(test, VALUES(2, 5, 7));
}

/* The images are stacked, cut into halves, or given another width. */
TEST(a_reshape_between_two_layers_gives_the_second_other_lines)
{
    static const int64_t shapes[][3] = {{1, 192, 48}, {4, 48, 48}, {2, 48, 96}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        graph_test *test = graph_test_new(NULL);
        ir_node *x = ir_input(test->graph, DG_FLOAT32, SIZES(N(2), N(2), N(96), N(48)));
        x = ir_reshape(ir_move_axis(layer(test, x, 1, 1, 2), 1, 3),
                       SIZES(N(shapes[i][0]), N(shapes[i][1]), N(shapes[i][2]), N(2)));
        graph_test_output(test, layer(test, node_channels_first(x), 2, 3, 2));
        graph_test_compile(test);
        graph_test_check(test, NULL);
    }
}

TEST(a_scaling_of_the_channels_joins_the_pointwise_layer_after_it)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = layer(test, images(test, DG_FLOAT32, 3), 1, 3, 20);
    x = ir_binary(IR_MUL, x, ir_reduce(IR_MIN, with_number(IR_SUB, x, 1), 3U << 2));
    graph_test_output(test, ir_move_axis(layer(test, x, 1, 1, 16), 1, 3));
    graph_test_compile(test);
    assert_string_equal(graph_test_launches(test), "map convolution map convolution");
    graph_test_check(test, VALUES(3, 5, 11));
}

TEST(pooling_and_padding_keep_nan_and_infinity)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_extremes;
    ir_node *x = images(test, DG_FLOAT32, 11);
    ir_node *ones = ir_broadcast(node_like(x, 1), SIZES(N(11), N(1), N(1), N(1), N(1)));
    graph_test_output(test, max_pool(convolve(convolve(x, ones, 1), ones, 1)));
    graph_test_compile(test);
    assert_contains(graph_test_launches(test), "convolution pool");
    graph_test_check(test, VALUES(2, 9, 14));
}

/* Sums of small whole numbers reach about 1,000, of which the tiles of 4 may be off by 2e-6. Those
 * of 2 only halve, and are exact. */
static void check_tiles(codegen_context *context, int seed)
{
    bool takes_four = seed % 2;
    int64_t outputs = takes_four ? 40 : 72;
    graph_test *test = graph_test_new(context);
    test->tolerance = takes_four ? 2e-3 : 0;
    ir_node *x = images(test, DG_FLOAT32, takes_four ? 32 : 144);
    ir_node *filters = graph_test_constant(test, DG_FLOAT32,
                                           SIZES(N(1), N(3), N(3), x->shape.sizes[1], N(outputs)));
    graph_test_output(test, convolve(x, filters, 1));
    assert_contains(graph_test_listing(test, "loops.txt"),
                    takes_four ? "Winograd 4x4" : "Winograd 2x2");
    static const int64_t sizes[][3] = {{0, 9, 9}, {2, 3, 2}, {1, 1, 33}, {2, 7, 5}, {2, 13, 11}};
    for (int i = 0; i < COUNT_OF(sizes) - !takes_four; i++)
        graph_test_check(test, sizes[i]);
    test->fill = fill_with_infinities;
    graph_test_check(test, takes_four ? VALUES(1, 11, 13) : VALUES(1, 6, 7));
}

TEST(winograds_tiles_give_the_direct_sums_and_their_infinities)
{
    graph_test_each_seed(4, check_tiles);
}

TEST(light_or_thin_convolutions_leave_their_channels_where_they_are)
{
    static const int64_t cases[][4] = {{16, 1, 1, 24}, {16, 16, 3, 16}, {3, 1, 3, 3}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = graph_test_new(NULL);
        ir_node *x = images(test, DG_FLOAT32, cases[i][0]);
        graph_test_output(test, layer(test, x, cases[i][1], cases[i][2], cases[i][3]));
        graph_test_compile(test);
        assert_null(strstr(graph_test_launches(test), "convolution"));
        graph_test_check(test, VALUES(2, 3, 11));
    }
}

TEST(lone_strided_layers_load_whole_vectors_and_nothing_past_their_input)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = images(test, DG_FLOAT32, 3);
    sliding halves = {*SIZES(N(2), N(2)), *SIZES(N(2), N(2)), *SIZES(N(1), N(1)),
                      *SIZES(N(0), N(0)), .after = *SIZES(N(1), N(1))};
    sliding_fit_windows(&halves, &x->shape);
    graph_test_output(test, ir_reduce(IR_ADD, node_windows(x, &halves, node_like(x, 0)), 3U << 4));
    graph_test_output(test, max_pool(x));
    graph_test_output(
        test,
        convolve(x, graph_test_constant(test, DG_FLOAT32, SIZES(N(3), N(3), N(3), N(1), N(1))), 2));
    graph_test_output(test, ir_slice(x, 3, N(0), sym_ceil_div(x->shape.sizes[3], N(2)), N(2)));
    const char *listing = graph_test_listing(test, "loops.txt");
    assert_contains(listing, "alternate");
    assert_null(strstr(listing, "matmul"));
    for (int64_t width = 29; width <= 34; width++)
        graph_test_check(test, VALUES(1, 3, width));
}

TEST(large_filters_are_right_across_blocks)
{
    graph_test *test = graph_test_new(NULL);
    graph_test_output(test, layer(test, images(test, DG_FLOAT32, 130), 1, 3, 70));
    graph_test_compile(test);
    graph_test_check(test, VALUES(1, 2, 7));
}

/* The last case is packed in two bands, which must meet at the end of a panel. */
TEST(panels_of_three_vectors_are_right_in_groups_and_across_bands)
{
    static const int64_t cases[][3] = {{3, 1, 24}, {10, 2, 42}, {9, 1, 140}, {2, 1, 1080}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = graph_test_new(NULL);
        ir_node *x = images(test, DG_FLOAT32, cases[i][0]);
        graph_test_output(test, layer(test, x, cases[i][1], 3, cases[i][2]));
        graph_test_compile(test);
        assert_contains(graph_test_launches(test), "convolution");
        graph_test_check(test, VALUES(1, 3, 7));
    }
}

/* Fusion spells a product with one column as a sum, which must not be taken for the filters. */
TEST(filters_may_be_a_thin_product_of_constants)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *left = graph_test_constant(test, DG_FLOAT32, SIZES(N(1), N(3), N(3), N(6), N(2)));
    ir_node *right = graph_test_constant(test, DG_FLOAT32, SIZES(N(1), N(3), N(3), N(2), N(1)));
    graph_test_output(test, convolve(images(test, DG_FLOAT32, 6), ir_matmul(left, right), 1));
    graph_test_compile(test);
    assert_contains(graph_test_launches(test), "convolution");
    graph_test_check(test, VALUES(1, 4, 5));
}

TEST(filters_that_differ_in_one_attribute_are_packed_apart)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = images(test, DG_FLOAT32, 6);
    const dg_shape *bank = SIZES(N(1), N(3), N(3), N(6), N(5));
    ir_node *whole = graph_test_constant(test, DG_FLOAT32, bank);
    ir_node *low = graph_test_constant(test, DG_FLOAT32, SIZES(N(1), N(2), N(3), N(6), N(5)));
    const sym margins[2][DG_MAX_RANK] = {{N(0)}, {N(0), N(1)}};
    for (int i = 0; i < 2; i++) {
        ir_node *filters[] = {ir_pad(low, margins[i], margins[1 - i], node_like(x, 0)),
                              ir_scan(IR_ADD, whole, 1 + i), ir_scan(i ? IR_MIN : IR_MAX, whole, 1),
                              ir_cast(ir_argsort(whole, 3, i), DG_FLOAT32)};
        for (int k = 0; k < COUNT_OF(filters); k++)
            graph_test_output(test, convolve(x, filters[k], 1));
    }
    graph_test_compile(test);
    assert_null(strstr(graph_test_launches(test), "matmul"));
    graph_test_check(test, VALUES(1, 3, 4));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channels_stay_last_from_the_first_convolution_to_the_output),
        cmocka_unit_test(a_depthwise_layer_and_the_pointwise_ones_after_it_are_one_kernel),
        cmocka_unit_test(a_shallow_layer_before_a_depthwise_one_keeps_only_a_few_lines),
        cmocka_unit_test(windows_on_a_line_buffer_start_at_their_own_channel),
        cmocka_unit_test(a_reshape_between_two_layers_gives_the_second_other_lines),
        cmocka_unit_test(a_scaling_of_the_channels_joins_the_pointwise_layer_after_it),
        cmocka_unit_test(pooling_and_padding_keep_nan_and_infinity),
        cmocka_unit_test(winograds_tiles_give_the_direct_sums_and_their_infinities),
        cmocka_unit_test(light_or_thin_convolutions_leave_their_channels_where_they_are),
        cmocka_unit_test(lone_strided_layers_load_whole_vectors_and_nothing_past_their_input),
        cmocka_unit_test(large_filters_are_right_across_blocks),
        cmocka_unit_test(panels_of_three_vectors_are_right_in_groups_and_across_bands),
        cmocka_unit_test(filters_may_be_a_thin_product_of_constants),
        cmocka_unit_test(filters_that_differ_in_one_attribute_are_packed_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
