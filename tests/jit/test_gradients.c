/* Autograd and its modes, inside a compiled function and through a call of one. */
#include "tests/jit/calls.h"
#include "tests/support/files.h"

static dg_tensor *captured;

static dg_tensor *sine(dg_tensor *x)
{
    return dg_sin(x);
}

static dg_tensor *asks_for_the_mode(dg_tensor *x)
{
    return dg_is_grad_enabled() ? dg_sin(x) : dg_cos(x);
}

TEST(modes_are_guards_only_where_they_matter)
{
    subject plain = compile_unary(sine, NULL);
    subject curious = compile_unary(asks_for_the_mode, NULL);
    assert_ok(call(plain, sample(3)));
    assert_ok(call(curious, sample(3)));
    dg_tensor *tracked = leaf(sample(3));
    assert_ok(dg_inference_mode_begin(true));
    assert_true(dg_is_inference(RUN(plain, tracked)));
    assert_ok(call(curious, sample(3)));
    assert_ok(dg_mode_end());
    assert_int_equal(compiles(plain), 1);
    assert_contains(dg_function_variant(curious.function, 1)->reason, "inference mode");
    assert_true(dg_requires_grad(RUN(plain, tracked)));
    assert_false(dg_requires_grad(RUN(plain, sample(3))));
    assert_int_equal(compiles(plain), 2);
}

static dg_tensor *layer(dg_tensor *x)
{
    return dg_tanh(dg_matmul(x, captured));
}

TEST(results_are_differentiable_in_inputs_and_captured_tensors)
{
    captured = sample(3, 2);
    subject f = compile_unary(layer, OPTIONS(DIMS("x0[0]=1:9")));
    assert_false(dg_requires_grad(RUN(f, sample(2, 3))));
    leaf(captured);
    for (int n = 1; n <= 4; n++) {
        dg_tensor *x = leaf(sample(n, 3));
        dg_tensors got = dg_gradients(total(RUN(f, dg_sin(x))), NULL, DG_TENSORS(x, captured));
        dg_tensors wanted = dg_gradients(total(layer(dg_sin(x))), NULL, DG_TENSORS(x, captured));
        assert_true(tensors_agree(got.items[0], wanted.items[0]));
        assert_true(tensors_agree(got.items[1], wanted.items[1]));
    }
    assert_int_equal(compiles(f), 2);

    dg_tensor *loss = total(RUN(f, sample(2, 3)));
    assert_ok(dg_refresh(f.function));
    assert_ok(dg_backward(loss, NULL));
    dg_neg_(dg_detach(captured));
    assert_status(dg_backward(loss, NULL), DG_ERROR_SAVED_CHANGED);
}

static dg_tensor *descends(dg_tensor *x)
{
    dg_tensor *loss = total(layer(x));
    dg_tensor *gradient = dg_gradients(loss, NULL, DG_TENSORS(captured)).items[0];
    (void)dg_grad_mode_begin(false);
    dg_sub_(captured, dg_mul(gradient, dg_float(0.1)));
    (void)dg_mode_end();
    return dg_detach(loss);
}

TEST(a_training_step_compiles_once_and_equals_eager)
{
    dg_tensor *weights[] = {leaf(sample(3, 2)), leaf(sample(3, 2))};
    subject f = compile_unary(descends, OPTIONS(DIMS("x0[0]=1:9")));
    for (int n = 1; n <= 9; n++) {
        captured = weights[0];
        dg_tensor *wanted = descends(sample(n, 3));
        captured = weights[1];
        assert_true(tensors_agree(RUN(f, sample(n, 3)), wanted));
        assert_true(tensors_agree(weights[1], weights[0]));
    }
    assert_false(tensors_agree(weights[1], sample(3, 2)));
    assert_int_equal(compiles(f), 1);
    assert_fails(DG_ERROR_UNSUPPORTED, f, dg_transpose(dg_sin(captured), 0, 1));
}

static dg_tensor *adds_to_grad(dg_tensor *x)
{
    (void)dg_backward(total(x), NULL);
    return x;
}

static dg_tensor *sets_the_flag(dg_tensor *x)
{
    return leaf(x);
}

static dg_tensor *slope_of_sine(dg_tensor *x)
{
    dg_tensor *own = leaf(dg_detach(x));
    (void)dg_backward(total(dg_sin(own)), NULL);
    return dg_copy_(x, dg_grad(own));
}

static void slope_of_product(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    *outputs =
        dg_gradients(total(dg_mul(inputs[0], inputs[1])), NULL, DG_TENSORS(inputs[0])).items[0];
}

TEST(what_would_differ_from_eager_is_refused)
{
    dg_tensor *x = leaf(sample(2));
    assert_fails(DG_ERROR_UNSUPPORTED, compile_unary(adds_to_grad, NULL), x);
    assert_contains(dg_last_error()->message, "use dg_gradients");
    assert_fails(DG_ERROR_UNSUPPORTED, compile_unary(sets_the_flag, NULL), sample(2));
    subject f = compile_model(model_of(slope_of_product, 2, NULL), NULL);
    assert_ok(call(f, x, leaf(sample(2))));
    assert_fails(DG_ERROR_OVERLAP, f, x, x);
}

static void with_a_metric(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = total(dg_mul(inputs[0], dg_float(2)));
    outputs[1] = dg_sqrt(total(dg_mul(inputs[0], inputs[1])));
}

TEST(an_unused_output_sends_no_gradient)
{
    dg_tensor *x = leaf(dg_zeros(DG_SHAPE(2), DG_FLOAT32));
    dg_tensor *other = leaf(sample(2));
    dg_tensor *outputs[2];
    assert_ok(dg_call(compile_pair(with_a_metric).function, INPUTS(x, other), outputs));
    assert_ok(dg_backward(outputs[0], NULL));
    assert_memory_equal(dg_data(dg_grad(x)), ((float[]){2, 2}), 2 * sizeof(float));
    assert_null(dg_grad(other));
}

static dg_tensor *doubles(dg_tensor *x)
{
    return dg_add(x, x);
}

TEST(a_changed_input_fails_the_backward_pass_only_if_it_is_needed)
{
    dg_tensor *x = leaf(dg_zeros(DG_SHAPE(1), DG_FLOAT32));
    dg_tensor *h = dg_clone(x);
    assert_ok(dg_backward(dg_add_(h, RUN(compile_unary(doubles, NULL), h)), NULL));
    assert_memory_equal(dg_data(dg_grad(x)), &(float){3}, sizeof(float));
    assert_status(dg_backward(dg_add_(h, RUN(compile_unary(sine, NULL), h)), NULL),
                  DG_ERROR_SAVED_CHANGED);
}

TEST(an_artifact_writes_back_and_keeps_its_guards)
{
    const char *path = temporary_file("slope.dimguard", "", 0);
    subject f = compile_unary(slope_of_sine, OPTIONS(DIMS("x0[0]=1:9")));
    assert_runs(f, sample(3));
    assert_ok(dg_function_save(f.function, path));
    dg_model *model = NULL;
    assert_ok(dg_model_load(path, &model));
    subject loaded = compile_model(model, NULL);
    dg_model_free(model);
    dg_tensor *x = sample(5);
    assert_runs(loaded, x);
    assert_true(tensors_agree(x, dg_cos(sample(5))));
    assert_fails(DG_ERROR_RECOMPILE, loaded, dg_clone(leaf(sample(5))));

    assert_runs(f, dg_clone(leaf(sample(5))));
    assert_status(dg_function_save(f.function, path), DG_ERROR_ARGUMENT);
}

TEST(the_variant_limit_is_not_that_of_the_backward_pass)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new(with_a_metric, 2, 2, NULL, &model));
    subject f = compile_model(model, OPTIONS(.max_variants = 1));
    dg_model_free(model);
    for (int used = 0; used < 2; used++) {
        dg_tensor *other = leaf(sample(2));
        dg_tensor *outputs[2];
        assert_ok(dg_call(f.function, INPUTS(leaf(sample(2)), other), outputs));
        assert_ok(dg_backward(outputs[used], NULL));
        assert_int_equal(dg_grad(other) != NULL, used);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modes_are_guards_only_where_they_matter),
        cmocka_unit_test(results_are_differentiable_in_inputs_and_captured_tensors),
        cmocka_unit_test(a_training_step_compiles_once_and_equals_eager),
        cmocka_unit_test(what_would_differ_from_eager_is_refused),
        cmocka_unit_test(an_unused_output_sends_no_gradient),
        cmocka_unit_test(a_changed_input_fails_the_backward_pass_only_if_it_is_needed),
        cmocka_unit_test(an_artifact_writes_back_and_keeps_its_guards),
        cmocka_unit_test(the_variant_limit_is_not_that_of_the_backward_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
