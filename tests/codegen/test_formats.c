/* Constant halves stay halves in their panels, and give the values that float32 panels give. */
#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/layers.h"

#define N(value) sym_const(value)

static const struct {
    dg_dtype dtype;
    const char *panels;
} halves[] = {{DG_FLOAT16, "as widened float16 panels"},
              {DG_BFLOAT16, "as widened bfloat16 panels"}};

typedef enum weight_view {
    AS_GIVEN,
    TRANSPOSED,
    SLICED,
    BOTH,
    VIEW_COUNT,
} weight_view;

/* float32 weights of those sizes: halves whose last two axes are viewed before or after the cast.
 */
static ir_node *widened(graph_test *test, dg_dtype half, dg_shape sizes, weight_view view,
                        bool casts_first)
{
    int last = sizes.rank - 1;
    sym outputs = sizes.sizes[last];
    if (view & SLICED)
        sizes.sizes[last] = N(2 * outputs.value + 3);
    if (view & TRANSPOSED) {
        sym columns = sizes.sizes[last];
        sizes.sizes[last] = sizes.sizes[last - 1];
        sizes.sizes[last - 1] = columns;
    }
    ir_node *weights = graph_test_constant(test, half, &sizes);
    if (casts_first)
        weights = ir_cast(weights, DG_FLOAT32);
    if (view & TRANSPOSED)
        weights = ir_move_axis(weights, last, last - 1);
    if (view & SLICED)
        weights = ir_slice(weights, last, N(3), outputs, N(2));
    return ir_cast(weights, DG_FLOAT32);
}

static void assert_packed(graph_test *test, const char *kernel, const char *panels)
{
    const char *listing = graph_test_listing(test, "loops.txt");
    assert_contains(graph_test_launches(test), kernel);
    assert_contains(listing, panels);
    assert_null(strstr(listing, "as plain"));
}

TEST(matmuls_widen_halves_through_views)
{
    codegen_context *context = graph_test_context("x86-64-v3");
    for (int i = 0; i < COUNT_OF(halves); i++) {
        graph_test *test = graph_test_new(context);
        ir_node *x = input_of(test, SIZES(graph_test_dim(test, "m", 0, 99), N(37)));
        for (int k = 0; k < 2 * VIEW_COUNT; k++)
            graph_test_output(test, ir_matmul(x, widened(test, halves[i].dtype,
                                                         *SIZES(N(37), N(43)), k / 2, k % 2)));
        assert_packed(test, "matmul", halves[i].panels);
        graph_test_check(test, VALUES(1));
        graph_test_check(test, VALUES(13));
    }
}

TEST(products_that_share_a_kernel_keep_their_own_formats)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = input_of(test, SIZES(N(5), N(37)));
    for (int i = 0; i < COUNT_OF(halves); i++)
        graph_test_output(test, ir_matmul(x, widened(test, halves[i].dtype, *SIZES(N(37), N(43)),
                                                     AS_GIVEN, true)));
    graph_test_compile(test);
    graph_test_check(test, NULL);
}

static ir_node *convolve(ir_node *x, ir_node *filters)
{
    sliding slide = {*SIZES(N(3), N(3)), *SIZES(N(1), N(1)), *SIZES(N(1), N(1)),
                     .before = *SIZES(N(1), N(1)), .after = *SIZES(N(1), N(1))};
    sliding_fit_windows(&slide, &x->shape);
    return node_channels_first(node_convolve(x, filters, &slide));
}

TEST(convolutions_widen_halves_through_views)
{
    /* Groups, and the inputs and outputs of each: a first layer, a grouped and a depthwise one. */
    static const int64_t layers[][3] = {{1, 3, 22}, {2, 11, 5}, {10, 1, 1}};
    codegen_context *context = graph_test_context("x86-64-v3");
    for (int i = 0; i < COUNT_OF(halves); i++) {
        graph_test *test = graph_test_new(context);
        ir_node *image = input_of(test, SIZES(N(1), N(3), N(3), graph_test_dim(test, "w", 1, 99)));
        for (int k = 0; k < 2 * VIEW_COUNT; k++) {
            ir_node *x = image;
            for (int n = 0; n < COUNT_OF(layers); n++) {
                dg_shape bank =
                    *SIZES(N(layers[n][0]), N(3), N(3), N(layers[n][1]), N(layers[n][2]));
                x = convolve(x, widened(test, halves[i].dtype, bank, k / 2, k % 2));
            }
            graph_test_output(test, x);
        }
        assert_packed(test, "convolution", halves[i].panels);
        assert_null(strstr(graph_test_launches(test), "matmul"));
        graph_test_check(test, VALUES(7));
    }
}

/* The second row is zeros, so each sum is one exact product. */
TEST(every_half_keeps_its_value_and_float16_needs_an_instruction)
{
    const int count = UINT16_MAX + 1;
    uint16_t *bits = ARENA_ARRAY(scratch(), uint16_t, 2 * count);
    for (int i = 0; i < count; i++)
        bits[i] = (uint16_t)i;
    for (int i = 0; i < 2 * COUNT_OF(halves); i++) {
        bool converts = i % 2;
        dg_dtype half = halves[i / 2].dtype;
        graph_test *test = graph_test_new(graph_test_context(converts ? "x86-64-v3" : "x86-64"));
        ir_node *weights = ir_constant(test->graph, half, SIZES(N(2), N(count)), bits, NULL);
        graph_test_output(
            test, ir_matmul(input_of(test, SIZES(N(3), N(2))), ir_cast(weights, DG_FLOAT32)));
        bool stays = converts || half == DG_BFLOAT16;
        assert_contains(graph_test_listing(test, "loops.txt"),
                        stays ? halves[i / 2].panels : "as plain float32 panels");
        test->tolerance = 0;
        graph_test_check(test, NULL);
    }
}

TEST(weights_that_are_more_than_widened_are_packed_plainly)
{
    graph_test *test = graph_test_new(graph_test_context("x86-64-v3"));
    const dg_shape *sizes = SIZES(N(37), N(43));
    ir_node *x = input_of(test, SIZES(N(5), N(37)));
    ir_node *weights = graph_test_constant(test, DG_FLOAT16, sizes);
    graph_test_output(test, ir_matmul(x, with_number(IR_MUL, ir_cast(weights, DG_FLOAT32), 4097)));
    graph_test_output(test, ir_matmul(ir_cast(x, DG_FLOAT64), ir_cast(weights, DG_FLOAT64)));
    const char *listing = graph_test_listing(test, "loops.txt");
    assert_contains(listing, "as plain float32 panels");
    assert_contains(listing, "as plain float64 panels");
    graph_test_check(test, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls_widen_halves_through_views),
        cmocka_unit_test(products_that_share_a_kernel_keep_their_own_formats),
        cmocka_unit_test(convolutions_widen_halves_through_views),
        cmocka_unit_test(every_half_keeps_its_value_and_float16_needs_an_instruction),
        cmocka_unit_test(weights_that_are_more_than_widened_are_packed_plainly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
