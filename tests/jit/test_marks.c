/* Marks and declarations: what each kind means, and how each can be wrong. */
#include "tests/jit/harness.h"
#include "tests/jit/models.h"

#define VIOLATION DG_ERROR_CONSTRAINT_VIOLATION

static dg_tensor *marked(dg_tensor *tensor, const dg_mark_options *options)
{
    assert_ok(dg_mark(tensor, (int[]){0}, 1, options));
    return tensor;
}

TEST(a_branch_inside_the_bounds_is_a_violation_at_any_example)
{
    subject f = compile_unary(branch_on_three, NULL);
    for (int n = 2; n <= 5; n++) {
        assert_status(call(f, bounded(sample(n, 3, 3), 2, 5)), VIOLATION);
        assert_string_equal(dg_last_error()->where, where_it_branches);
        assert_contains(dg_last_error()->message, "`x0[0]` == 3");
        assert_string_equal(counterexample(), "x0[0]=3");
        assert_string_equal(fix(), "--dim x0[0]=2:5 --cover");
    }
    assert_status(call(f, bounded(sample(8, 3, 3), 2, 5)), VIOLATION);
    assert_string_equal(counterexample(), "x0[0]=8");
    assert_string_equal(fix(), "--dim x0[0]=2:8 --cover");
    assert_int_equal(compiles(f), 0);

    /* The marks of failed calls were not adopted. */
    assert_ok(call(f, bounded(sample(8, 3, 3), 4, 9)));
    assert_ok(call(f, sample(4, 3, 3)));
    assert_int_equal(compiles(f), 1);
    assert_string_equal(expressions(&dg_function_variant(f.function, 0)->guards),
                        "`x0[1]` == 3; `x0[2]` == 3");
}

TEST(cover_compiles_every_side_up_front)
{
    subject f = compile_unary(branch_on_three, OPTIONS(.cover = true));
    assert_ok(call(f, bounded(sample(4, 3, 3), 2, 5)));
    assert_int_equal(compiles(f), 2);
    for (int n = 2; n <= 5; n++) {
        assert_ok(call(f, sample(n, 3, 3)));
        assert_false(dg_last_call()->compiled);
        assert_int_equal(dg_last_call()->variant, n == 3);
    }
}

TEST(cover_stops_at_the_variant_limit)
{
    subject f = compile_unary(last_piece_of_four, OPTIONS(.cover = true, .max_variants = 3));
    assert_status(call(f, bounded(sample(50), 1, 64)), DG_ERROR_VARIANT_LIMIT);
    assert_contains(dg_last_error()->message, "x0[0]");
    assert_string_equal(fix(), "--dim x0[0]=1:12 --cover");
}

TEST(bounds_belong_to_the_function)
{
    subject f = compile_unary(doubled, NULL);
    assert_ok(call(f, bounded(sample(4), 2, 5)));
    assert_status(call(f, sample(6)), VIOLATION);
    assert_status(call(f, bounded(sample(1), 0, 100)), VIOLATION);
    assert_ok(call(f, sample(5)));
    assert_int_equal(compiles(f), 1);
}

TEST(out_of_range_can_recompile_instead)
{
    subject f = compile_unary(branch_on_three, OPTIONS(.out_of_range = DG_OUT_OF_RANGE_RECOMPILE));
    assert_ok(call(f, bounded(sample(4), 4, 9)));
    assert_ok(call(f, sample(3)));
    assert_string_equal(dg_last_call()->reason, "4 <= `x0[0]` <= 9 is false at x0[0]=3");
    assert_ok(call(f, sample(20)));
    assert_ok(call(f, sample(5)));
    assert_int_equal(dg_last_call()->variant, 0);
}

TEST(bounds_may_have_one_side_a_step_or_be_a_set)
{
    subject above = compile_unary(branch_on_three, NULL);
    assert_ok(call(above, bounded(sample(4), 4, DG_UNBOUNDED)));
    assert_ok(call(above, sample(4000)));
    assert_status(call(above, sample(3)), VIOLATION);

    subject below = compile_unary(branch_on_three, NULL);
    assert_ok(call(below, marked(sample(2), MARK(.max = 2))));
    assert_ok(call(below, sample(0)));

    subject stepped = compile_unary(rows_of_four, NULL);
    assert_ok(call(stepped, marked(sample(8), MARK(.min = 4, .max = 64, .step = 4))));
    assert_ok(call(stepped, sample(64)));
    assert_status(call(stepped, sample(6)), VIOLATION);

    subject set = compile_unary(rows_of_four, NULL);
    assert_ok(call(set, marked(sample(8), MARK(.sizes = (int64_t[]){32, 8, 20}, .size_count = 3))));
    assert_ok(call(set, sample(20)));
    assert_status(call(set, sample(12)), VIOLATION);
    assert_string_equal(fix(), "--dim x0[0]=8,12,20,32");
    assert_int_equal(compiles(above) + compiles(below) + compiles(stepped) + compiles(set), 4);
}

TEST(a_mark_takes_a_list_of_axes)
{
    dg_tensor *x = sample(2, 3, 4);
    assert_ok(dg_mark(x, (int[]){0, -1}, 2, MARK(.min = 1, .max = 9)));
    subject f = compile_unary(doubled, NULL);
    assert_ok(call(f, x));
    assert_ok(call(f, sample(9, 3, 1)));
    assert_int_equal(compiles(f), 1);
    assert_status(call(f, sample(2, 3, 10)), VIOLATION);
}

TEST(dims_with_one_name_are_equal)
{
    subject apart = compile_model(model_of(added, 2, NULL), NULL);
    assert_status(call(apart, bounded(sample(4), 2, 8), bounded(sample(4), 2, 8)), VIOLATION);
    assert_string_equal(counterexample(), "x0[0]=2 x1[0]=3");

    subject f = compile_model(apart.model, NULL);
    assert_ok(call(f, marked(sample(4), MARK(.name = "n")),
                   marked(sample(4), MARK(.name = "n", .min = 2, .max = 8))));
    assert_ok(call(f, sample(7), sample(7)));
    assert_status(call(f, sample(9), sample(9)), VIOLATION);
    assert_status(call(f, sample(7), sample(1)), DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "'n' is 7 at x0[0] but 1 at x1[0]");
    assert_int_equal(compiles(f), 1);
}

static void added_to_pairs(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_add(dg_repeat(inputs[0], DG_SHAPE(2)), inputs[1]);
}

TEST(a_dim_can_derive_from_others)
{
    subject f = compile_model(model_of(added_to_pairs, 2, NULL), NULL);
    assert_ok(call(f, marked(sample(3), MARK(.name = "n", .min = 1, .max = 8)),
                   marked(sample(6), MARK(.equals = "2 * n"))));
    assert_ok(call(f, sample(8), sample(16)));
    assert_status(call(f, sample(3), sample(1)), VIOLATION);
    assert_int_equal(compiles(f), 1);
}

TEST(an_assumption_is_enforced_on_every_call)
{
    subject f = compile_model(model_of(joined, 2, NULL), OPTIONS(DIMS("x0[0]=0:9", "x1[-1]=1:9"),
                                                                 ASSUME("x0[0] + x1[-1] <= 10")));
    assert_ok(call(f, sample(0), sample(9)));
    assert_ok(call(f, sample(5), sample(5)));
    assert_status(call(f, sample(5), sample(6)), VIOLATION);
    assert_int_equal(compiles(f), 1);
}

static dg_tensor *scaled_by_length(dg_tensor *x)
{
    return dg_mul(x, dg_float((double)dg_int_value(dg_size(x, 0))));
}

TEST(a_relaxed_dim_may_be_guarded_but_not_constant)
{
    subject f = compile_unary(branch_on_three, NULL);
    assert_ok(call(f, marked(sample(4), NULL)));
    assert_ok(call(f, sample(40)));
    assert_int_equal(compiles(f), 1);
    assert_status(call(f, sample(3)), VIOLATION);
    assert_string_equal(counterexample(), "x0[0]=3");

    subject g = compile_unary(scaled_by_length, NULL);
    dg_tensor *x = sample(4);
    assert_ok(dg_mark_relaxed(x, 0));
    assert_status(call(g, x), VIOLATION);
    assert_contains(dg_last_error()->message, "the constant 4");
    assert_string_equal(fix(), "--dim x0[0]=4");
}

TEST(a_dim_made_dynamic_by_auto_only_warns)
{
    subject f = compile_unary(scaled_by_length, NULL);
    assert_ok(call(f, sample(4)));
    assert_ok(call(f, sample(5)));
    assert_string_equal(expressions(&dg_function_variant(f.function, 0)->specialized), "");
    assert_string_equal(expressions(&dg_function_variant(f.function, 1)->specialized),
                        "`x0[0]` == 5");
}

TEST(a_static_mark_wins_over_every_policy)
{
    subject f = compile_unary(doubled, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    dg_tensor *x = sample(2, 5);
    assert_ok(dg_mark_static(x, 0));
    assert_ok(call(f, x));
    assert_ok(call(f, sample(2, 6)));
    assert_ok(call(f, sample(3, 6)));
    assert_ok(call(f, sample(4, 6)));
    assert_int_equal(compiles(f), 3);
}

TEST(ignored_marks_leave_the_dims_dynamic)
{
    subject f =
        compile_unary(branch_on_three, OPTIONS(.ignore_marks = true, .policy = DG_POLICY_STATIC));
    assert_ok(call(f, bounded(sample(8), 2, 5)));
    assert_ok(call(f, sample(4)));
    assert_int_equal(compiles(f), 1);
    assert_ok(call(f, sample(3)));
}

static dg_tensor *dequantized(dg_tensor *x)
{
    return dg_mul(dg_mul(dg_part(x, "values"), dg_part(x, "rows")), dg_part(x, "columns"));
}

static dg_tensor *quantized(int64_t rows)
{
    return dg_composite(WORDS("values", "rows", "columns"),
                        INPUTS(sample(rows, 3), sample(rows, 1), sample(3)), 3);
}

TEST(a_composite_passes_marks_to_parts_of_its_rank)
{
    subject f = compile_unary(dequantized, NULL);
    assert_ok(call(f, marked(quantized(5), MARK(.name = "n", .min = 4, .max = 9))));
    assert_ok(call(f, quantized(9)));
    assert_int_equal(compiles(f), 1);
    const dg_variant_info *info = dg_function_variant(f.function, 0);
    assert_int_equal(info->input_count, 3);
    assert_string_equal(info->inputs[1]->name, "x0.rows");
    assert_string_equal(info->inputs[1]->dims[0], "n");
    assert_string_equal(expressions(&info->declarations), "4 <= n <= 9");
    assert_status(call(f, quantized(10)), VIOLATION);
    assert_status(call(f, sample(5, 3)), DG_ERROR_ARGUMENT);
}

static dg_tensor *marks_its_input(dg_tensor *x)
{
    (void)dg_mark_dynamic(x, 0, 1, 2);
    return x;
}

TEST(wrong_marks_are_refused)
{
    dg_tensor *x = sample(2, 3);
    assert_status(dg_mark_dynamic(x, 2, 1, 4), DG_ERROR_DECLARATION);
    assert_status(dg_mark_dynamic(x, 0, 5, 4), DG_ERROR_DECLARATION);
    assert_status(dg_mark_dynamic(x, 0, -1, 4), DG_ERROR_DECLARATION);
    assert_status(dg_mark(x, (int[]){0, -3}, 2, MARK(.min = 7)), DG_ERROR_DECLARATION);
    assert_status(dg_mark(x, (int[]){0}, 1, MARK(.max = 4, .is_static = true)),
                  DG_ERROR_DECLARATION);
    assert_ok(call(compile_unary(doubled, NULL), x));
    assert_status(call(compile_unary(marks_its_input, NULL), x), DG_ERROR_MARK_IN_TRACE);
}

TEST(wrong_declarations_are_refused)
{
    static const struct {
        const char *dim;
        const char *assumption;
        const char *says;
    } cases[] = {
        {"a", "1", "NAME=MIN:MAX"},
        {"a=9:2", "1", "above its maximum"},
        {"a=1:8:0", "1", "step"},
        {"a=1:x", "1", "column 5"},
        {"a=1-64", "1", "whole number"},
        {"a=1:2:3:4", "1", "more fields"},
        {"a=1:99999999999999999999", "1", "64 bits"},
        {"b=1:5", "1", "both as"},
        {"c=1:5", "1", "the dims are b, a"},
        {"x0[1]=1:5", "1", "fixes it at 4"},
        {"a=1:5", "a > c", "no dim named 'c'"},
        {"a=1:5", "a >", "column 4"},
        {"a=1:5", "a > b + 4", "no sizes satisfy"},
        {"a=2*b+1", "a % 2 == 0", "no sizes satisfy"},
    };
    dg_model *model = model_of(joined, 2, NULL);
    assert_ok(dg_model_describe_input(model, 0, NULL, DG_FLOAT32, "a, 4"));
    assert_ok(dg_model_describe_input(model, 1, NULL, DG_FLOAT32, "b, 4"));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        dg_function *function = NULL;
        const dg_options *options =
            OPTIONS(DIMS("b=1:9", cases[i].dim), ASSUME(cases[i].assumption));
        assert_status(dg_compile(model, options, &function), DG_ERROR_DECLARATION);
        assert_contains(dg_last_error()->message, cases[i].says);
    }
}

TEST(cover_does_not_follow_a_dim_out_of_its_range)
{
    subject f =
        compile_unary(last_piece_of_four, OPTIONS(DIMS("x0[0]=1:8"), .cover = true,
                                                  .out_of_range = DG_OUT_OF_RANGE_RECOMPILE));
    assert_ok(call(f, sample(2)));
    assert_ok(call(f, sample(50)));
    assert_int_equal(compiles(f), 3);
}

TEST(a_name_on_a_mark_takes_no_axis_out_of_the_declarations)
{
    dg_model *model = model_of(joined, 2, NULL);
    assert_ok(dg_model_describe_input(model, 0, NULL, DG_FLOAT32, "n"));
    assert_ok(dg_model_describe_input(model, 1, NULL, DG_FLOAT32, "n"));
    const dg_mark_options *wider = MARK(.name = "m", .min = 1, .max = 99);
    subject f = compile_model(model, OPTIONS(DIMS("n=1:5")));
    assert_status(call(f, marked(sample(9), wider), sample(2)), DG_ERROR_SHAPE);
    assert_ok(call(f, marked(sample(2), wider), sample(2)));
    assert_status(call(f, marked(sample(9), wider), marked(sample(9), wider)), VIOLATION);

    subject assuming = compile_unary(doubled, OPTIONS(ASSUME("x0[0] <= 5")));
    assert_ok(call(assuming, sample(2)));
    assert_status(call(assuming, marked(sample(9), wider)), VIOLATION);
}

TEST(a_derived_dim_may_compare)
{
    subject f = compile_model(model_of(joined, 2, NULL),
                              OPTIONS(DIMS("x0[0]=1:8", "x1[0]=1 + (x0[0] >= 3)")));
    assert_ok(call(f, sample(3), sample(2)));
    assert_status(call(f, sample(2), sample(2)), VIOLATION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_branch_inside_the_bounds_is_a_violation_at_any_example),
        cmocka_unit_test(cover_compiles_every_side_up_front),
        cmocka_unit_test(cover_stops_at_the_variant_limit),
        cmocka_unit_test(bounds_belong_to_the_function),
        cmocka_unit_test(out_of_range_can_recompile_instead),
        cmocka_unit_test(bounds_may_have_one_side_a_step_or_be_a_set),
        cmocka_unit_test(a_mark_takes_a_list_of_axes),
        cmocka_unit_test(dims_with_one_name_are_equal),
        cmocka_unit_test(a_dim_can_derive_from_others),
        cmocka_unit_test(an_assumption_is_enforced_on_every_call),
        cmocka_unit_test(a_relaxed_dim_may_be_guarded_but_not_constant),
        cmocka_unit_test(a_dim_made_dynamic_by_auto_only_warns),
        cmocka_unit_test(a_static_mark_wins_over_every_policy),
        cmocka_unit_test(ignored_marks_leave_the_dims_dynamic),
        cmocka_unit_test(a_composite_passes_marks_to_parts_of_its_rank),
        cmocka_unit_test(wrong_marks_are_refused),
        cmocka_unit_test(wrong_declarations_are_refused),
        cmocka_unit_test(cover_does_not_follow_a_dim_out_of_its_range),
        cmocka_unit_test(a_name_on_a_mark_takes_no_axis_out_of_the_declarations),
        cmocka_unit_test(a_derived_dim_may_compare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
