/* Mistakes in using compiled functions get an error that names the cause. */
#include "tests/frontend/custom/kit.h"
#include "tests/jit/models.h"

TEST(wrong_options)
{
    const struct {
        const dg_options *options;
        const char *says;
    } cases[] = {
        {&(dg_options){0}, "set the field `size`"},
        {OPTIONS(.policy = (dg_policy)9), "`policy`"},
        {OPTIONS(.threads = -1), "negative"},
        {OPTIONS(.cache_dir = ""), "`cache_dir` is empty"},
    };
    dg_model *model = model_of(added, 2, NULL);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        dg_function *function = NULL;
        assert_fails(dg_compile(model, cases[i].options, &function), DG_ERROR_ARGUMENT,
                     cases[i].says);
    }
}

static void sets_no_output(UNUSED dg_tensor *const *inputs, UNUSED dg_tensor **outputs,
                           UNUSED void *user)
{
}

static void moves_to_a_gpu(dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = dg_to_device(inputs[0], "cuda");
}

static void asks_about_aliases(dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = inputs[dg_shares_storage(inputs[0], inputs[1])];
}

static void reads_a_float(dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = dg_integer(dg_item(inputs[0]));
}

static void makes_a_dim(UNUSED dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = dg_integer(dg_fake_dim("n", 1, 4, 2));
}

static void negates_a_composite(dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = dg_neg(dg_composite(WORDS("a", "b"), inputs, 2));
}

TEST(what_a_model_cannot_do)
{
    static const struct {
        dg_model_fn body;
        dg_status kind;
        const char *says;
    } cases[] = {
        {sets_no_output, DG_ERROR_ARGUMENT, "did not set its output 0"},
        {moves_to_a_gpu, DG_ERROR_UNSUPPORTED, "runs on one device"},
        {asks_about_aliases, DG_ERROR_DATA_DEPENDENT, "share a storage"},
        {reads_a_float, DG_ERROR_DTYPE, "integer or bool"},
        {makes_a_dim, DG_ERROR_MARK_IN_TRACE, "only the dims of its inputs"},
        {negates_a_composite, DG_ERROR_ARGUMENT, "dg_part"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        subject f = compile_model(model_of(cases[i].body, 2, NULL), NULL);
        assert_fails(call(f, sample(1), sample(1)), cases[i].kind, cases[i].says);
    }
}

static dg_function *traced;
static dg_status from_inside[4];

static dg_tensor *uses_its_own_function(dg_tensor *x)
{
    const dg_proof *proof = NULL;
    from_inside[0] = dg_prepare(traced, &x);
    from_inside[1] = dg_prove(traced, &x, &proof);
    from_inside[2] = dg_call_into(traced, &x, &(dg_buffer){0});
    from_inside[3] = dg_refresh(traced);
    return x;
}

TEST(a_trace_cannot_compile_or_refresh)
{
    traced = compile_unary(uses_its_own_function, NULL).function;
    assert_ok(dg_prepare(traced, INPUTS(sample(2))));
    for (int i = 0; i < COUNT_OF(from_inside); i++)
        assert_status(from_inside[i], DG_ERROR_ARGUMENT);
}

TEST(a_model_is_described_before_it_is_compiled)
{
    subject f = compile_unary(doubled, NULL);
    assert_fails(dg_model_describe_input(f.model, 0, "x", DG_FLOAT32, "n"), DG_ERROR_ARGUMENT,
                 "not yet compiled");
}

TEST(a_profile_needs_its_option)
{
    subject f = compile_unary(doubled, NULL);
    const dg_profile *profile = NULL;
    assert_fails(dg_function_profile(f.function, &profile), DG_ERROR_ARGUMENT, "option `profile`");
}

TEST(an_error_of_ones_own_needs_a_kind)
{
    assert_fails(dg_set_last_error(DG_ERROR_INPUT, "100% mine"), DG_ERROR_INPUT, "100% mine");
    assert_fails(dg_set_last_error(DG_OK, "none"), DG_ERROR_ARGUMENT, "a kind of error");
}

static void plus_captured(dg_tensor *const *inputs, dg_tensor **outputs, void *captured)
{
    *outputs = dg_add(inputs[0], captured);
}

TEST(an_output_buffer_cannot_be_a_captured_tensor)
{
    dg_tensor *captured = sample(4);
    subject f = compile_model(model_of(plus_captured, 1, captured), NULL);
    dg_buffer output = {.data = dg_data(captured), .capacity = 4 * sizeof(float)};
    assert_fails(dg_call_into(f.function, INPUTS(sample(4)), &output), DG_ERROR_ARGUMENT,
                 "a captured tensor");
    assert_true(tensors_agree(captured, sample(4)));
}

static dg_tensor *tracked(void)
{
    return dg_clone(dg_set_requires_grad(floats(1, 2), true));
}

static void scales_in_place(dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = dg_add(dg_mul_(inputs[0], dg_float(2)), inputs[1]);
}

static dg_status passes_on(dg_op_context *context, UNUSED const dg_value *args, UNUSED int count,
                           UNUSED const dg_tensors *results, const dg_tensors *grads,
                           UNUSED void *user)
{
    return dg_op_return(context, grads->items[0]);
}

TEST(a_gradient_that_would_be_wrong_is_refused)
{
    dg_tensor *x = tracked();
    assert_fails(call(compile_model(model_of(scales_in_place, 2, NULL), NULL), x, x),
                 DG_ERROR_OVERLAP, "pass a clone");

    dg_op *noisy = op_with(
        like_first, OP(scale_kernel, .schema = SCALE_SCHEMA, .tags = DG_TAG_NONDETERMINISTIC));
    assert_ok(dg_op_register_gradient(noisy, passes_on, NULL));
    dg_tensor *y = NULL;
    assert_ok(dg_call(compile_applying(noisy, NULL).function, &x, &y));
    assert_fails(dg_backward(y, floats(1, 1)), DG_ERROR_NO_GRADIENT, "nondeterministic");

    dg_op *adds =
        op_with(NULL, OP(accumulate_kernel, .schema = "(Tensor(a!) total, Tensor x) -> ()",
                         MUTATES("total")));
    dg_op_call(adds, dg_box_tensor(x), dg_box_tensor(floats(1, 1)));
    assert_floats(x, 2, 3);
    assert_fails(dg_backward(x, floats(1, 1)), DG_ERROR_NO_GRADIENT,
                 "the in-place change by kit::");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_options),
        cmocka_unit_test(what_a_model_cannot_do),
        cmocka_unit_test(a_trace_cannot_compile_or_refresh),
        cmocka_unit_test(a_model_is_described_before_it_is_compiled),
        cmocka_unit_test(a_profile_needs_its_option),
        cmocka_unit_test(an_error_of_ones_own_needs_a_kind),
        cmocka_unit_test(an_output_buffer_cannot_be_a_captured_tensor),
        cmocka_unit_test(a_gradient_that_would_be_wrong_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
