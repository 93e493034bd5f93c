/* Quantised products use the CPU's dot products. Their values are checked wherever the code can
 * run: on such a CPU, with AVX-VNNI emulated, or with DIMGUARD_TEST_RUNNER. */
#include <stdlib.h>

#include "base/integer.h"
#include "codegen/state.h"
#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/quantised.h"
#include "tests/emulated/avx_vnni.h"

#define N(value) sym_const(value)

/* The runtime would refuse the emulated code. */
WRAPPED(const char *, rt_cpu_missing_feature, const char *needs)
{
    const char *missing = real_rt_cpu_missing_feature(needs);
    return missing && strcmp(missing, "avxvnni") == 0 ? NULL : missing;
}

static void expect(trial *test, const char *instruction, const int64_t *sizes)
{
    const codegen_target *target = &test->context->target;
    const char *listing = trial_listing(test, "s");
    assert_contains(listing, instruction);
    assert_null(strstr(listing, "smlal"));
    bool has_runner = getenv("DIMGUARD_TEST_TARGET") != NULL;
    test->has_one_thread = !target->runs_here && !has_runner &&
                           strcmp(target->machine.features, "+avxvnni") == 0 && avx_vnni_emulate();
    if (target->runs_here || test->has_one_thread || (has_runner && !target->is_native))
        trial_check(test, sizes);
}

/* Filters from -largest to largest - 1, which take both ends often. */
static ir_node *any_filters(trial *test, const shape *sizes, int largest)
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

/* The padding stands for the zero point. */
static void add_convolution(trial *test, dg_dtype dtype, ir_node *filters, sym width,
                            int64_t stride)
{
    const sym *bank = filters->shape.sizes;
    test->fill = fill_extremes;
    ir_node *x = ir_input(test->graph, dtype, SIZES(N(1), sym_mul(bank[0], bank[3]), N(3), width));
    ir_node *zero_point = ir_input(test->graph, dtype, &(shape){0});
    x = ir_binary(IR_SUB, ir_cast(x, DG_INT32), ir_cast(zero_point, DG_INT32));
    const shape *ones = SIZES(N(1), N(1));
    sliding slide = {*SIZES(bank[1], bank[2]), *SIZES(N(1), N(stride)), *ones, .before = *ones,
                     .after = *ones};
    sliding_fit_windows(&slide, &x->shape);
    trial_output(test, node_convolve(x, filters, &slide));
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
        trial *test = trial_new(trial_context(own->target));
        const shape *bank = SIZES(N(1 + i % 2), N(3), N(3), N(i == 1 ? 2 : 7), N(20));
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
    trial *test = trial_new(trial_context(own->target));
    rng *random = &test->random;
    *random = (rng){(uint64_t)seed};
    test->label = arena_format(scratch(), "seed %d", seed);
    sym height = N(rng_between(random, 1, 3));
    const shape *bank = SIZES(N(channels[seed % COUNT_OF(channels)]), height,
                              N(rng_between(random, 3, 5)), N(1), N(1));
    sym width = trial_dim(test, "w", 3, 20);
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
    trial_each_seed(COUNT_OF(integer_cases), check_depthwise);
}

static ir_node *any_bytes(trial *test, dg_dtype dtype, const shape *sizes)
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
    trial *test = trial_new(trial_context(own->target));
    test->random = (rng){(uint64_t)seed};
    test->label = arena_format(scratch(), "seed %d", seed);
    dg_dtype dtype = seed % 3 > 0 && rng_between(&test->random, 0, 1) ? DG_INT8 : DG_UINT8;
    bool is_matrix = rng_between(&test->random, 0, 1);
    sym outputs = N(rng_between(&test->random, 32, 40));
    const shape *sizes =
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
        trial_output(test, ir_matmul(ir_binary(IR_SUB, x, by_row), weights));
    } else {
        add_convolution(test, own->dtype, weights, N(2), 1);
    }
    expect(test, own->instruction, NULL);
}

TEST(weights_with_zero_points_stay_bytes)
{
    trial_each_seed(4, check_zero_points);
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
        trial *test = trial_new(trial_context(cases[i].target));
        test->fill = fill_bytes;
        recipe made = {cases[i].bits,           .block = 16,         .depth = 40, .columns = 20,
                       .zeros = cases[i].zeros, .scales = DG_FLOAT32};
        ir_node draft = *ir_matmul(input_of(test, SIZES(N(5), N(made.depth))),
                                   ir_move_axis(dequantised(test, &made), 0, 1));
        draft.may_round_left = true;
        trial_output(test, ir_copy(test->graph, &draft, draft.operands));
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
        cmocka_unit_test(weights_in_blocks_multiply_rounded_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
