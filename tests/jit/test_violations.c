/* Counterexamples and fixes, found with no example input. */
#include "tests/jit/harness.h"
#include "tests/jit/models.h"

static void run_first(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    outputs[0] = (*(dg_tensor * (**)(dg_tensor *)) user)(inputs[0]);
}

static dg_status prove(dg_model *model, const dg_options *options)
{
    const dg_proof *proof = NULL;
    return dg_prove(compile_model(model, options).function, NULL, &proof);
}

static dg_model *described(dg_tensor *(*body)(dg_tensor *), const char *sizes)
{
    dg_model *model = model_of(run_first, 1, arena_copy(scratch(), (void *)&body, sizeof body));
    assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, sizes));
    return model;
}

static void expect_violation(dg_model *model, const dg_options *options, const char *first,
                             const char *instead)
{
    assert_status(prove(model, options), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_contains(dg_last_error()->where, "tests/jit/");
    assert_string_equal(counterexample(), first);
    assert_string_equal(fix(), instead);
}

static dg_tensor *top_three(dg_tensor *x)
{
    return dg_topk(x, 3, 0, true).values;
}

TEST(a_fix_is_a_range_where_one_is_enough)
{
    dg_model *model = described(top_three, "n");
    expect_violation(model, OPTIONS(DIMS("n=1:8")), "n=1", "--dim n=3:8");
    expect_violation(model, OPTIONS(DIMS("n=1:")), "n=1", "--dim n=3:");
    expect_violation(model, OPTIONS(DIMS("n=0:30:5")), "n=0", "--dim n=5:30:5");
    expect_violation(model, OPTIONS(DIMS("n=2,4,1,8")), "n=1", "--dim n=4,8");
    expect_violation(model, OPTIONS(DIMS("n=1:2")), "n=1", "");
    expect_violation(model, OPTIONS(DIMS("n=2")), "n=2", "");
    expect_violation(model, OPTIONS(DIMS("n=1:8"), .cover = true), "n=1", "--dim n=3:8");
}

TEST(then_a_step_and_then_an_assumption)
{
    expect_violation(described(rows_of_four, "n"), OPTIONS(DIMS("n=4:66")), "n=5",
                     "--dim n=4:64:4");
    expect_violation(described(rows_of_four, "n"), OPTIONS(DIMS("n=6:99:6")), "n=6",
                     "--dim n=12:96:12");
    expect_violation(described(rows_of_four, "a, b"), OPTIONS(DIMS("b=1:8", "a=2:8")), "b=1 a=2",
                     "--dim b=1:8 --dim a=2:8 --assume (b * a) % 4 == 0");
}

static dg_tensor *top_three_if_odd(dg_tensor *x)
{
    return dg_int_eq(dg_int_mod(dg_size(x, 0), 2), 1) ? top_three(x) : x;
}

TEST(a_requirement_is_judged_under_its_branch)
{
    dg_model *model = described(top_three_if_odd, "n");
    assert_ok(prove(model, OPTIONS(DIMS("n=2:9"), .cover = true)));
    expect_violation(model, OPTIONS(DIMS("n=1:9")), "n=1", "--dim n=2:9 --cover");
    expect_violation(model, OPTIONS(DIMS("n=1:2")), "n=1", "--dim n=2:2");
}

static dg_tensor *positions_of(dg_tensor *x)
{
    return dg_arange(0, dg_size(x, 0), 1);
}

static dg_tensor *by_position(dg_tensor *x)
{
    return dg_index_select(sample(16), 0, positions_of(x));
}

static dg_tensor *by_square(dg_tensor *x)
{
    return dg_index_select(sample(50), 0, dg_mul(positions_of(x), positions_of(x)));
}

static dg_tensor *by_count(dg_tensor *x)
{
    dg_tensor *ones = dg_ones(DG_SHAPE(dg_size(x, 0)), DG_INT64);
    return dg_index_select(sample(16), 0, dg_cumsum(ones, 0));
}

static dg_tensor *by_stride_of_seven(dg_tensor *x)
{
    dg_tensor *places = dg_remainder(dg_mul(positions_of(x), dg_integer(7)), dg_integer(20));
    return dg_index_select(sample(19), 0, places);
}

static dg_tensor *by_table(dg_tensor *x)
{
    dg_tensor *order =
        dg_tensor_new(DG_INT64, 1, (int64_t[]){8}, (int64_t[]){3, 0, 2, 2, 4, 9, 1, 0});
    return dg_index_select(sample(5), 0, dg_slice(order, 0, 0, dg_size(x, 0), 1));
}

TEST(requirements_that_hide_in_index_values_count)
{
    const dg_options *wide = OPTIONS(DIMS("n=1:1000"));
    expect_violation(described(by_position, "n"), wide, "n=17", "--dim n=1:16");
    expect_violation(described(by_square, "n"), wide, "n=9", "--dim n=1:8");
    expect_violation(described(by_count, "n"), wide, "n=16", "--dim n=1:15");
    expect_violation(described(by_stride_of_seven, "n"), wide, "n=18", "--dim n=1:17");
    expect_violation(described(by_table, "n"), wide, "n=6", "--dim n=1:5");
}

static dg_tensor *by_root(dg_tensor *x)
{
    return dg_index_select(sample(6), 0, dg_to(dg_sqrt(positions_of(x)), DG_INT64));
}

static dg_tensor *first_tenth_more(dg_tensor *x)
{
    dg_tensor *length = dg_to(dg_integer(dg_size(x, 0)), DG_FLOAT32);
    return dg_narrow(x, 0, 0, dg_item(dg_to(dg_mul(length, dg_float(1.1)), DG_INT64)));
}

TEST(floats_that_round_are_followed)
{
    expect_violation(described(by_root, "n"), OPTIONS(DIMS("n=1:1000")), "n=37", "--dim n=1:36");
    expect_violation(described(first_tenth_more, "n"), OPTIONS(DIMS("n=1:4000")), "n=10",
                     "--dim n=1:9");
    expect_violation(described(by_root, "n"), OPTIONS(DIMS("n=1:")), "n=37", "--dim n=1:36");
    expect_violation(described(first_tenth_more, "n"), OPTIONS(DIMS("n=1:")), "n=10",
                     "--dim n=1:9");
    subject f = compile_model(described(by_root, "n"), OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(36)));
    assert_status(call(f, sample(37)), DG_ERROR_INDEX);
}

static dg_tensor *by_position_in_each_row(dg_tensor *x)
{
    dg_tensor *places = dg_expand(positions_of(x), DG_SHAPE(dg_size(x, 1), dg_size(x, 0)));
    return dg_embedding(sample(16, 2), places);
}

TEST(an_undeclared_dim_that_may_be_empty_excuses_nothing)
{
    expect_violation(described(by_position_in_each_row, "n, rows"),
                     OPTIONS(DIMS("n=1:99"), .policy = DG_POLICY_DYNAMIC), "n=17", "--dim n=1:16");
}

TEST(a_proven_index_is_not_checked)
{
    subject f = compile_model(described(by_position, "n"), OPTIONS(DIMS("n=0:16")));
    assert_ok(call(f, sample(16)));
    const dg_variant_info *info = dg_function_variant(f.function, 0);
    assert_int_equal(info->assertions.count + info->requirements.count, 0);
}

TEST(on_undeclared_dims_a_requirement_is_an_input_error)
{
    subject f = compile_model(described(by_position, "n"), OPTIONS(.policy = DG_POLICY_DYNAMIC));
    for (int round = 0; round < 2; round++) {
        assert_status(call(f, sample(17)), DG_ERROR_SHAPE);
        assert_contains(dg_last_error()->message, "n <= 16 is false at n=17");
        assert_string_equal(counterexample(), "n=17");
        assert_ok(call(f, sample(16)));
    }
    assert_int_equal(compiles(f), 1);
    assert_string_equal(expressions(&dg_function_variant(f.function, 0)->requirements), "n <= 16");
}

TEST(without_an_example_the_solver_finds_one_that_passes)
{
    for (dg_policy policy = DG_POLICY_STATIC; policy <= DG_POLICY_DYNAMIC; policy++) {
        subject f = compile_model(described(top_three, "n"), OPTIONS(.policy = policy));
        assert_ok(dg_prepare(f.function, NULL));
        assert_ok(call(f, sample(3)));
        assert_int_equal(compiles(f), 1);
    }
}

static dg_tensor *no_sum_of_cubes(dg_tensor *x)
{
    dg_int cubes[3];
    for (int axis = 0; axis < 3; axis++)
        cubes[axis] = dg_int_mul(dg_size(x, axis), dg_int_mul(dg_size(x, axis), dg_size(x, axis)));
    (void)dg_check(dg_compare(dg_int_add(cubes[0], cubes[1]), DG_NE, cubes[2]), "a hard claim");
    return x;
}

TEST(a_question_too_hard_is_unproven_every_time)
{
    const char *first = NULL;
    for (int round = 0; round < 2; round++) {
        assert_status(
            prove(described(no_sum_of_cubes, "a, b, c"), OPTIONS(DIMS("a=1:", "b=1:", "c=1:"))),
            DG_ERROR_UNPROVEN);
        const char *said = arena_format(scratch(), "%s %s", dg_last_error()->message, fix());
        assert_string_equal(said, first ? first : said);
        first = said;
    }
    assert_contains(first, "a hard claim");
}

TEST(bounds_whose_product_overflows_are_refused)
{
    dg_model *model = described(doubled, "a, b");
    assert_status(prove(model, OPTIONS(DIMS("a=1:4000000000", "b=1:4000000000"))),
                  DG_ERROR_OVERFLOW);
    assert_ok(prove(model, OPTIONS(DIMS("a=1:4000000000", "b=1:"))));
}

static dg_tensor *far_too_large(dg_tensor *x)
{
    dg_int n = dg_int_mul(dg_size(x, 0), 1000000);
    return dg_ones(DG_SHAPE(n, n, n), DG_FLOAT32);
}

TEST(an_overflow_in_a_call_is_an_error)
{
    subject f = compile_unary(far_too_large, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(0)));
    assert_status(call(f, sample(9)), DG_ERROR_OVERFLOW);
}

TEST(a_strict_dim_that_nothing_mentions_is_at_its_least_in_the_counterexample)
{
    expect_violation(described(top_three, "n, b"), OPTIONS(DIMS("b=0:", "n=1:8")), "b=0 n=1",
                     "--dim b=0: --dim n=3:8");
}

static dg_tensor *needs_four_columns(dg_tensor *x)
{
    (void)dg_check(dg_compare(dg_size(x, 1), DG_EQ, 4), "four columns");
    return branch_on_three(x);
}

TEST(a_relaxed_dim_that_is_constant_in_every_variant_is_a_violation)
{
    expect_violation(described(needs_four_columns, "n, m"),
                     OPTIONS(DIMS("n=2:5", "m=dynamic"), .cover = true), "n=2 m=1",
                     "--dim n=2:5 --dim m=4 --cover");
    assert_ok(prove(described(branch_on_three, "n"), OPTIONS(DIMS("n=dynamic"), .cover = true)));
}

static dg_tensor *needs_more_rows_than_it_has(dg_tensor *x)
{
    dg_tensor *top = top_three(x);
    (void)dg_check(dg_compare(dg_size(x, 1), DG_GE, 1), "a column");
    (void)dg_check(dg_compare(dg_size(x, 0), DG_GE, dg_int_add(dg_size(x, 1), 4)), "more rows");
    return top;
}

TEST(a_model_that_accepts_no_size_says_why)
{
    assert_status(prove(described(needs_more_rows_than_it_has, "n, m"),
                        OPTIONS(DIMS("n=3:4"), .policy = DG_POLICY_DYNAMIC)),
                  DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "is false at");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fix_is_a_range_where_one_is_enough),
        cmocka_unit_test(then_a_step_and_then_an_assumption),
        cmocka_unit_test(a_requirement_is_judged_under_its_branch),
        cmocka_unit_test(requirements_that_hide_in_index_values_count),
        cmocka_unit_test(floats_that_round_are_followed),
        cmocka_unit_test(an_undeclared_dim_that_may_be_empty_excuses_nothing),
        cmocka_unit_test(a_proven_index_is_not_checked),
        cmocka_unit_test(on_undeclared_dims_a_requirement_is_an_input_error),
        cmocka_unit_test(without_an_example_the_solver_finds_one_that_passes),
        cmocka_unit_test(a_question_too_hard_is_unproven_every_time),
        cmocka_unit_test(bounds_whose_product_overflows_are_refused),
        cmocka_unit_test(an_overflow_in_a_call_is_an_error),
        cmocka_unit_test(a_strict_dim_that_nothing_mentions_is_at_its_least_in_the_counterexample),
        cmocka_unit_test(a_relaxed_dim_that_is_constant_in_every_variant_is_a_violation),
        cmocka_unit_test(a_model_that_accepts_no_size_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
