/* The rules of inference mode that the recorded table does not reach, through a compiled call. */
#include "tests/jit/calls.h"

static dg_tensor *inference(void)
{
    assert_ok(dg_inference_mode_begin(true));
    dg_tensor *made = sample(2, 3);
    assert_ok(dg_mode_end());
    return made;
}

static dg_tensor *run_inferring(subject f, dg_tensor *x)
{
    assert_ok(dg_inference_mode_begin(true));
    dg_tensor *y = RUN(f, x);
    assert_ok(dg_mode_end());
    assert_ok(dg_tensor_status(y));
    return y;
}

static dg_tensor *negated_in_place(dg_tensor *x)
{
    return dg_neg_(x);
}

static dg_tensor *viewed(dg_tensor *x)
{
    return dg_unsqueeze(x, 0);
}

static dg_tensor *constructed(dg_tensor *x)
{
    return dg_ones(DG_SHAPE(dg_size(x, 0)), DG_FLOAT32);
}

static dg_tensor *viewed_while_inferring(dg_tensor *x)
{
    (void)dg_inference_mode_begin(true);
    dg_tensor *view = viewed(x);
    (void)dg_mode_end();
    return view;
}

static dg_tensor *sine_while_not_inferring(dg_tensor *x)
{
    (void)dg_inference_mode_begin(false);
    dg_tensor *y = dg_sin(x);
    (void)dg_mode_end();
    return y;
}

TEST(a_constructor_gives_an_inference_tensor_only_inside)
{
    subject f = compile_unary(constructed, NULL);
    assert_false(dg_is_inference(RUN(f, sample(2))));
    assert_true(dg_is_inference(run_inferring(f, sample(2))));
}

TEST(a_model_can_turn_the_mode_off_inside_itself)
{
    dg_tensor *x = leaf(sample(3));
    dg_tensor *y = run_inferring(compile_unary(sine_while_not_inferring, NULL), x);
    assert_false(dg_is_inference(y));
    assert_ok(dg_backward(total(y), NULL));
    assert_true(tensors_agree(dg_grad(x), dg_cos(x)));
}

TEST(a_change_inside_fails_the_backward_pass_that_saved_the_tensor)
{
    dg_tensor *x = dg_clone(leaf(sample(3)));
    dg_tensor *loss = total(dg_sin(x));
    run_inferring(compile_unary(negated_in_place, NULL), x);
    assert_true(dg_requires_grad(x) && !dg_is_inference(x));
    assert_status(dg_backward(loss, NULL), DG_ERROR_SAVED_CHANGED);
    assert_ok(dg_backward(total(dg_sin(x)), NULL));
}

TEST(a_view_made_inside_passes_its_meta_on_and_goes_stale)
{
    subject views = compile_unary(viewed, NULL);
    subject negates = compile_unary(negated_in_place, NULL);
    dg_tensor *base = dg_clone(leaf(sample(3)));
    dg_tensor *view = run_inferring(views, base);
    dg_tensor *made[] = {view, RUN(compile_unary(viewed_while_inferring, NULL), base),
                         RUN(views, view), NULL};
    assert_ok(dg_grad_mode_begin(false));
    made[3] = RUN(views, view);
    assert_ok(dg_mode_end());
    for (int i = 0; i < COUNT_OF(made); i++) {
        assert_int_equal(dg_creation_meta_of(made[i]), DG_CREATION_INFERENCE_MODE);
        assert_true(dg_requires_grad(made[i]) && dg_shares_storage(made[i], base));
        assert_fails(DG_ERROR_INFERENCE_VIEW_UPDATE, negates, made[i]);
    }
    const char *name = NULL;
    assert_ok(dg_grad_fn(view, &name));
    run_inferring(negates, base);
    assert_status(dg_grad_fn(view, &name), DG_ERROR_INFERENCE_VIEW_STALE);
}

static void viewed_as(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    *outputs = dg_view_as(inputs[0], inputs[1]);
}

TEST(view_as_is_never_mixed)
{
    subject f = compile_model(model_of(viewed_as, 2, NULL), NULL);
    assert_runs(f, sample(6), sample(2, 3));
    assert_fails(DG_ERROR_NEEDS_INFERENCE_MODE, f, inference(), sample(6));
    assert_true(dg_requires_grad(RUN(f, leaf(sample(6)), inference())));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_constructor_gives_an_inference_tensor_only_inside),
        cmocka_unit_test(a_model_can_turn_the_mode_off_inside_itself),
        cmocka_unit_test(a_change_inside_fails_the_backward_pass_that_saved_the_tensor),
        cmocka_unit_test(a_view_made_inside_passes_its_meta_on_and_goes_stale),
        cmocka_unit_test(view_as_is_never_mixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
