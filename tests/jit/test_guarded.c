/* What tracing relies on besides sizes is guarded too, and guards come before any effect. */
#include "tests/frontend/custom/kit.h"
#include "tests/jit/models.h"

#define DYNAMIC .policy = DG_POLICY_DYNAMIC

static void sine_if_asked(dg_tensor *const *inputs, dg_tensor **outputs, UNUSED void *user)
{
    *outputs = dg_int_ne(dg_item(inputs[1]), 0) ? dg_sin(inputs[0]) : dg_cos(inputs[0]);
}

TEST(a_scalar_that_the_model_branches_on_is_guarded)
{
    subject f = compile_model(model_of(sine_if_asked, 2, NULL), OPTIONS(DYNAMIC));
    dg_tensor *scalars[] = {dg_bool(true), dg_bool(false), dg_integer(7), dg_integer(0)};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT_OF(scalars); i++) {
            assert_ok(call(f, sample(3 + round), scalars[i]));
            assert_int_equal(dg_last_call()->variant, i);
        }
    }
}

TEST(the_kind_of_a_scalar_is_guarded)
{
    subject f = compile_model(model_of(added, 2, NULL), OPTIONS(DYNAMIC));
    dg_tensor *truths = dg_gt(sample(4), dg_float(0));
    dg_tensor *scalars[] = {dg_bool(true), dg_integer(1), dg_float(1)};
    for (int i = 0; i < COUNT_OF(scalars); i++)
        assert_ok(call(f, truths, scalars[i]));
    assert_int_equal(compiles(f), COUNT_OF(scalars));
}

static dg_tensor *sine_if_recording(dg_tensor *x)
{
    return dg_is_grad_enabled() ? dg_sin(x) : dg_cos(x);
}

static dg_tensor *sine_if_inferring(dg_tensor *x)
{
    return dg_is_inference_mode() ? dg_sin(x) : dg_cos(x);
}

TEST(grad_mode_and_inference_mode_are_guarded_apart)
{
    subject asks_grad = compile_unary(sine_if_recording, NULL);
    subject asks_inference = compile_unary(sine_if_inferring, NULL);
    for (int modes = 0; modes < 8; modes++) {
        assert_ok(dg_inference_mode_begin(modes & 2));
        assert_ok(dg_grad_mode_begin(modes & 1));
        assert_ok(call(asks_grad, sample(3)));
        assert_ok(call(asks_inference, sample(3)));
        assert_ok(dg_mode_end());
        assert_ok(dg_mode_end());
    }
}

static KERNEL(counting_kernel)
{
    ++*(int *)user;
    return DG_OK;
}

/* Has two effects, and only then a branch and a requirement. */
static void acts_then_asks(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_op_call(op, dg_box_tensor(inputs[0]));
    *outputs = dg_narrow(branch_on_three(dg_neg_(inputs[0])), 0, 0, 2);
}

TEST(a_call_that_a_check_refuses_has_no_effect)
{
    int effects = 0;
    dg_op *op = op_with(no_results, OP(counting_kernel, &effects, .schema = "(Tensor x) -> ()"));
    subject f = compile_model(model_of(acts_then_asks, 1, op),
                              OPTIONS(DYNAMIC, DIMS("x0[1]=1:4"), .no_recompile = true));
    dg_tensor *y = NULL;
    assert_ok(dg_call(f.function, INPUTS(sample(4, 2)), &y));
    const struct {
        int64_t sizes[2];
        dg_status kind;
    } refused[] = {{{3, 2}, DG_ERROR_RECOMPILE},
                   {{1, 2}, DG_ERROR_SHAPE},
                   {{4, 5}, DG_ERROR_CONSTRAINT_VIOLATION}};
    for (int i = 0; i < COUNT_OF(refused); i++) {
        dg_tensor *x = sample_of(refused[i].sizes, 2);
        assert_status(dg_call(f.function, &x, &y), refused[i].kind);
        assert_true(tensors_agree(x, sample_of(refused[i].sizes, 2)));
    }
    assert_int_equal(effects, 1);
}

TEST(a_call_that_recompiles_has_its_effects_once)
{
    int effects = 0;
    dg_op *op = op_with(no_results, OP(counting_kernel, &effects, .schema = "(Tensor x) -> ()"));
    subject f = compile_model(model_of(acts_then_asks, 1, op), OPTIONS(DYNAMIC));
    for (int n = 2; n <= 3; n++) {
        dg_tensor *x = sample(n);
        dg_tensor *y = NULL;
        assert_ok(dg_call(f.function, &x, &y));
        assert_true(tensors_agree(x, dg_neg(sample(n))));
    }
    assert_int_equal(compiles(f), 2);
    assert_int_equal(effects, 2);
}

static dg_tensor *sine_if_it_divides(dg_tensor *x)
{
    if (dg_rank(x) < 2 || dg_int_lt(dg_size(x, 1), 1))
        return dg_neg(x);
    return dg_int_eq(dg_int_mod(dg_size(x, 0), dg_size(x, 1)), 0) ? dg_sin(x) : dg_cos(x);
}

TEST(a_guard_cannot_trap_where_an_earlier_one_protected_it)
{
    subject f = compile_unary(sine_if_it_divides, OPTIONS(DYNAMIC));
    dg_tensor *inputs[] = {sample(6, 3), sample(6, 0), sample(0, 0), sample(6), sample(6, 4)};
    const int variants[] = {0, 1, 1, 2, 3};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        assert_ok(call(f, inputs[i]));
        assert_int_equal(dg_last_call()->variant, variants[i]);
    }
}

/* With one row, the transpose is contiguous already, and `packed` is a view of `own`. */
static void writes_one_side(dg_tensor *const *inputs, dg_tensor **outputs, void *side)
{
    dg_tensor *own = dg_clone(inputs[0]);
    dg_tensor *packed = dg_contiguous(dg_t(own));
    dg_tensor *written[] = {dg_clone(own), own, packed};
    dg_zero_(written[*(int *)side]);
    *outputs = dg_cat(DG_TENSORS(own, dg_t(packed)), 0);
}

TEST(a_write_to_either_side_of_a_view_or_copy_is_a_branch)
{
    for (int side = 0; side < 3; side++) {
        subject f = compile_model(model_of(writes_one_side, 1, &side),
                                  OPTIONS(DIMS("x0[0]=1:4"), .cover = true));
        for (int rows = 4; rows >= 1; rows--)
            assert_ok(call(f, sample(rows, 3)));
        assert_int_equal(compiles(f), side == 0 ? 1 : 2);
    }
}

TEST(marks_mean_the_same_under_every_policy)
{
    for (dg_policy policy = DG_POLICY_STATIC; policy <= DG_POLICY_DYNAMIC; policy++) {
        subject f = compile_unary(doubled, OPTIONS(.policy = policy));
        dg_tensor *x = bounded(sample(2, 2, 2), 1, 9);
        assert_ok(dg_mark_relaxed(x, 1));
        assert_ok(dg_mark_static(x, 2));
        assert_ok(call(f, x));
        assert_ok(call(f, sample(9, 5, 2)));
        assert_int_equal(compiles(f), 1);
        for (int size = 3; size <= 4; size++)
            assert_ok(call(f, sample(2, 2, size)));
        assert_int_equal(compiles(f), 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scalar_that_the_model_branches_on_is_guarded),
        cmocka_unit_test(the_kind_of_a_scalar_is_guarded),
        cmocka_unit_test(grad_mode_and_inference_mode_are_guarded_apart),
        cmocka_unit_test(a_call_that_a_check_refuses_has_no_effect),
        cmocka_unit_test(a_call_that_recompiles_has_its_effects_once),
        cmocka_unit_test(a_guard_cannot_trap_where_an_earlier_one_protected_it),
        cmocka_unit_test(a_write_to_either_side_of_a_view_or_copy_is_a_branch),
        cmocka_unit_test(marks_mean_the_same_under_every_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
