/* The backward pass. Each op's own gradient is tested with its samples. */
#include "frontend/dispatch/op.h"
#include "tests/jit/harness.h"

#define FLOATS(...)                                                                                \
    dg_tensor_new(DG_FLOAT32, 1, (int64_t[]){COUNT_OF(((float[]){__VA_ARGS__}))},                  \
                  (float[]){__VA_ARGS__})
#define LEAF(...) dg_set_requires_grad(FLOATS(__VA_ARGS__), true)
#define assert_refused(tensor, kind) assert_status(dg_tensor_status(tensor), kind)
#define assert_holds(tensor, ...) assert_true(tensors_agree(tensor, FLOATS(__VA_ARGS__)))

static dg_tensor *total(dg_tensor *x)
{
    return dg_sum(x, DG_ALL_AXES, false);
}

TEST(gradients_add_up_over_paths_and_over_passes)
{
    dg_tensor *x = LEAF(1, 2);
    dg_tensor *square = dg_mul(x, x);
    dg_tensor *loss = total(dg_add(square, x));
    assert_null(dg_grad(x));
    assert_ok(dg_backward(loss, NULL));
    assert_holds(dg_grad(x), 3, 5);
    dg_tensor *held = dg_grad(x);
    assert_ok(dg_backward(square, FLOATS(10, 0)));
    assert_holds(held, 23, 5);
    assert_false(dg_requires_grad(dg_grad(x)));
    assert_null(dg_grad(square));
    dg_clear_grad(x);
    assert_null(dg_grad(x));
}

TEST(gradients_are_returned_for_any_tensor_on_the_way)
{
    dg_tensor *x = LEAF(1, 2);
    dg_tensor *inner = dg_mul(dg_to(x, DG_FLOAT64), dg_integer(3));
    dg_tensors grads =
        dg_gradients(total(dg_mul(inner, inner)), NULL, DG_TENSORS(x, inner, LEAF(7)));
    assert_holds(grads.items[0], 18, 36);
    assert_true(tensors_agree(grads.items[1], dg_to(FLOATS(6, 12), DG_FLOAT64)));
    assert_holds(grads.items[2], 0);
    assert_null(dg_grad(x));
    const char *name = NULL;
    assert_ok(dg_grad_fn(inner, &name));
    assert_string_equal(name, "aten::mul.Tensor");
}

TEST(a_gradient_shares_memory_with_nothing)
{
    dg_tensor *x = LEAF(1, 2);
    dg_tensor *seed = FLOATS(3, 4);
    dg_tensors grads = dg_gradients(dg_add(x, dg_float(1)), seed, DG_TENSORS(x));
    assert_false(dg_shares_storage(grads.items[0], seed));
    assert_ok(dg_backward(total(x), NULL));
    assert_holds(dg_mul_(dg_grad(x), FLOATS(2, 3)), 2, 3);
}

TEST(detach_and_no_grad_stop_gradients)
{
    dg_tensor *x = LEAF(2, 3);
    assert_ok(dg_grad_mode_begin(false));
    dg_tensor *unseen = dg_mul(x, x);
    assert_ok(dg_mode_end());
    assert_ok(dg_backward(total(dg_add(dg_mul(x, dg_detach(x)), unseen)), NULL));
    assert_holds(dg_grad(x), 2, 3);
    assert_false(dg_requires_grad(dg_gt(x, x)));
}

TEST(a_write_through_one_view_reaches_the_gradients_of_all)
{
    dg_tensor *x = LEAF(1, 2, 3, 4);
    dg_tensor *factor = LEAF(10, 20);
    dg_tensor *base = dg_clone(x);
    dg_tensor *tail = dg_slice(base, 0, 2, 4, 1);
    dg_mul_(dg_slice(base, 0, 1, 3, 1), factor);
    assert_ok(dg_backward(total(tail), NULL));
    assert_holds(dg_grad(x), 0, 0, 20, 1);
    assert_holds(dg_grad(factor), 0, 3);

    dg_tensor *plain = FLOATS(0, 0, 0);
    dg_tensor *earlier_view = dg_flatten(dg_unsqueeze(plain, 0), 0, 1);
    dg_copy_(dg_narrow(plain, 0, 1, 2), factor);
    assert_true(dg_requires_grad(earlier_view) && !dg_is_leaf(earlier_view));
    assert_holds(dg_gradients(earlier_view, FLOATS(5, 6, 7), DG_TENSORS(factor)).items[0], 6, 7);
}

TEST(overlapping_places_of_as_strided_add_their_gradients)
{
    dg_tensor *x = LEAF(1, 2, 3, 4);
    assert_ok(dg_backward(total(dg_as_strided(x, DG_SHAPE(3, 2), DG_SHAPE(1, 1), 0)), NULL));
    assert_holds(dg_grad(x), 1, 2, 2, 1);
}

TEST(only_a_change_to_what_is_needed_fails_the_pass)
{
    dg_tensor *x = dg_clone(LEAF(1, 2));
    dg_tensor *sum = total(dg_add(x, x));
    dg_tensor *sine = total(dg_sin_at("model.c:3", x));
    dg_zero_(dg_detach(x));
    assert_ok(dg_backward(sum, NULL));
    assert_status(dg_backward(sine, NULL), DG_ERROR_SAVED_CHANGED);
    assert_string_equal(dg_last_error()->where, "model.c:3");
}

TEST(each_misuse_has_its_own_error)
{
    dg_tensor *x = LEAF(1, 2);
    assert_status(dg_backward(x, NULL), DG_ERROR_SHAPE);
    assert_status(dg_backward(x, FLOATS(1)), DG_ERROR_SHAPE);
    assert_status(dg_backward(FLOATS(1), NULL), DG_ERROR_NO_GRADIENT);
    assert_refused(dg_gradients(total(x), NULL, DG_TENSORS(x, FLOATS(1))).items[1],
                   DG_ERROR_NO_GRADIENT);
    assert_refused(dg_set_requires_grad(dg_to(x, DG_INT32), true), DG_ERROR_DTYPE);
    assert_refused(dg_set_requires_grad(dg_sin(x), false), DG_ERROR_ARGUMENT);
    assert_refused(dg_set_requires_grad(dg_freeze(FLOATS(1)), true), DG_ERROR_FROZEN);
    assert_refused(dg_freeze(x), DG_ERROR_FROZEN);
    assert_refused(dg_zero_(dg_select(x, 0, 0)), DG_ERROR_LEAF_UPDATE);
    assert_refused(dg_zero_(dg_set_requires_grad(x, false)), DG_OK);
}

TEST(a_long_history_is_walked_and_freed_without_recursion)
{
    dg_tensor *x = LEAF(0);
    dg_tensor *y = dg_keep(x);
    for (int i = 0; i < 20000; i++) {
        assert_ok(dg_scope_begin());
        dg_tensor *next = dg_keep(dg_copy_(FLOATS(0), y));
        dg_release(y);
        y = next;
        assert_ok(dg_scope_end());
    }
    assert_ok(dg_backward(y, NULL));
    assert_holds(dg_grad(x), 1);
    dg_release(y);
}

static dg_tensor *gradient_up_to_four(const op_backward *back)
{
    dg_tensor *g = back->grads[0];
    return dg_neg(dg_mul(g, dg_narrow(dg_ones(DG_SHAPE(4), DG_FLOAT32), 0, 0, dg_size(g, 0))));
}

static dg_tensor *differentiates_a_faulty_op(dg_tensor *x)
{
    op_def faulty = *op_find("aten::neg");
    faulty.gradient = gradient_up_to_four;
    x = dg_set_requires_grad(dg_detach(x), true);
    dg_tensor *y = op_apply(DG_HERE, &faulty, OP_ARGS(arg_tensor(x)));
    return dg_gradients(total(y), NULL, DG_TENSORS(x)).items[0];
}

TEST(a_built_in_gradient_is_held_to_its_requirements_at_every_size)
{
    subject strict = compile_unary(differentiates_a_faulty_op, OPTIONS(DIMS("x0[0]=1:9")));
    assert_status(call(strict, sample(3)), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_string_equal(counterexample(), "x0[0]=5");
    subject open = compile_unary(differentiates_a_faulty_op, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(open, sample(3)));
    assert_status(call(open, sample(5)), DG_ERROR_SHAPE);
}

static dg_tensor *differentiates_a_depthwise_convolution(dg_tensor *x)
{
    x = dg_set_requires_grad(dg_detach(x), true);
    dg_int channels = dg_size(x, 1);
    dg_value one = dg_box_int(1);
    dg_value ones = dg_box_list(&one, 1);
    dg_tensor *weight = dg_ones(DG_SHAPE(channels, 1, 2), DG_FLOAT32);
    dg_tensors y =
        dg_op_call(dg_op_find("dimguard::convolution"), dg_box_tensor(x), dg_box_tensor(weight),
                   dg_box_none(), ones, ones, ones, ones, dg_box_int(channels));
    return dg_gradients(total(dg_sin(y.items[0])), NULL, DG_TENSORS(x)).items[0];
}

TEST(the_groups_of_a_convolution_may_be_a_dim)
{
    subject f = compile_unary(differentiates_a_depthwise_convolution, OPTIONS(DIMS("x0[1]=1:6")));
    assert_ok(call(f, sample(2, 3, 4)));
    assert_ok(call(f, sample(2, 5, 4)));
    assert_int_equal(compiles(f), 1);
}

TEST(a_diagonal_far_outside_its_matrix_has_a_gradient_of_zeros)
{
    dg_tensor *x = dg_set_requires_grad(sample(2, 3, 64), true);
    assert_ok(dg_backward(total(dg_diagonal(x, INT32_MIN, 0, 1)), NULL));
    assert_true(tensors_agree(dg_grad(x), dg_zeros(DG_SHAPE(2, 3, 64), DG_FLOAT32)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_add_up_over_paths_and_over_passes),
        cmocka_unit_test(gradients_are_returned_for_any_tensor_on_the_way),
        cmocka_unit_test(a_gradient_shares_memory_with_nothing),
        cmocka_unit_test(detach_and_no_grad_stop_gradients),
        cmocka_unit_test(a_write_through_one_view_reaches_the_gradients_of_all),
        cmocka_unit_test(overlapping_places_of_as_strided_add_their_gradients),
        cmocka_unit_test(only_a_change_to_what_is_needed_fails_the_pass),
        cmocka_unit_test(each_misuse_has_its_own_error),
        cmocka_unit_test(a_long_history_is_walked_and_freed_without_recursion),
        cmocka_unit_test(a_built_in_gradient_is_held_to_its_requirements_at_every_size),
        cmocka_unit_test(the_groups_of_a_convolution_may_be_a_dim),
        cmocka_unit_test(a_diagonal_far_outside_its_matrix_has_a_gradient_of_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
