/* The rules of inference mode that the recorded table does not reach, on real and on fake tensors.
 */
#include <pthread.h>

#include "tests/jit/harness.h"

static bool requires_grad;

/* Runs the rule with `requires_grad` off and on, for real and fake tensors. */
#define RULE(name)                                                                                 \
    static void name##_rule(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        for (int round = 0; round < 4; round++) {                                                  \
            requires_grad = round % 2;                                                             \
            assert_ok(round < 2 ? dg_grad_mode_begin(true) : dg_fake_mode_begin(NULL));            \
            name##_rule();                                                                         \
            assert_ok(dg_mode_end());                                                              \
        }                                                                                          \
    }                                                                                              \
    static void name##_rule(void)

#define assert_refused(tensor, kind) assert_status(dg_tensor_status(tensor), kind)

static dg_tensor *constructed(void)
{
    return dg_set_requires_grad(dg_ones(DG_SHAPE(2, 3), DG_FLOAT32), requires_grad);
}

static dg_tensor *normal(void)
{
    return dg_clone(constructed());
}

static dg_tensor *inference(void)
{
    assert_ok(dg_inference_mode_begin(true));
    dg_tensor *made = constructed();
    assert_ok(dg_mode_end());
    return made;
}

static dg_tensor *inference_view(dg_tensor *base)
{
    assert_ok(dg_inference_mode_begin(true));
    dg_tensor *view = dg_view(base, DG_SHAPE(6));
    assert_ok(dg_mode_end());
    return view;
}

static int64_t version_of(dg_tensor *tensor)
{
    int64_t version = -1;
    assert_ok(dg_version_counter(tensor, &version));
    return version;
}

TEST(modes_nest_and_inference_can_be_turned_off_inside_itself)
{
    assert_true(dg_is_grad_enabled());
    assert_ok(dg_inference_mode_begin(true));
    assert_true(dg_is_inference_mode() && !dg_is_grad_enabled());
    assert_ok(dg_inference_mode_begin(false));
    assert_true(!dg_is_inference_mode() && dg_is_grad_enabled());
    requires_grad = true;
    dg_tensor *made = normal();
    assert_true(!dg_is_inference(made) && !dg_is_leaf(made));
    assert_ok(dg_mode_end());
    assert_ok(dg_grad_mode_begin(true));
    assert_false(dg_requires_grad(dg_sin(made)));
    assert_ok(dg_mode_end());
    assert_true(dg_is_inference_mode());
    assert_ok(dg_mode_end());
    assert_true(!dg_is_inference_mode() && dg_is_grad_enabled());
}

static void *look_at_modes(void *barrier)
{
    bool starts_plain = dg_is_grad_enabled() && !dg_is_inference_mode() &&
                        !dg_is_inference(dg_ones(DG_SHAPE(1), DG_FLOAT32));
    (void)dg_inference_mode_begin(true);
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return starts_plain && dg_is_inference_mode() ? barrier : NULL;
}

TEST(each_thread_has_its_own_modes)
{
    pthread_t thread;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_ok(dg_inference_mode_begin(true));
    assert_int_equal(pthread_create(&thread, NULL, look_at_modes, &barrier), 0);
    pthread_barrier_wait(&barrier);
    assert_ok(dg_mode_end());
    assert_true(dg_is_grad_enabled() && !dg_is_inference_mode());
    pthread_barrier_wait(&barrier);
    void *passed = NULL;
    assert_int_equal(pthread_join(thread, &passed), 0);
    assert_non_null(passed);
    pthread_barrier_destroy(&barrier);
}

RULE(an_inference_tensor_is_a_leaf_without_a_version)
{
    dg_tensor *x = inference();
    int64_t version = 0;
    assert_true(dg_is_inference(x) && dg_is_leaf(x));
    assert_int_equal(dg_requires_grad(x), requires_grad);
    assert_status(dg_version_counter(x, &version), DG_ERROR_NO_VERSION);
    assert_refused(dg_set_requires_grad(x, true),
                   requires_grad ? DG_OK : DG_ERROR_NEEDS_INFERENCE_MODE);
    dg_tensor *copy = dg_clone(x);
    assert_true(!dg_is_inference(copy) && !dg_requires_grad(copy));
}

RULE(a_change_inside_fails_the_backward_pass_that_saved_the_tensor)
{
    dg_tensor *x = normal();
    dg_tensor *weight = dg_set_requires_grad(dg_ones(DG_SHAPE(3), DG_FLOAT32), true);
    dg_tensor *loss = dg_sum(dg_mul(x, weight), DG_ALL_AXES, false);
    assert_ok(dg_inference_mode_begin(true));
    assert_refused(dg_add_(x, dg_float(1)), DG_OK);
    assert_ok(dg_mode_end());
    assert_status(dg_backward(loss, NULL), DG_ERROR_SAVED_CHANGED);
    assert_null(dg_grad(weight));
    assert_ok(dg_backward(dg_sum(dg_mul_(x, weight), DG_ALL_AXES, false), NULL));
    assert_non_null(dg_grad(weight));
}

RULE(a_view_made_inside_shares_the_version_and_passes_its_meta_on)
{
    dg_tensor *base = normal();
    dg_tensor *view = inference_view(base);
    assert_int_equal(dg_creation_meta_of(base), DG_CREATION_DEFAULT);
    dg_tensor *further[] = {view, inference_view(view), dg_unsqueeze(view, 0), NULL};
    assert_ok(dg_grad_mode_begin(false));
    further[3] = dg_unsqueeze(view, 0);
    assert_int_equal(dg_creation_meta_of(dg_unsqueeze(base, 0)), DG_CREATION_NO_GRAD_MODE);
    assert_ok(dg_mode_end());
    for (int i = 0; i < COUNT_OF(further); i++) {
        assert_int_equal(dg_creation_meta_of(further[i]), DG_CREATION_INFERENCE_MODE);
        assert_false(dg_is_inference(further[i]));
        assert_int_equal(dg_requires_grad(further[i]), requires_grad);
        assert_refused(dg_neg_(further[i]), requires_grad ? DG_ERROR_INFERENCE_VIEW_UPDATE : DG_OK);
        assert_int_equal(version_of(further[i]), version_of(base));
    }
    assert_int_equal(version_of(base), requires_grad ? 0 : COUNT_OF(further));
}

RULE(such_a_view_has_no_grad_fn_once_its_base_has_changed)
{
    dg_tensor *base = normal();
    dg_tensor *view = inference_view(base);
    const char *name = "";
    assert_ok(dg_grad_fn(view, &name));
    assert_null(name);
    assert_refused(dg_neg_(base), DG_OK);
    assert_status(dg_grad_fn(view, &name), requires_grad ? DG_ERROR_INFERENCE_VIEW_STALE : DG_OK);
}

RULE(view_as_reads_only_sizes_so_it_is_never_mixed)
{
    assert_refused(dg_view_as(inference(), normal()), DG_ERROR_NEEDS_INFERENCE_MODE);
    assert_refused(dg_view_as(inference(), inference()), DG_ERROR_NEEDS_INFERENCE_MODE);
    dg_tensor *view = dg_view_as(normal(), inference());
    assert_refused(view, DG_OK);
    assert_int_equal(dg_requires_grad(view), requires_grad);
}

RULE(mixing_wins_over_needing_the_mode)
{
    dg_tensor *x = inference();
    assert_refused(dg_copy_(x, x), DG_ERROR_NEEDS_INFERENCE_MODE);
    assert_refused(dg_add_out(x, x, x), DG_ERROR_NEEDS_INFERENCE_MODE);
    assert_refused(dg_copy_(x, normal()), DG_ERROR_INFERENCE_MIXED);
    assert_refused(dg_stack(DG_TENSORS(normal(), x), 0), DG_ERROR_INFERENCE_MIXED);
    assert_refused(dg_cat_out(DG_TENSORS(x), 0, normal()), DG_ERROR_INFERENCE_MIXED);
    assert_contains(dg_last_error()->message, "cannot take part in autograd");
}

RULE(any_functional_op_takes_inference_tensors_outside_the_mode)
{
    dg_tensor *x = inference();
    dg_tensor *results[] = {dg_linear(x, x, NULL), dg_softmax(x, 0), dg_stack(DG_TENSORS(x, x), 0),
                            dg_scaled_dot_product_attention(x, x, x, NULL, true)};
    for (int i = 0; i < COUNT_OF(results); i++) {
        assert_refused(results[i], DG_OK);
        assert_true(!dg_is_inference(results[i]) && !dg_requires_grad(results[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modes_nest_and_inference_can_be_turned_off_inside_itself),
        cmocka_unit_test(each_thread_has_its_own_modes),
        cmocka_unit_test(an_inference_tensor_is_a_leaf_without_a_version),
        cmocka_unit_test(a_change_inside_fails_the_backward_pass_that_saved_the_tensor),
        cmocka_unit_test(a_view_made_inside_shares_the_version_and_passes_its_meta_on),
        cmocka_unit_test(such_a_view_has_no_grad_fn_once_its_base_has_changed),
        cmocka_unit_test(view_as_reads_only_sizes_so_it_is_never_mixed),
        cmocka_unit_test(mixing_wins_over_needing_the_mode),
        cmocka_unit_test(any_functional_op_takes_inference_tensors_outside_the_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
