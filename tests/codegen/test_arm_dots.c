/* Quantised products use Arm's dot products. Their values are checked wherever the code can run:
 * on such a CPU, or with DIMGUARD_TEST_RUNNER. */
#include <stdlib.h>

#include "codegen/state.h"
#include "frontend/ops/layers/sliding.h"
#include "tests/codegen/quantised.h"

#define N(value) sym_const(value)

static void expect(trial *test, const char *instruction)
{
    const char *listing = trial_listing(test, "s");
    assert_contains(listing, instruction);
    assert_null(strstr(listing, "smlal"));
    if (test->session->target.runs_here || getenv("DIMGUARD_TEST_TARGET"))
        trial_check(test, NULL);
}

static ir_node *any_bytes(trial *test, const shape *sizes)
{
    int64_t count = shape_numel(sizes).value;
    int8_t *elements = ARENA_ARRAY(scratch(), int8_t, count);
    for (int64_t i = 0; i < count; i++)
        fill_extremes(&test->random, 0, DG_INT8, i, &elements[i]);
    return ir_cast(ir_constant(test->graph, DG_INT8, sizes, elements, NULL), DG_INT32);
}

/* The padding stands for the zero point, and seven channels leave a partial run. */
TEST(integer_products_take_the_instruction_that_suits_their_bytes)
{
    static const struct {
        const char *target;
        dg_dtype dtype;
        const char *instruction;
    } cases[] = {{"neoverse-n1", DG_UINT8, "\tsdot\t"},
                 {"neoverse-v1", DG_INT8, "\tsdot\t"},
                 {"neoverse-v1", DG_UINT8, "\tusdot\t"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trial *test = trial_new(trial_session(cases[i].target));
        test->fill = fill_extremes;
        ir_node *x = ir_input(test->graph, cases[i].dtype, SIZES(N(1), N(7), N(3), N(5)));
        ir_node *zero_point = ir_input(test->graph, x->dtype, &(shape){0});
        x = ir_binary(IR_SUB, ir_cast(x, DG_INT32), ir_cast(zero_point, DG_INT32));
        const shape *ones = SIZES(N(1), N(1));
        sliding slide = {*SIZES(N(3), N(3)), *ones, *ones, .before = *ones, .after = *ones};
        sliding_fit_windows(&slide, &x->shape);
        ir_node *filters = any_bytes(test, SIZES(N(1), N(3), N(3), N(7), N(20)));
        trial_output(test, node_convolve(x, filters, &slide));
        expect(test, cases[i].instruction);
    }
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
    } cases[] = {{"neoverse-n1", 4, ONE_ZERO, "\tsdot\t"},
                 {"neoverse-n1", 8, ONE_ZERO, "\tsdot\t"},
                 {"neoverse-n1", 8, PACKED_ZEROS, "\tsdot\t"},
                 {"neoverse-v1", 8, PACKED_ZEROS, "\tusdot\t"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        trial *test = trial_new(trial_session(cases[i].target));
        test->fill = fill_bytes;
        recipe made = {cases[i].bits,           .block = 16,         .depth = 40, .columns = 20,
                       .zeros = cases[i].zeros, .scales = DG_FLOAT32};
        ir_node draft = *ir_matmul(input_of(test, SIZES(N(5), N(made.depth))),
                                   ir_move_axis(dequantised(test, &made), 0, 1));
        draft.may_round_left = true;
        trial_output(test, ir_copy(test->graph, &draft, draft.operands));
        expect(test, cases[i].instruction);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_products_take_the_instruction_that_suits_their_bytes),
        cmocka_unit_test(weights_in_blocks_multiply_rounded_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
