/* Models that a foreign tracer captures. This one guards on 0 and 1, as PyTorch does. */
#include "frontend/model/model.h"
#include "tests/jit/harness.h"

typedef dg_tensor *(*program)(dg_tensor *x);

typedef struct framework {
    program at[3];   /* For the sizes 0, 1 and the rest. */
    int64_t longest; /* If above 0, it refuses what is longer. */
    bool lies;
    dg_cond assumed[3];
} framework;

static void capture(dg_tensor *const *inputs, const int64_t *example, int count, dg_capture *out,
                    void *user)
{
    static const char *const origins[] = {"empty.py:1", "single.py:2", "limit.py:3"};
    framework *own = user;
    assert_int_equal(count, 2);
    dg_int n = dg_size(inputs[0], 0);
    int64_t size = example[0] + own->lies;
    bool is_refused = own->longest && size > own->longest;
    own->assumed[0] = dg_compare(n, size == 0 ? DG_EQ : DG_NE, 0);
    own->assumed[1] = dg_compare(n, size == 1 ? DG_EQ : DG_NE, 1);
    own->assumed[2] = dg_compare(n, is_refused ? DG_GT : DG_LE, own->longest);
    *out = (dg_capture){is_refused ? NULL : (void *)&own->at[size < 2 ? size : 2],
                        is_refused ? "it is too long" : NULL, own->longest ? 3 : 2, own->assumed,
                        origins};
}

static bool replay(void *recorded, dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = (*(program *)recorded)(inputs[0]);
    return true;
}

static subject compile_captured(framework source, const dg_options *options)
{
    dg_tracer tracer = {sizeof tracer, capture, replay,
                        ARENA_COPY(scratch(), framework, &source, 1)};
    dg_model *model = NULL;
    assert_ok(dg_model_new_captured(&tracer, 1, 1, &model));
    model_defer(scratch(), model);
    return compile_model(model, options);
}

static void expect_compiles(subject compiled, int64_t least, int64_t most, int wanted)
{
    for (int64_t n = least; n <= most; n++)
        assert_ok(call(compiled, sample(n, 3)));
    assert_int_equal(compiles(compiled), wanted);
}

static const char *guards_of(subject compiled, int id)
{
    return expressions(&dg_function_variant(compiled.function, id)->guards);
}

static dg_tensor *twice(dg_tensor *x)
{
    return dg_mul(x, dg_float(2));
}

static dg_tensor *nearly_twice(dg_tensor *x)
{
    return dg_mul(x, dg_float(2.0000002));
}

static dg_tensor *twice_of_one_row(dg_tensor *x)
{
    return twice(dg_unsqueeze(dg_select(dg_clone(x), 0, 0), 0));
}

static dg_tensor *plus_hundred(dg_tensor *x)
{
    return dg_add(x, dg_float(100));
}

TEST(captures_that_agree_are_one_variant_whatever_the_example)
{
    framework source = {.at = {twice, twice_of_one_row, twice}};
    for (int64_t first = 0; first < 3; first++) {
        subject compiled = compile_captured(source, OPTIONS(DIMS("x0[0]=0:64")));
        assert_ok(call(compiled, sample(first, 3)));
        expect_compiles(compiled, 0, 4, 1);
        assert_string_equal(guards_of(compiled, 0), "`x0[1]` == 3");
    }
}

TEST(they_are_one_variant_on_a_relaxed_dim_too)
{
    framework source = {.at = {twice, twice_of_one_row, twice}};
    for (int64_t first = 0; first < 3; first++) {
        subject compiled = compile_captured(source, OPTIONS(DIMS("x0[0]=dynamic")));
        assert_ok(call(compiled, sample(first, 3)));
        expect_compiles(compiled, 0, 4, 1);
    }
}

TEST(captures_that_differ_are_a_branch)
{
    const program others[] = {plus_hundred, nearly_twice};
    for (int i = 0; i < COUNT_OF(others); i++) {
        framework source = {.at = {twice, others[i], twice}};
        subject strict = compile_captured(source, OPTIONS(DIMS("x0[0]=1:64")));
        assert_status(call(strict, sample(5, 3)), DG_ERROR_CONSTRAINT_VIOLATION);
        assert_string_equal(counterexample(), "x0[0]=1");
        assert_string_equal(dg_last_error()->where, "single.py:2");
        subject covered = compile_captured(source, OPTIONS(DIMS("x0[0]=0:64"), .cover = true));
        expect_compiles(covered, 0, 4, 2);
        assert_string_equal(guards_of(covered, 0), "`x0[1]` == 3; `x0[0]` != 1");
    }
}

static dg_tensor *weights[2];

static dg_tensor *by_first_weight(dg_tensor *x)
{
    return dg_mul(x, weights[0]);
}

static dg_tensor *by_second_weight(dg_tensor *x)
{
    return dg_mul(x, weights[1]);
}

TEST(captures_differ_in_the_tensors_that_they_read)
{
    framework source = {.at = {NULL, by_second_weight, by_first_weight}};
    for (int is_frozen = 0; is_frozen < 2; is_frozen++) {
        weights[0] = sample(3);
        weights[1] = dg_neg(weights[0]);
        for (int i = 0; is_frozen && i < 2; i++)
            dg_freeze(weights[i]);
        expect_compiles(compile_captured(source, OPTIONS(DIMS("x0[0]=1:8"), .cover = true)), 1, 3,
                        2);
    }
}

TEST(a_refusal_is_a_requirement)
{
    framework source = {.at = {twice, twice, twice}, .longest = 9};
    subject strict = compile_captured(source, OPTIONS(DIMS("x0[0]=1:64")));
    assert_status(call(strict, sample(5, 3)), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_contains(dg_last_error()->message, "it is too long");
    assert_string_equal(dg_last_error()->where, "limit.py:3");
    assert_string_equal(counterexample(), "x0[0]=10");
    assert_string_equal(fix(), "--dim x0[0]=1:9");
    subject relaxed = compile_captured(source, OPTIONS(DIMS("x0[0]=dynamic")));
    expect_compiles(relaxed, 2, 9, 1);
    assert_status(call(relaxed, sample(10, 3)), DG_ERROR_SHAPE);
}

TEST(an_assumption_must_hold_at_its_example)
{
    framework source = {.at = {twice, twice, twice}, .lies = true};
    assert_status(call(compile_captured(source, NULL), sample(1, 3)), DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "false at its own example");
}

static bool interpret_side(bool holds, dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = holds ? dg_select(inputs[0], 0, 2) : twice(dg_select(inputs[0], 0, 0));
    return true;
}

static dg_tensor *third_row_if_there(dg_tensor *x)
{
    dg_tensor *flag = dg_gt(dg_integer(dg_size(x, 0)), dg_integer(2));
    dg_tensor *row = NULL;
    (void)dg_if_else_at(DG_HERE, flag, &x, 1, interpret_side, NULL, &row, 1);
    return row;
}

TEST(a_branch_on_sizes_needs_no_guard)
{
    framework source = {.at = {third_row_if_there, third_row_if_there, third_row_if_there}};
    expect_compiles(
        compile_captured(source, &(dg_options){sizeof(dg_options), .policy = DG_POLICY_DYNAMIC}), 2,
        5, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(captures_that_agree_are_one_variant_whatever_the_example),
        cmocka_unit_test(they_are_one_variant_on_a_relaxed_dim_too),
        cmocka_unit_test(captures_that_differ_are_a_branch),
        cmocka_unit_test(captures_differ_in_the_tensors_that_they_read),
        cmocka_unit_test(a_refusal_is_a_requirement),
        cmocka_unit_test(an_assumption_must_hold_at_its_example),
        cmocka_unit_test(a_branch_on_sizes_needs_no_guard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
