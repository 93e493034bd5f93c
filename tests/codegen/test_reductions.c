/* Reductions that are done online, split into chunks or cut short, and results stored in place. */
#include <math.h>

#include "tests/codegen/layers.h"

#define N(value) sym_const(value)

/* Sizes on both sides of each target's block of keys. */
static const int64_t key_counts[] = {0, 1, 127, 128, 129, 512, 513, 1100};

typedef ir_node *(*weighing)(ir_node *scores);

/* Input 2 is the values, and input 3 is added to the scores. */
static graph_test *attention(weighing weigh, bool values_are_turned)
{
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_fractions;
    test->tolerance = 2e-5;
    sym s = graph_test_dim(test, "s", 0, INT64_MAX);
    sym t = graph_test_dim(test, "t", 0, INT64_MAX);
    ir_node *q = input_of(test, SIZES(N(2), s, N(8)));
    ir_node *k = ir_permute(input_of(test, SIZES(N(2), t, N(8))), (int[]){0, 2, 1});
    ir_node *v = values_are_turned
                     ? ir_permute(input_of(test, SIZES(N(2), N(5), t)), (int[]){0, 2, 1})
                     : input_of(test, SIZES(N(2), t, N(5)));
    ir_node *scores = ir_binary(IR_ADD, ir_matmul(q, k), input_of(test, SIZES(N(1), N(1), t)));
    graph_test_output(test, with_number(IR_MUL, ir_matmul(weigh(scores), v), 2));
    graph_test_compile(test);
    return test;
}

static ir_node *zero_where(ir_node *condition, ir_node *x)
{
    return ir_select(condition, ir_float(x->graph, x->dtype, 0), x);
}

static ir_node *without_nan(ir_node *scores)
{
    ir_node *weights = softmax(scores);
    return zero_where(ir_binary(IR_NE, weights, weights), weights);
}

static ir_node *zeros_if_blind(ir_node *scores)
{
    ir_node *is_blind = with_number(IR_EQ, ir_reduce(IR_MAX, scores, 4), -INFINITY);
    return zero_where(is_blind, softmax(scores));
}

static ir_node *times_scores(ir_node *scores)
{
    return ir_binary(IR_MUL, softmax(scores), ir_unary(IR_TANH, scores));
}

static ir_node *masked_afterwards(ir_node *scores)
{
    ir_node *mask = ir_cast(with_number(IR_LT, scores, 1e9), scores->dtype);
    return with_number(IR_MUL, ir_binary(IR_MUL, softmax(scores), mask), 0.75);
}

static bool has_bounded_scratch(const graph_test *test)
{
    return sym_range_of(test->compiled.memory.workspace_bytes).max < INT32_MAX;
}

static bool is_on_gpu(const graph_test *test)
{
    return codegen_context_device(test->context) != 0;
}

TEST(attention_keeps_one_block_of_scores)
{
    static const weighing linear[] = {softmax, without_nan, zeros_if_blind, masked_afterwards};
    for (int i = 0; i < COUNT_OF(linear); i++) {
        graph_test *test = attention(linear[i], i % 2);
        /* A GPU may split the keys. */
        assert_string_equal(graph_test_launches(test),
                            is_on_gpu(test) ? "attention attention" : "attention");
        assert_true(has_bounded_scratch(test));
        for (int k = 0; k < COUNT_OF(key_counts); k++)
            graph_test_check(test, VALUES(1 + k % 5, key_counts[k]));
        graph_test_check(test, VALUES(i == 0 ? 210 : 35, 600));
    }
}

static ir_node *squared(ir_node *scores)
{
    ir_node *weights = softmax(scores);
    return ir_binary(IR_MUL, weights, weights);
}

static ir_node *only_large(ir_node *scores)
{
    ir_node *weights = softmax(scores);
    return zero_where(with_number(IR_LT, weights, 0x1p-40), weights);
}

static ir_node *reversed(ir_node *scores)
{
    sym keys = scores->shape.sizes[2];
    return ir_slice(softmax(scores), 2, sym_offset(keys, -1), keys, N(-1));
}

static ir_node *unnormalised(ir_node *scores)
{
    return ir_unary(IR_EXP, ir_binary(IR_SUB, scores, ir_reduce(IR_MAX, scores, 4)));
}

TEST(weights_that_need_the_whole_row_get_no_online_softmax)
{
    static const weighing others[] = {squared, only_large, reversed, unnormalised, times_scores};
    for (int i = 0; i < COUNT_OF(others); i++) {
        graph_test *test = attention(others[i], false);
        assert_false(has_bounded_scratch(test));
        graph_test_check(test, VALUES(5, 600));
    }
}

static struct planted_run {
    int input;
    int64_t first;
    int64_t end;
    double value;
} planted[2];

static void fill_planted(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    fill_fractions(random, input, dtype, place, element);
    for (int i = 0; i < COUNT_OF(planted); i++)
        if (input == planted[i].input && place >= planted[i].first && place < planted[i].end)
            element_store_float(dtype, element, planted[i].value);
}

TEST(online_softmax_treats_masks_and_nan_as_a_whole_row_does)
{
    static const weighing forms[] = {softmax, without_nan, zeros_if_blind};
    static const int64_t runs[][2] = {{0, 1024},   {0, 1030}, {0, 1100},
                                      {300, 1100}, {3, 4},    {1099, 1100}};
    static const double values[] = {-INFINITY, -0x1.fffffep127, INFINITY, NAN, 90};
    for (int f = 0; f < COUNT_OF(forms); f++) {
        graph_test *test = attention(forms[f], false);
        test->fill = fill_planted;
        for (int i = 0; i < COUNT_OF(runs) * COUNT_OF(values); i++) {
            const int64_t *run = runs[i / COUNT_OF(values)];
            planted[0] = (struct planted_run){3, run[0], run[1], values[i % COUNT_OF(values)]};
            /* A value that is NaN spoils its column even if its key is masked, unless the key is
             * skipped, as a GPU does those in blocks before the first visible one. */
            int64_t value = is_on_gpu(test) && run[0] == 0 ? 1024 * 5 : 0;
            planted[1] = (struct planted_run){2, value, value + 1, NAN};
            graph_test_check(test, VALUES(i % 2 ? 4 : 1, 1100));
        }
    }
}

TEST(masked_values_may_be_as_large_as_floats_go)
{
    graph_test *test = attention(softmax, false);
    test->fill = fill_planted;
    planted[0] = (struct planted_run){3, 0, 512, -1e4};
    planted[1] = (struct planted_run){2, 0, INT64_C(512) * 5, 0x1.fffffep127};
    graph_test_check(test, VALUES(40, 1100));
}

/* graph_test_check also holds that 1, 2 and 3 threads give the same bits. */
TEST(a_reduction_to_one_value_is_split_into_chunks)
{
    static const int64_t sizes[][2] = {{0, 5}, {5, 0}, {1, 1}, {1, 16385}, {3, 11000}, {9000, 7}};
    graph_test *test = graph_test_new(NULL);
    test->fill = fill_fractions;
    test->tolerance = 1e-5;
    sym m = graph_test_dim(test, "m", 0, INT64_MAX);
    ir_node *x = input_of(test, SIZES(m, graph_test_dim(test, "n", 0, INT64_MAX)));
    ir_node *by_row = input_of(test, SIZES(m, N(1)));
    graph_test_output(test, ir_reduce(IR_ADD, ir_binary(IR_MUL, x, x), 3));
    graph_test_output(test, ir_reduce(IR_MAX, ir_binary(IR_SUB, x, by_row), 3));
    graph_test_output(test, ir_reduce(IR_ADD, ir_cast(with_number(IR_MUL, x, 60), DG_INT8), 3));
    graph_test_compile(test);
    /* A GPU has a third kernel for each, which takes a short one whole. */
    assert_string_equal(graph_test_launches(test),
                        arena_format(scratch(), "reduce reduce reduce reduce reduce reduce%s",
                                     is_on_gpu(test) ? " reduce reduce reduce" : ""));
    for (int i = 0; i < COUNT_OF(sizes); i++)
        graph_test_check(test, sizes[i]);
}

TEST(chunks_lose_no_accuracy)
{
    enum {
        COUNT = 70000
    };
    graph_test *test = graph_test_new(NULL);
    graph_test_output(test, ir_reduce(IR_ADD, input_of(test, SIZES(N(COUNT))), 1));
    graph_test_compile(test);
    float *terms = ARENA_ARRAY(scratch(), float, COUNT);
    terms[0] = 0x1p30F;
    terms[1] = 1;
    terms[COUNT - 1] = -0x1p30F;
    assert_float_equal(*(const float *)graph_test_run(test, NULL, (const void *[]){terms})->data, 1,
                       0);
}

static void fill_lengths(rng *random, int input, dg_dtype dtype, int64_t place, void *element)
{
    static const int64_t lengths[] = {INT64_MIN, -1, 0, 1, 7, 8, 36, 37, 38, INT64_MAX};
    if (dtype == DG_INT64)
        memcpy(element, &lengths[place % COUNT_OF(lengths)], sizeof(int64_t));
    else
        fill_small(random, input, dtype, place, element);
}

TEST(a_masked_row_ends_at_its_loaded_length)
{
    for (int form = 0; form < 8; form++) {
        graph_test *test = graph_test_new(NULL);
        test->fill = fill_lengths;
        sym n = graph_test_dim(test, "n", 0, form < 4 ? INT64_MAX : 40);
        ir_node *x = input_of(test, SIZES(N(10), n));
        ir_node *column = ir_broadcast(ir_iota(test->graph, n), &x->shape);
        ir_node *length = ir_input(test->graph, DG_INT64, SIZES(N(10), N(1)));
        ir_node *fill = ir_float(test->graph, DG_FLOAT32, form < 4 ? 0 : -INFINITY);
        ir_op comparison = form % 2 ? IR_LT : IR_LE;
        ir_node *masked = form & 2 ? ir_select(ir_binary(comparison, column, length), x, fill)
                                   : ir_select(ir_binary(comparison, length, column), fill, x);
        graph_test_output(test, ir_reduce(form < 4 ? IR_ADD : IR_MAX, masked, 2));
        assert_contains(graph_test_listing(test, "loops.txt"), "axis kept");
        graph_test_check(test, VALUES(37));
        graph_test_check(test, VALUES(0));
    }
}

static ir_node *scattered(graph_test *test, ir_node *base, ir_node *updates)
{
    ir_node *places = ir_broadcast(ir_iota(test->graph, N(2)), &updates->shape);
    return ir_scatter(base, places, updates, 1, IR_ADD);
}

TEST(a_scatter_goes_on_in_a_base_that_nothing_else_needs)
{
    graph_test *test = graph_test_new(NULL);
    sym m = graph_test_dim(test, "m", 0, 99);
    ir_node *x = input_of(test, SIZES(m, N(6)));
    ir_node *updates = input_of(test, SIZES(m, N(2)));
    ir_node *kept = scattered(test, scattered(test, x, updates), updates);
    ir_node *own = scattered(test, kept, updates);
    own = scattered(test, own, ir_slice(own, 1, N(1), N(2), N(-1)));
    graph_test_output(test, scattered(test, own, updates));
    graph_test_output(test, ir_unary(IR_NEG, kept));
    graph_test_compile(test);
    /* An input, a base that is needed later and one that the updates read are copied. */
    assert_string_equal(graph_test_launches(test),
                        "map scatter scatter map scatter map scatter scatter map");
    graph_test_check(test, VALUES(0));
    graph_test_check(test, VALUES(7));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_keeps_one_block_of_scores),
        cmocka_unit_test(weights_that_need_the_whole_row_get_no_online_softmax),
        cmocka_unit_test(online_softmax_treats_masks_and_nan_as_a_whole_row_does),
        cmocka_unit_test(masked_values_may_be_as_large_as_floats_go),
        cmocka_unit_test(a_reduction_to_one_value_is_split_into_chunks),
        cmocka_unit_test(chunks_lose_no_accuracy),
        cmocka_unit_test(a_masked_row_ends_at_its_loaded_length),
        cmocka_unit_test(a_scatter_goes_on_in_a_base_that_nothing_else_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
