/* Fake rules: registering them, what they may promise, and what happens when they are wrong. */
#include "tests/frontend/custom/kit.h"

#define DYNAMIC OPTIONS(.policy = DG_POLICY_DYNAMIC)

static dg_op *scale_with(dg_fake_fn rule)
{
    return op_with(rule, OP(scale_kernel, .schema = SCALE_SCHEMA));
}

static dg_op *positive_with(dg_fake_fn rule)
{
    return op_with(rule, OP(positive_kernel));
}

TEST(tracing_without_a_rule_says_what_to_register)
{
    dg_op *op = scale_with(NULL);
    subject compiled = compile_applying(op, NULL);
    assert_fails(call(compiled, sample(2)), DG_ERROR_NO_FAKE_RULE, "dg_op_register_fake");
    assert_contains(dg_last_error()->message, dg_op_get_info(op)->qualified_name);
    assert_ok(
        dg_op_register_fake_by_name(dg_op_get_info(op)->qualified_name, like_first, NULL, false));
    assert_ok(call(compiled, sample(2)));
    assert_fails(dg_op_register_fake(op, like_first, NULL, false), DG_ERROR_REGISTERED,
                 "allow_override");
    assert_status(dg_op_register_fake_by_name("no::such", like_first, NULL, true),
                  DG_ERROR_UNKNOWN_OP);
}

TEST(fake_mode_runs_the_rule_and_not_the_kernel)
{
    int calls = 0;
    dg_op *op = op_with(up_to_all, OP(positive_kernel, &calls));
    dg_fake_options options = {.size = sizeof options};
    assert_ok(dg_shape_env_new(&options.environment));
    assert_ok(dg_scope_begin());
    dg_tensor *real = sample(2, 3);
    assert_ok(dg_fake_mode_begin(&options));
    dg_tensor *kept = apply(op, dg_to_device(real, "cuda"));
    assert_true(dg_is_fake(kept));
    assert_int_equal(dg_gpu_of(kept), 0);
    assert_string_equal(dg_int_text(dg_size(kept, 0)), "u0");
    assert_true(dg_is_proven(dg_compare(dg_size(kept, 0), DG_LE, 6)));
    assert_false(dg_is_proven(dg_compare(dg_size(kept, 0), DG_LE, 5)));
    assert_string_equal(dg_int_text(dg_size(apply(op, kept), 0)), "u1");
    assert_ok(dg_mode_end());
    assert_true(dg_is_fake(apply(op, kept)));
    assert_ok(dg_scope_end());
    dg_shape_env_free(options.environment);
    assert_int_equal(calls, 0);
}

/* The zeros are what the rule builds too, before its symbol has a value. */
static void use_unbacked(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_tensor *kept = apply(op, dg_sin(inputs[0]));
    dg_tensor *again = apply(op, dg_sub(kept, dg_float(0.5)));
    dg_tensor *zeros = dg_zeros(DG_SHAPE(dg_size(kept, 0)), DG_FLOAT32);
    outputs[0] = dg_cat(DG_TENSORS(dg_cumsum(zeros, 0), dg_exp(kept), again), 0);
}

TEST(unbacked_sizes_serve_every_input_with_one_compile)
{
    subject compiled = compile_model(model_of(use_unbacked, 1, positive_with(up_to_all)),
                                     OPTIONS(DIMS("x0[0]=0:100")));
    for (int64_t rows = 0; rows <= 100; rows += 1 + rows)
        assert_ok(call(compiled, sample(rows, 3)));
    assert_int_equal(compiles(compiled), 1);
}

static FAKE_RULE(always_three)
{
    return dg_op_return(context, dg_zeros(DG_SHAPE(3), DG_FLOAT32));
}

static FAKE_RULE(wrong_dtype)
{
    return dg_op_return(context, dg_to(args[0].tensor, DG_FLOAT64));
}

static FAKE_RULE(wrong_rank)
{
    dg_int size = dg_op_unbacked_size(context, DG_INT(0), DG_INT(INT64_MAX));
    return dg_op_return(context, dg_zeros(DG_SHAPE(1, size), DG_FLOAT32));
}

static FAKE_RULE(one_too_many)
{
    like_first(context, args, count, user);
    return like_first(context, args, count, user);
}

static FAKE_RULE(at_most_one)
{
    dg_int size = dg_op_unbacked_size(context, DG_INT(0), DG_INT(1));
    return dg_op_return(context, dg_zeros(DG_SHAPE(size), DG_FLOAT32));
}

TEST(a_wrong_rule_is_caught_in_compiled_code_the_cross_check_and_opcheck)
{
    static const struct {
        dg_fake_fn rule;
        dg_status kind;
        const char *message;
    } cases[] = {
        {always_three, DG_ERROR_FAKE_RULE,
         "gave float32[2] as result 0, and its fake rule promised float32[3]"},
        {wrong_dtype, DG_ERROR_FAKE_RULE, "promised float64[2]"},
        {wrong_rank, DG_ERROR_FAKE_RULE, "promised a rank of at least 2"},
        {one_too_many, DG_ERROR_FAKE_RULE, "gave 1 result, and its fake rule promised 2"},
        {at_most_one, DG_ERROR_ASSERTION, "promises at most 1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        dg_op *op = positive_with(cases[i].rule);
        dg_value x = dg_box_tensor(floats(1, 2));
        assert_fails(call(compile_applying(op, DYNAMIC), x.tensor), cases[i].kind,
                     cases[i].message);
        assert_contains(dg_last_error()->where, "kit.c");
        assert_fails(dg_opcheck(op, &x, 1), DG_ERROR_FAKE_RULE, cases[i].message);

        assert_ok(dg_cross_check_begin());
        dg_tensor *result = apply(op, x.tensor);
        assert_ok(dg_mode_end());
        assert_poison(result, DG_ERROR_CROSS_CHECK, dg_op_get_info(op)->qualified_name);
    }
}

TEST(a_rule_that_is_right_at_one_size_fails_only_at_the_others)
{
    subject compiled = compile_applying(scale_with(always_three), DYNAMIC);
    assert_ok(call(compiled, sample(3)));
    assert_status(call(compiled, sample(4)), DG_ERROR_FAKE_RULE);
    assert_ok(call(compiled, sample(3)));
}

TEST(a_right_rule_passes_the_cross_check)
{
    assert_ok(dg_cross_check_begin());
    dg_tensor *scaled = apply(scale_with(like_first), dg_transpose(sample(2, 3), 0, 1));
    dg_tensor *kept = apply(positive_with(up_to_all), floats(1, -1, 2));
    assert_ok(dg_mode_end());
    assert_ok(dg_tensor_status(scaled));
    assert_floats(kept, 1, 2);
}

static FAKE_RULE(needs_few)
{
    dg_check(dg_compare(dg_size(args[0].tensor, 0), DG_LE, 8), "the kernel takes 8 rows at most");
    return like_first(context, args, count, user);
}

TEST(a_rules_checks_are_requirements_that_bounds_must_imply)
{
    dg_op *op = scale_with(needs_few);
    assert_status(call(compile_applying(op, NULL), bounded(sample(2), 1, 20)),
                  DG_ERROR_CONSTRAINT_VIOLATION);
    assert_string_equal(fix(), "--dim x0[0]=1:8");
    subject compiled = compile_applying(op, DYNAMIC);
    assert_ok(call(compiled, sample(2)));
    assert_fails(call(compiled, sample(9)), DG_ERROR_SHAPE, "8 rows at most");
}

/* Its mutation and its index check would both show if they were run. */
static FAKE_RULE(meddles)
{
    dg_tensor *x = dg_add_(args[0].tensor, dg_float(1000));
    return dg_op_return(context, dg_index_select(x, 0, dg_to(x, DG_INT64)));
}

static void add_input(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    outputs[0] = dg_add(apply(op, inputs[0]), inputs[0]);
}

TEST(only_the_sizes_of_what_a_rule_computes_count)
{
    assert_ok(call(compile_model(model_of(add_input, 1, scale_with(meddles)), DYNAMIC), sample(4)));
}

static FAKE_RULE(counts_positives)
{
    return dg_op_return(context,
                        dg_masked_select(args[0].tensor, dg_gt(args[0].tensor, dg_float(0))));
}

TEST(a_rule_may_read_a_size_from_data)
{
    subject compiled = compile_applying(positive_with(counts_positives), DYNAMIC);
    assert_ok(call(compiled, floats(1, -1, 2)));
    assert_ok(call(compiled, floats(-1)));
    assert_status(call(compile_applying(scale_with(counts_positives), DYNAMIC), floats(1, -1)),
                  DG_ERROR_FAKE_RULE);
}

static FAKE_RULE(doubles_its_symbol)
{
    dg_int half = dg_op_unbacked_size(context, DG_INT(0), DG_INT(9));
    return dg_op_return(context, dg_zeros(DG_SHAPE(dg_int_mul(half, 2)), DG_FLOAT32));
}

static FAKE_RULE(reads_data_late)
{
    up_to_all(context, args, count, user);
    return counts_positives(context, args, count, user);
}

static FAKE_RULE(ignores_an_error)
{
    dg_size(args[0].tensor, 5);
    return like_first(context, args, count, user);
}

static FAKE_RULE(allocates)
{
    return dg_op_result(context, DG_FLOAT32, 0, NULL) ? DG_ERROR_INTERNAL : DG_OK;
}

TEST(a_rule_that_misbehaves_is_told_what_to_do)
{
    assert_fails(call(compile_applying(positive_with(doubles_its_symbol), NULL), sample(2)),
                 DG_ERROR_FAKE_RULE, "no result's size by itself");
    assert_fails(call(compile_applying(positive_with(reads_data_late), NULL), sample(2)),
                 DG_ERROR_FAKE_RULE, "read it first");
    assert_fails(call(compile_applying(scale_with(no_results), NULL), sample(2)),
                 DG_ERROR_FAKE_RULE, "must give 1 new result, and gave 0");
    assert_fails(call(compile_applying(scale_with(ignores_an_error), NULL), sample(2)),
                 DG_ERROR_SHAPE, "no axis 5");
    assert_fails(call(compile_applying(scale_with(allocates), NULL), sample(2)), DG_ERROR_ARGUMENT,
                 "dg_op_return");
}

static void apply_to_vectors(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    outputs[0] = dg_rank(inputs[0]) == 1 ? apply(op, inputs[0]) : dg_sin(inputs[0]);
}

TEST(an_override_drops_exactly_the_variants_that_used_the_old_rule)
{
    dg_op *op = scale_with(always_three);
    subject compiled = compile_model(model_of(apply_to_vectors, 1, op), DYNAMIC);
    subject other = compile_applying(scale_with(like_first), DYNAMIC);
    assert_status(call(compiled, sample(2)), DG_ERROR_FAKE_RULE);
    assert_ok(call(compiled, sample(2, 2)));
    assert_ok(call(other, sample(2)));

    assert_ok(dg_op_register_fake(op, like_first, NULL, true));
    assert_ok(call(compiled, sample(2, 2)));
    assert_int_equal(dg_last_call()->variant, 0);
    assert_int_equal(compiles(compiled), 2);
    assert_ok(call(compiled, sample(2)));
    assert_contains(dg_last_call()->reason, "was overridden");
    assert_int_equal(compiles(compiled), 3);
    assert_ok(call(other, sample(2)));
    assert_int_equal(compiles(other), 1);
}

TEST(after_an_override_a_function_that_may_not_recompile_says_why)
{
    dg_op *op = scale_with(like_first);
    subject compiled = compile_applying(op, OPTIONS(.no_recompile = true));
    assert_ok(call(compiled, sample(3)));
    assert_ok(dg_op_register_fake(op, always_three, NULL, true));
    assert_fails(call(compiled, sample(3)), DG_ERROR_RECOMPILE, "was overridden");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tracing_without_a_rule_says_what_to_register),
        cmocka_unit_test(fake_mode_runs_the_rule_and_not_the_kernel),
        cmocka_unit_test(unbacked_sizes_serve_every_input_with_one_compile),
        cmocka_unit_test(a_wrong_rule_is_caught_in_compiled_code_the_cross_check_and_opcheck),
        cmocka_unit_test(a_rule_that_is_right_at_one_size_fails_only_at_the_others),
        cmocka_unit_test(a_right_rule_passes_the_cross_check),
        cmocka_unit_test(a_rules_checks_are_requirements_that_bounds_must_imply),
        cmocka_unit_test(only_the_sizes_of_what_a_rule_computes_count),
        cmocka_unit_test(a_rule_may_read_a_size_from_data),
        cmocka_unit_test(a_rule_that_misbehaves_is_told_what_to_do),
        cmocka_unit_test(an_override_drops_exactly_the_variants_that_used_the_old_rule),
        cmocka_unit_test(after_an_override_a_function_that_may_not_recompile_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
