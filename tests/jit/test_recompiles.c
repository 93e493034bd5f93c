/* What makes a call miss, and what each policy does about it. */
#include <pthread.h>

#include "tests/jit/harness.h"
#include "tests/jit/models.h"

TEST(the_policies_compile_5_3_and_1_times)
{
    static const int64_t sizes[][2] = {{2, 9}, {2, 11}, {2, 9}, {3, 11}, {1, 1}, {5, 20}};
    static const int wanted[] = {[DG_POLICY_DEFAULT] = 3,
                                 [DG_POLICY_STATIC] = 5,
                                 [DG_POLICY_AUTO] = 3,
                                 [DG_POLICY_DYNAMIC] = 1};
    for (int policy = 0; policy < COUNT_OF(wanted); policy++) {
        subject f = compile_unary(doubled, OPTIONS(.policy = (dg_policy)policy));
        for (int i = 0; i < COUNT_OF(sizes); i++)
            assert_ok(call(f, sample_of(sizes[i], 2)));
        assert_int_equal(compiles(f), wanted[policy]);
    }
}

static dg_tensor *first_sixteen(dg_tensor *x)
{
    return dg_slice(dg_unsqueeze(x, 0), 1, 0, 16, 1);
}

static dg_tensor *convolved_and_pooled(dg_tensor *x)
{
    dg_tensor *signal = dg_reshape(x, DG_SHAPE(1, 1, dg_size(x, 0)));
    return dg_max_pool1d(dg_conv1d(signal, sample(2, 1, 3), NULL, 2, 0, 1, 1), 2, 2, 0);
}

#define END (-1)

/* Streams on which PyTorch recompiles even with dynamic dims. */
TEST(dynamic_recompiles_only_where_the_meaning_changes)
{
    static const struct {
        dg_tensor *(*unary)(dg_tensor *);
        dg_model_fn binary;
        int64_t sizes[13];
        int compiles[3]; /* static, auto, dynamic */
    } rows[] = {
        {branch_on_three, NULL, {8, 4, 3, 5, 3, 2, END}, {5, 3, 2}},
        {rows_of_four, NULL, {8, 12, 16, 4, 20, END}, {5, 2, 1}},
        {first_sixteen, NULL, {32, 20, 16, 8, 17, 4, END}, {6, 2, 1}},
        {NULL, joined, {3, 5, 4, 6, 4, 4, 1, 6, 6, 1, 1, 1, END}, {6, 2, 1}},
        {NULL, added, {4, 4, 5, 5, 1, 5, 5, 1, 1, 1, END}, {5, 2, 1}},
        {convolved_and_pooled, NULL, {32, 33, 20, 9, 8, 5, END}, {6, 2, 1}},
        {doubled, NULL, {4, 5, 1, 0, 2, 1, END}, {5, 2, 1}},
        {last_piece_of_four, NULL, {8, 7, 12, 16, 20, 5, END}, {6, 5, 4}},
    };
    for (int row = 0; row < COUNT_OF(rows); row++) {
        for (dg_policy policy = DG_POLICY_STATIC; policy <= DG_POLICY_DYNAMIC; policy++) {
            const dg_options *options = OPTIONS(.policy = policy);
            int arity = rows[row].unary ? 1 : 2;
            subject f = arity == 1 ? compile_unary(rows[row].unary, options)
                                   : compile_model(model_of(rows[row].binary, 2, NULL), options);
            for (const int64_t *size = rows[row].sizes; *size != END; size += arity)
                assert_ok(call(f, sample(size[0]), sample(size[arity - 1])));
            assert_int_equal(compiles(f), rows[row].compiles[policy - DG_POLICY_STATIC]);
        }
    }
}

static void expect_reason(subject f, dg_tensor *x, const char *reason)
{
    assert_ok(call(f, x));
    assert_true(dg_last_call()->compiled);
    assert_string_equal(dg_last_call()->reason, reason);
    assert_string_equal(dg_function_variant(f.function, dg_last_call()->variant)->reason, reason);
}

TEST(a_miss_keeps_its_reason)
{
    subject f = compile_unary(doubled, NULL);
    assert_ok(call(f, sample(2, 3)));
    assert_null(dg_last_call()->reason);
    expect_reason(f, sample(2, 5), "`x0[1]` == 3 is false at x0[1]=5");
    expect_reason(f, dg_to(sample(2, 5), DG_FLOAT64), "the dtype of x0 is float64, not float32");
    expect_reason(f, dg_to(sample(2), DG_FLOAT64), "the rank of x0 is 1, not 2");
}

static dg_tensor *stepped(int64_t rows, int64_t step)
{
    return dg_slice(sample(rows, 3 * step), 1, 0, DG_END, step);
}

TEST(a_new_layout_recompiles_unless_bounds_are_strict)
{
    subject loose = compile_unary(doubled, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    subject strict = compile_unary(doubled, OPTIONS(DIMS("x0[0]=0:9", "x0[1]=0:9")));
    const struct {
        dg_tensor *input;
        int variant;
    } calls[] = {
        {sample(2, 3), 0},
        {dg_transpose(sample(5, 1), 0, 1), 0},
        {dg_transpose(sample(0, 4), 0, 1), 0},
        {dg_transpose(sample(2, 3), 0, 1), 1},
        {dg_transpose(sample(7, 4), 0, 1), 1},
        {stepped(2, 2), 2},
        {stepped(4, 3), 2},
        {dg_expand(sample(1, 3), DG_SHAPE(4, 3)), 2},
    };
    for (int i = 0; i < COUNT_OF(calls); i++) {
        assert_ok(call(loose, calls[i].input));
        assert_int_equal(dg_last_call()->variant, calls[i].variant);
        assert_ok(call(strict, calls[i].input));
    }
    assert_int_equal(compiles(strict), 1);
}

TEST(the_last_variant_is_the_most_general)
{
    subject f =
        compile_unary(branch_on_three, OPTIONS(.policy = DG_POLICY_STATIC, .max_variants = 3));
    for (int n = 4; n < 12; n++)
        assert_ok(call(f, sample(n)));
    assert_int_equal(compiles(f), 3);
    assert_ok(call(f, sample(5)));
    assert_int_equal(dg_last_call()->variant, 1);
    assert_status(call(f, sample(3)), DG_ERROR_VARIANT_LIMIT);
    assert_contains(dg_last_error()->message, "x0[0]=3");
    assert_string_equal(dg_last_error()->where, where_it_branches);
    assert_string_equal(counterexample(), "x0[0]=3");
    assert_ok(call(f, sample(2)));
}

TEST(recompiling_can_be_turned_off)
{
    subject f = compile_unary(doubled, OPTIONS(.no_recompile = true));
    assert_ok(call(f, sample(4)));
    assert_status(call(f, sample(5)), DG_ERROR_RECOMPILE);
    assert_contains(dg_last_error()->message, "`x0[0]` == 4");
    assert_string_equal(dg_last_error()->where, "x0");
    assert_string_equal(counterexample(), "x0[0]=5");
}

static void narrowed(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_narrow(inputs[0], 0, 0, dg_item(inputs[1]));
}

TEST(an_integer_argument_is_treated_like_a_dim)
{
    subject f = compile_model(model_of(narrowed, 2, NULL), NULL);
    for (int length = 1; length <= 6; length++)
        assert_ok(call(f, sample(6), dg_integer(length)));
    assert_int_equal(compiles(f), 2);
    assert_string_equal(dg_function_variant(f.function, 1)->reason, "x1 == 1 is false at x1=2");
    assert_status(call(f, sample(6), dg_integer(7)), DG_ERROR_SHAPE);
}

TEST(a_number_is_told_from_a_tensor_of_rank_0)
{
    subject f = compile_model(model_of(added, 2, NULL), NULL);
    dg_tensor *single = dg_select(sample(1), 0, 0);
    assert_ok(call(f, single, dg_float(1.5)));
    assert_ok(call(f, single, dg_float(-4)));
    assert_int_equal(compiles(f), 1);
    assert_ok(call(f, single, dg_tensor_new(DG_FLOAT64, 0, NULL, &(double){1.5})));
    assert_int_equal(compiles(f), 2);
}

static void times_weight(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    outputs[0] = dg_matmul(inputs[0], dg_transpose(weight, 0, 1));
}

TEST(a_captured_tensor_is_read_on_every_call)
{
    dg_tensor *weight = stepped(5, 2);
    subject f = compile_model(model_of(times_weight, 1, weight), NULL);
    assert_ok(call(f, sample(2, 3)));
    *(float *)dg_data(weight) = 100;
    assert_ok(call(f, sample(2, 3)));
    assert_int_equal(compiles(f), 1);
}

TEST(a_frozen_tensor_is_packed_until_a_refresh)
{
    dg_tensor *weight = dg_freeze(sample(40, 30));
    subject f = compile_model(model_of(times_weight, 1, weight), NULL);
    dg_tensor *before = NULL;
    dg_tensor *after = NULL;
    assert_ok(dg_call(f.function, INPUTS(bounded(sample(2, 30), 1, 4)), &before));
    *(float *)dg_data(weight) = 100;
    assert_ok(dg_call(f.function, INPUTS(sample(2, 30)), &after));
    assert_true(tensors_agree(after, before));
    assert_ok(dg_refresh(f.function));
    assert_ok(call(f, sample(2, 30)));
    assert_status(call(f, sample(5, 30)), DG_ERROR_CONSTRAINT_VIOLATION);
}

static void calls_another(dg_tensor *const *inputs, dg_tensor **outputs, void *inner)
{
    (void)dg_call(inner, inputs, outputs);
    outputs[0] = dg_neg(outputs[0]);
}

TEST(a_function_called_in_a_trace_becomes_part_of_it)
{
    subject inner = compile_unary(branch_on_three, NULL);
    subject outer = compile_model(model_of(calls_another, 1, inner.function), NULL);
    assert_status(call(outer, bounded(sample(4), 2, 5)), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_ok(call(outer, sample(3)));
}

static void *call_mixed_sizes(void *context)
{
    subject *f = context;
    bool right = true;
    for (int i = 0; i < 200; i++) {
        CATCH(frame)
            return NULL;
        dg_tensor *got = NULL;
        dg_tensor *x = sample(1 + i % 20);
        right = right && dg_call(f->function, &x, &got) == DG_OK &&
                tensors_agree(got, last_piece_of_four(x));
    }
    return right ? context : NULL;
}

TEST(threads_that_miss_together_compile_once)
{
    subject f = compile_unary(last_piece_of_four, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_mixed_sizes, &f), 0);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_non_null(result);
    }
    assert_int_equal(compiles(f), 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_policies_compile_5_3_and_1_times),
        cmocka_unit_test(dynamic_recompiles_only_where_the_meaning_changes),
        cmocka_unit_test(a_miss_keeps_its_reason),
        cmocka_unit_test(a_new_layout_recompiles_unless_bounds_are_strict),
        cmocka_unit_test(the_last_variant_is_the_most_general),
        cmocka_unit_test(recompiling_can_be_turned_off),
        cmocka_unit_test(an_integer_argument_is_treated_like_a_dim),
        cmocka_unit_test(a_number_is_told_from_a_tensor_of_rank_0),
        cmocka_unit_test(a_captured_tensor_is_read_on_every_call),
        cmocka_unit_test(a_frozen_tensor_is_packed_until_a_refresh),
        cmocka_unit_test(a_function_called_in_a_trace_becomes_part_of_it),
        cmocka_unit_test(threads_that_miss_together_compile_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
