/* Quantised products use the CPU's dot products. Their values are checked wherever the code can
 * run: on such a CPU, with AVX-VNNI emulated, or with DIMGUARD_TEST_RUNNER. */
#include <stdlib.h>

#include "base/integer.h"
#include "codegen/state.h"
#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/layers.h"
#include "tests/codegen/quantised.h"
#include "tests/emulated/avx_vnni.h"

#define N(value) sym_const(value)

/* The runtime would refuse the emulated code. */
WRAPPED(const char *, rt_cpu_missing_feature, const char *needs)
{
    const char *missing = real_rt_cpu_missing_feature(needs);
    return missing && strcmp(missing, "avxvnni") == 0 ? NULL : missing;
}

/* Returns whether the code can run. */
static bool expect(graph_test *test, const char *instruction, const int64_t *sizes)
{
    const codegen_target *target = &test->context->target;
    const char *listing = graph_test_listing(test, "s");
    assert_contains(listing, instruction);
    assert_null(strstr(listing, "smlal"));
    bool has_runner = getenv("DIMGUARD_TEST_TARGET") != NULL;
    test->has_one_thread = !target->runs_here && !has_runner &&
                           strcmp(target->machine.features, "+avxvnni") == 0 && avx_vnni_emulate();
    bool runs = test->has_one_thread || graph_test_can_run(test);
    if (runs)
        graph_test_check(test, sizes);
    return runs;
}

/* Filters from -largest to largest - 1, which take both ends often. */
static ir_node *any_filters(graph_test *test, const dg_shape *sizes, int largest)
{
    dg_dtype dtype = largest > -INT8_MIN ? DG_INT16 : DG_INT8;
    int64_t count = shape_numel(sizes).value;
    int32_t *elements = ARENA_ARRAY(scratch(), int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = rng_between(&test->random, INT64_C(-2) * largest, INT64_C(2) * largest);
        value = int_min(int_max(value, -largest), largest - 1);
        element_convert(dtype, (char *)elements + (size_t)i * dg_dtype_size(dtype), DG_INT64,
                        &value);
    }
    return ir_cast(ir_constant(test->graph, dtype, sizes, elements, NULL), DG_INT32);
}

/* The padding stands for the zero point. Float filters take dequantised images. */
static void add_convolution(graph_test *test, dg_dtype dtype, ir_node *filters, sym width,
                            int64_t stride)
{
    const sym *bank = filters->shape.sizes;
    test->fill = fill_extremes;
    ir_node *x = ir_input(test->graph, dtype, SIZES(N(1), sym_mul(bank[0], bank[3]), N(3), width));
    ir_node *zero_point = ir_input(test->graph, dtype, &(dg_shape){0});
    x = ir_binary(IR_SUB, ir_cast(x, DG_INT32), ir_cast(zero_point, DG_INT32));
    if (filters->dtype == DG_FLOAT32)
        x = with_number(IR_MUL, ir_cast(x, DG_FLOAT32), 0.25);
    const dg_shape *ones = SIZES(N(1), N(1));
    sliding slide = {*SIZES(bank[1], bank[2]), *SIZES(N(1), N(stride)), *ones, .before = *ones,
                     .after = *ones};
    sliding_fit_windows(&slide, &x->shape);
    graph_test_output(test, node_convolve(x, filters, &slide));
}

typedef struct integer_case {
    const char *target;
    dg_dtype dtype;
    int largest;
    const char *instruction;
} integer_case;

/* The first have dot products that need no separate addition. */
#define FUSED_CASES 6
static const integer_case integer_cases[] = {
    {"neoverse-n1", DG_UINT8, 128, "\tsdot\t"},   {"neoverse-v1", DG_INT8, 128, "\tsdot\t"},
    {"neoverse-v1", DG_UINT8, 128, "\tusdot\t"},  {"alderlake", DG_INT8, 128, "vpdpbusd\t"},
    {"alderlake", DG_UINT8, 32768, "vpdpwssd\t"}, {"znver4", DG_UINT8, 128, "vpdpbusd\t"},
    {"x86-64-v3", DG_UINT8, 64, "vpmaddubsw\t"},  {"x86-64-v3", DG_INT8, 128, "vpmaddwd\t"},
    {"x86-64-v2", DG_INT8, 64, "pmaddubsw\t"},    {"x86-64", DG_UINT8, 32768, "pmaddwd\t"}};

/* Seven channels leave a partial run. */
TEST(dense_and_grouped_convolutions_take_the_instruction_that_suits_their_bytes)
{
    for (int i = 0; i < FUSED_CASES; i++) {
        const integer_case *own = &integer_cases[i];
        graph_test *test = graph_test_new(graph_test_context(own->target));
        const dg_shape *bank = SIZES(N(1 + i % 2), N(3), N(3), N(i == 1 ? 2 : 7), N(20));
        add_convolution(test, own->dtype, any_filters(test, bank, own->largest), N(5), 1);
        expect(test, own->instruction, NULL);
    }
}

/* The channels fill four, two or one vector at a time, or need a mask. */
static void check_depthwise(codegen_context *context, int seed)
{
    (void)context;
    static const int channels[] = {64, 96, 48, 24, 4, 19, 324};
    const integer_case *own = &integer_cases[seed % COUNT_OF(integer_cases)];
    graph_test *test = graph_test_new(graph_test_context(own->target));
    rng *random = &test->random;
    *random = (rng){(uint64_t)seed};
    test->label = arena_format(scratch(), "seed %d", seed);
    sym height = N(rng_between(random, 1, 3));
    const dg_shape *bank = SIZES(N(channels[seed % COUNT_OF(channels)]), height,
                                 N(rng_between(random, 3, 5)), N(1), N(1));
    sym width = graph_test_dim(test, "w", 3, 20);
    add_convolution(test, own->dtype, any_filters(test, bank, own->largest), width,
                    rng_between(random, 1, 2));
    bool takes_pairs = bank->sizes[0].value % 4 != 0 && test->context->target.products_per_lane > 1;
    expect(test,
           takes_pairs ? (test->context->target.has_byte_dots ? "vpdpwssd\t" : "pmaddwd\t")
                       : own->instruction,
           VALUES(rng_between(random, 3, 9)));
}

TEST(depthwise_convolutions_multiply_several_taps_in_a_lane)
{
    graph_test_each_seed(COUNT_OF(integer_cases), check_depthwise);
}

static ir_node *any_bytes(graph_test *test, dg_dtype dtype, const dg_shape *sizes)
{
    int64_t count = shape_numel(sizes).value;
    uint8_t *elements = ARENA_ARRAY(scratch(), uint8_t, count);
    for (int64_t i = 0; i < count; i++)
        fill_extremes(&test->random, 0, dtype, i, &elements[i]);
    return ir_cast(ir_constant(test->graph, dtype, sizes, elements, NULL), DG_INT32);
}

/* The zero point is 128, any one byte, or a byte for each output. */
static void check_zero_points(codegen_context *context, int seed)
{
    (void)context;
    const integer_case *own = &integer_cases[seed % 4];
    graph_test *test = graph_test_new(graph_test_context(own->target));
    test->random = (rng){(uint64_t)seed};
    test->label = arena_format(scratch(), "seed %d", seed);
    dg_dtype dtype = seed % 3 > 0 && rng_between(&test->random, 0, 1) ? DG_INT8 : DG_UINT8;
    bool is_matrix = rng_between(&test->random, 0, 1);
    sym outputs = N(rng_between(&test->random, 32, 40));
    const dg_shape *sizes =
        is_matrix ? SIZES(N(133), outputs) : SIZES(N(1), N(3), N(3), N(15), outputs);
    ir_node *zero_point = seed % 3 == 0
                              ? ir_int(test->graph, DG_INT32, 128)
                              : any_bytes(test, dtype, SIZES(seed % 3 == 1 ? N(1) : outputs));
    ir_node *weights =
        ir_binary(IR_SUB, any_bytes(test, dtype, sizes), ir_broadcast(zero_point, sizes));
    if (is_matrix) {
        test->fill = fill_extremes;
        ir_node *x = ir_cast(ir_input(test->graph, own->dtype, SIZES(N(5), N(133))), DG_INT32);
        ir_node *by_row = ir_cast(ir_input(test->graph, own->dtype, SIZES(N(5), N(1))), DG_INT32);
        graph_test_output(test, ir_matmul(ir_binary(IR_SUB, x, by_row), weights));
    } else {
        add_convolution(test, own->dtype, weights, N(2), 1);
    }
    expect(test, own->instruction, NULL);
}

TEST(weights_with_zero_points_stay_bytes)
{
    graph_test_each_seed(4, check_zero_points);
}

/* What multiplies bytes whose values are not known. neoverse-v1 may take sdot or usdot. */
#define USUAL_VARYING_CASES 5
static const struct {
    const char *target;
    const char *instruction;
} varying_cases[] = {{"x86-64-v3", "vpmaddwd\t"}, {"alderlake", "vpdpbusd\t"},
                     {"neoverse-n1", "\tsdot\t"}, {"neoverse-v1", "sdot\t"},
                     {"znver4", "vpdpbusd\t"},    {"x86-64", "pmaddwd\t"}};

static graph_test *varying_graph_test(int seed)
{
    graph_test *test =
        graph_test_new(graph_test_context(varying_cases[seed % COUNT_OF(varying_cases)].target));
    test->random = (rng){(uint64_t)seed};
    test->label = arena_format(scratch(), "seed %d", seed);
    test->fill = fill_extremes;
    /* Each emulated instruction costs a signal. */
    test->runs_once = !test->context->target.runs_here && !getenv("DIMGUARD_SEEDS");
    return test;
}

static const char *varying_instruction(int seed)
{
    return varying_cases[seed % COUNT_OF(varying_cases)].instruction;
}

static bool one_in(graph_test *test, int count)
{
    return rng_between(&test->random, 1, count) == 1;
}

static ir_node *input_bytes(graph_test *test, dg_dtype dtype, const dg_shape *sizes)
{
    return ir_cast(ir_input(test->graph, dtype, sizes), DG_INT32);
}

/* Bytes with no zero point, with one, or with one for each index along the axis. */
static ir_node *centred_bytes(graph_test *test, const dg_shape *sizes, int axis, bool is_constant)
{
    dg_dtype dtype = one_in(test, 2) ? DG_INT8 : DG_UINT8;
    ir_node *x = (is_constant ? any_bytes : input_bytes)(test, dtype, sizes);
    if (one_in(test, 5))
        return x;
    dg_shape points = *sizes;
    for (int other = 0; other < points.rank; other++)
        points.sizes[other] = other == axis ? points.sizes[axis] : N(1);
    if (one_in(test, 2))
        points.rank = 0;
    return ir_binary(
        IR_SUB, x,
        (is_constant && !one_in(test, 4) ? any_bytes : input_bytes)(test, dtype, &points));
}

/* [2, 3, rows, columns], perhaps transposed, sliced or broadcast. Its zero point is mostly constant
 * along the depth. */
static ir_node *any_matrices(graph_test *test, sym rows, sym columns, int depth_axis)
{
    bool is_transposed = one_in(test, 2);
    dg_shape sizes = *SIZES(N(one_in(test, 3) ? 1 : 2), N(one_in(test, 3) ? 1 : 3),
                            is_transposed ? columns : rows, is_transposed ? rows : columns);
    sym length = sizes.sizes[3];
    int64_t skipped = one_in(test, 4) ? 3 : 0;
    sizes.sizes[3] = sym_offset(length, skipped);
    bool is_on_depth = test->context->target.products_per_lane < 2 && one_in(test, 6);
    int axis = is_transposed != is_on_depth ? depth_axis : 5 - depth_axis;
    ir_node *x = centred_bytes(test, &sizes, axis, shape_is_fixed(&sizes) && one_in(test, 4));
    x = ir_slice(x, 3, N(skipped), length, N(1));
    return ir_broadcast(is_transposed ? ir_move_axis(x, 3, 2) : x,
                        SIZES(N(2), N(3), rows, columns));
}

static void check_varying_matmul(codegen_context *context, int seed)
{
    (void)context;
    graph_test *test = varying_graph_test(seed);
    sym dims[3];
    for (int i = 0; i < 3; i++) {
        dims[i] = graph_test_dim(test, (const char *[]){"m", "k", "n"}[i], 0, 999);
        if (i > 0 && one_in(test, 2))
            dims[i] = N(one_in(test, 2) ? 64 : 67);
    }
    ir_node *left = any_matrices(test, dims[0], dims[1], 3);
    graph_test_output(test, ir_matmul(left, any_matrices(test, dims[1], dims[2], 2)));
    if (!expect(test, varying_instruction(seed), VALUES(7, 38, 21)))
        return;
    static const int64_t sizes[][3] = {{1, 1, 1}, {2, 0, 3}, {0, 5, 3}, {3, 5, 0}, {1, 37, 70}};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        graph_test_check(test, sizes[i]);
}

TEST(matmuls_pack_bytes_that_vary)
{
    graph_test_each_seed(USUAL_VARYING_CASES, check_varying_matmul);
}

/* The rows are made signed and summed in the matmul's own kernel, and lie 11 bytes apart there. */
TEST(rows_that_start_within_a_word_are_copied)
{
    graph_test *test = varying_graph_test(2);
    ir_node *left = input_bytes(test, DG_UINT8, SIZES(N(2), N(3), N(11)));
    ir_node *right = input_bytes(test, DG_UINT8, SIZES(N(2), N(8), N(4)));
    graph_test_output(test, ir_matmul(ir_slice(left, 2, N(0), N(8), N(1)), right));
    (void)expect(test, "\tsdot\t", NULL);
}

/* Groups, and the inputs and outputs of each. */
static const int64_t byte_layers[][3] = {{44, 1, 1}, {1, 7, 37}, {3, 6, 5}, {19, 1, 1},
                                         {1, 3, 64}, {4, 1, 2},  {1, 8, 3}};

/* Filters as a model stores them, with the outputs of all groups on their first axis. */
static ir_node *in_groups(ir_node *filters, int64_t groups)
{
    const sym *stored = filters->shape.sizes;
    filters = ir_reshape(
        filters, SIZES(N(groups), N(stored[0].value / groups), stored[1], stored[2], stored[3]));
    return ir_permute(filters, (const int[]){0, 3, 4, 2, 1});
}

static void check_offset_filters(codegen_context *context, int seed)
{
    (void)context;
    graph_test *test = varying_graph_test(seed);
    const int64_t *layer = byte_layers[seed % COUNT_OF(byte_layers)];
    bool is_on_arm = test->context->target.has_signed_byte_dots;
    bool is_constant = is_on_arm && seed / COUNT_OF(varying_cases) % 2 == 0;
    sym width = graph_test_dim(test, "w", 1, 99);
    sym height = graph_test_dim(test, "h", 1, 3);
    if (is_constant || layer[1] == 1 || !one_in(test, 4))
        height = N(rng_between(&test->random, 1, 3));
    const dg_shape *sizes = SIZES(N(layer[0] * layer[2]), N(layer[1]), height, N(3));
    ir_node *filters = centred_bytes(test, sizes, 0, is_constant);
    add_convolution(test, one_in(test, 2) ? DG_INT8 : DG_UINT8, in_groups(filters, layer[0]),
                    one_in(test, 4) ? N(1) : width, 1);
    /* With VNNI, pairs spare narrow and grouped layers a second product. */
    bool may_take_pairs = test->context->target.has_byte_dots && !is_on_arm;
    (void)expect(test, may_take_pairs ? "vpdp" : varying_instruction(seed), VALUES(6, 2));
}

TEST(filters_may_be_inputs_and_have_any_zero_points)
{
    graph_test_each_seed(USUAL_VARYING_CASES, check_offset_filters);
}

/* Scales that are powers of two keep small sums exact in floats too. */
static ir_node *scaled(graph_test *test, ir_node *x, int axis)
{
    dg_shape sizes = x->shape;
    for (int other = 0; other < sizes.rank; other++)
        sizes.sizes[other] = other == axis ? sizes.sizes[axis] : N(1);
    ir_node *choice = ir_input(test->graph, DG_BOOL, &sizes);
    ir_node *scale = ir_select(choice, ir_float(test->graph, DG_FLOAT32, 0.5),
                               ir_float(test->graph, DG_FLOAT32, -2));
    return ir_binary(IR_MUL, ir_cast(x, DG_FLOAT32), scale);
}

/* Only a scale that is the same throughout each sum can be applied after it. */
TEST(dequantised_filters_in_groups_may_have_a_scale_for_each_output)
{
    for (int i = 0; i < 3; i++) {
        graph_test *test = varying_graph_test(i == 0 ? 1 : 2);
        const int64_t *layer = byte_layers[i == 0 ? 0 : 2];
        const dg_shape *sizes = SIZES(N(layer[0] * layer[2]), N(layer[1]), N(2), N(3));
        ir_node *filters = scaled(test, any_bytes(test, DG_INT8, sizes), i / 2);
        add_convolution(test, DG_UINT8, in_groups(filters, layer[0]), N(2), 1);
        test->tolerance = 0;
        if (i < 2)
            (void)expect(test, varying_instruction(i + 1), NULL);
        else
            assert_null(strstr(graph_test_listing(test, "s"), "sdot"));
    }
}

/* Whole weights of at most 255 stand for quantised probabilities. */
static void check_attention(codegen_context *context, int seed)
{
    (void)context;
    graph_test *test = varying_graph_test(++seed);
    sym keys = graph_test_dim(test, "keys", 1, 999);
    ir_node *q = scaled(test, centred_bytes(test, SIZES(N(2), N(3), N(12)), 1, false), 1);
    ir_node *k = scaled(test, centred_bytes(test, SIZES(N(2), keys, N(12)), 1, false), 1);
    ir_node *v = scaled(test, centred_bytes(test, SIZES(N(2), keys, N(12)), 2, false), 2);
    ir_node *scores = ir_matmul(q, ir_move_axis(k, 2, 1));
    ir_node *shifted = ir_binary(IR_SUB, ir_reduce(IR_MAX, scores, 1U << 2), scores);
    ir_node *weights = ir_cast(with_number(IR_MUL, shifted, 0x1p-10), DG_UINT8);
    weights = ir_cast(ir_cast(weights, DG_INT32), DG_FLOAT32);
    graph_test_output(test, ir_matmul(with_number(IR_MUL, weights, 0x1p-8), v));
    test->tolerance = 0;
    (void)expect(test, varying_instruction(seed), VALUES(21));
    assert_contains(graph_test_launches(test), "attention");
    assert_null(strstr(graph_test_launches(test), "matmul"));
}

TEST(both_products_of_quantised_attention_share_a_kernel)
{
    graph_test_each_seed(1, check_attention);
}

static void fill_largest(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)random;
    (void)input;
    (void)place;
    *(uint8_t *)element = (uint8_t)(dtype == DG_UINT8 ? UINT8_MAX : INT8_MIN);
}

/* The depth also spans several blocks. */
TEST(long_sums_wrap)
{
    graph_test *test = graph_test_new(NULL);
    sym depth = N(66001);
    test->fill = fill_largest;
    test->runs_once = true;
    ir_node *left = input_bytes(test, DG_UINT8, SIZES(N(1), depth));
    ir_node *right = input_bytes(test, DG_INT8, SIZES(N(2), depth));
    graph_test_output(test, ir_matmul(left, ir_move_axis(right, 1, 0)));
    graph_test_compile(test);
    graph_test_check(test, NULL);
}

/* Every fourth has a magnitude of 127, so rounding loses nothing. */
static void fill_bytes(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    (void)input;
    int64_t value = place % 4 == 0 ? INT8_MAX : rng_between(random, -INT8_MAX, INT8_MAX);
    element_store_float(dtype, element, (double)value);
}

TEST(weights_in_blocks_multiply_rounded_rows)
{
    static const struct {
        const char *target;
        int bits;
        zero_kind zeros;
        const char *instruction;
    } cases[] = {
        {"neoverse-n1", 4, ONE_ZERO, "\tsdot\t"},     {"neoverse-n1", 8, ONE_ZERO, "\tsdot\t"},
        {"neoverse-n1", 8, PACKED_ZEROS, "\tsdot\t"}, {"neoverse-v1", 8, PACKED_ZEROS, "\tusdot\t"},
        {"alderlake", 4, PACKED_ZEROS, "vpdpbusd\t"}, {"alderlake", 8, ONE_ZERO, "vpdpbusd\t"},
        {"znver4", 4, ONE_ZERO, "vpdpbusd\t"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        graph_test *test = graph_test_new(graph_test_context(cases[i].target));
        test->fill = fill_bytes;
        recipe made = {cases[i].bits,           .block = 16,         .depth = 40, .columns = 20,
                       .zeros = cases[i].zeros, .scales = DG_FLOAT32};
        ir_node draft = *ir_matmul(input_of(test, SIZES(N(5), N(made.depth))),
                                   ir_move_axis(dequantised(test, &made), 0, 1));
        draft.may_quantize_left = true;
        graph_test_output(test, ir_copy(test->graph, &draft, draft.operands));
        expect(test, cases[i].instruction, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            dense_and_grouped_convolutions_take_the_instruction_that_suits_their_bytes),
        cmocka_unit_test(depthwise_convolutions_multiply_several_taps_in_a_lane),
        cmocka_unit_test(weights_with_zero_points_stay_bytes),
        cmocka_unit_test(matmuls_pack_bytes_that_vary),
        cmocka_unit_test(rows_that_start_within_a_word_are_copied),
        cmocka_unit_test(filters_may_be_inputs_and_have_any_zero_points),
        cmocka_unit_test(dequantised_filters_in_groups_may_have_a_scale_for_each_output),
        cmocka_unit_test(both_products_of_quantised_attention_share_a_kernel),
        cmocka_unit_test(long_sums_wrap),
        cmocka_unit_test(weights_in_blocks_multiply_rounded_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
