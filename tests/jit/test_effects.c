/* What a compiled call does to tensors beyond giving values, and the guards that this takes. */
#include "tests/jit/harness.h"
#include "tests/support/files.h"

static dg_tensor *captured;

static dg_tensor *run(subject f, dg_tensor *const *inputs)
{
    dg_tensor *y = NULL;
    (void)dg_call(f.function, inputs, &y);
    return y;
}

#define RUN(f, ...) run(f, INPUTS(__VA_ARGS__))
#define assert_runs(f, ...) assert_ok(dg_tensor_status(RUN(f, __VA_ARGS__)))
#define assert_fails(kind, f, ...) assert_status(dg_tensor_status(RUN(f, __VA_ARGS__)), kind)

static dg_tensor *total(dg_tensor *x)
{
    return dg_sum(x, DG_ALL_AXES, false);
}

static dg_tensor *leaf(dg_tensor *x)
{
    return dg_set_requires_grad(x, true);
}

static dg_tensor *negates_in_place(dg_tensor *x)
{
    return total(dg_neg_(x));
}

TEST(any_layout_is_written_back_with_one_compile)
{
    subject f = compile_unary(negates_in_place, OPTIONS(DIMS("x0[0]=0:9")));
    dg_tensor *wide = sample(3, 5);
    dg_tensor *wanted = dg_clone(wide);
    assert_runs(f, sample(0, 3));
    assert_runs(f, dg_slice(dg_transpose(wide, 0, 1), 0, 1, 5, 2));
    dg_neg_(dg_slice(wanted, 1, 1, 5, 2));
    assert_true(tensors_agree(wide, wanted));
    assert_fails(DG_ERROR_OVERLAP, f, dg_expand(sample(3), DG_SHAPE(2, 3)));
    assert_fails(DG_ERROR_FROZEN, f, dg_freeze(sample(2, 3)));
    assert_int_equal(compiles(f), 1);
    assert_fails(DG_ERROR_LEAF_UPDATE, f, leaf(sample(2, 3)));
}

static void writes_then_looks_up(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    *outputs = dg_embedding(dg_neg_(inputs[0]), inputs[1]);
}

TEST(a_call_that_fails_writes_nothing)
{
    subject f = compile_model(model_of(writes_then_looks_up, 2, NULL), NULL);
    dg_tensor *table = sample(3, 2);
    assert_fails(DG_ERROR_INDEX, f, table, dg_arange(2, 4, 1));
    int64_t version = -1;
    assert_ok(dg_version(table, &version));
    assert_int_equal(version, 0);
    assert_true(tensors_agree(table, sample(3, 2)));
}

static void writes_one_reads_other(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    dg_neg_(inputs[0]);
    *outputs = dg_clone(inputs[1]);
}

TEST(overlap_is_a_guard_of_a_variant_that_writes)
{
    subject f = compile_model(model_of(writes_one_reads_other, 2, NULL),
                              OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_true(tensors_agree(RUN(f, sample(4), sample(4)), sample(4)));
    for (int n = 4; n < 7; n++) {
        dg_tensor *x = sample(n);
        assert_true(tensors_agree(RUN(f, x, x), dg_neg(sample(n))));
    }
    assert_int_equal(compiles(f), 2);
    assert_contains(dg_function_variant(f.function, 1)->reason, "overlaps");
    assert_true(tensors_agree(RUN(f, sample(5), sample(5)), sample(5)));

    float memory[] = {1, 2, 3, 4};
    dg_tensor *front = dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){3}, NULL, memory);
    dg_tensor *back = dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){3}, NULL, memory + 1);
    assert_memory_equal(dg_data(RUN(f, front, back)), ((float[]){-2, -3, 4}), 3 * sizeof(float));
    dg_tensor *bytes = dg_tensor_wrap(DG_UINT8, 1, (int64_t[]){3}, NULL, memory);
    assert_fails(DG_ERROR_OVERLAP, f, front, bytes);
}

static dg_tensor *second_column(dg_tensor *x)
{
    return dg_select(x, 1, 1);
}

TEST(an_output_is_a_view_of_an_input_that_was_copied)
{
    subject f = compile_unary(second_column, OPTIONS(DIMS("x0[0]=1:9")));
    dg_tensor *inputs[] = {sample(4, 3), dg_transpose(sample(3, 5), 0, 1)};
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        dg_zero_(RUN(f, inputs[i]));
        assert_int_equal(dg_int_value(dg_size(dg_nonzero(second_column(inputs[i])), 0)), 0);
    }
    assert_int_equal(compiles(f), 1);
}

static dg_tensor *flattens_transposed(dg_tensor *x)
{
    return dg_neg(dg_reshape(dg_transpose(x, 0, 1), DG_SHAPE(-1)));
}

static dg_tensor *zeroes_flattened(dg_tensor *x)
{
    dg_tensor *own = dg_clone(x);
    dg_zero_(dg_reshape(dg_transpose(own, 0, 1), DG_SHAPE(-1)));
    return own;
}

TEST(view_or_copy_is_a_branch_only_if_a_write_tells_them_apart)
{
    subject reads = compile_unary(flattens_transposed, OPTIONS(DIMS("x0[0]=1:9")));
    assert_ok(call(reads, sample(4, 3)));
    subject strict = compile_unary(zeroes_flattened, OPTIONS(DIMS("x0[0]=1:9")));
    assert_status(call(strict, sample(4, 3)), DG_ERROR_CONSTRAINT_VIOLATION);
    subject covered = compile_unary(zeroes_flattened, OPTIONS(DIMS("x0[0]=1:9"), .cover = true));
    for (int n = 1; n <= 9; n++)
        assert_ok(call(covered, sample(n, 3)));
    assert_int_equal(compiles(covered), 2);
    assert_ok(call(covered, dg_transpose(sample(3, 4), 0, 1)));
}

static dg_tensor *reads_storage(dg_tensor *x)
{
    return dg_clone(dg_as_strided(x, DG_SHAPE(2), DG_SHAPE(1), 1));
}

TEST(offsets_mean_the_same_as_in_eager_or_are_refused)
{
    subject f = compile_unary(reads_storage, OPTIONS(DIMS("x0[0]=2:9")));
    assert_ok(call(f, sample(4, 3)));
    assert_ok(call(f, dg_transpose(sample(3, 4), 0, 1)));
    assert_status(call(f, dg_slice(sample(4, 3), 0, 1, 4, 1)), DG_ERROR_UNSUPPORTED);
}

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_layout_is_written_back_with_one_compile),
        cmocka_unit_test(a_call_that_fails_writes_nothing),
        cmocka_unit_test(overlap_is_a_guard_of_a_variant_that_writes),
        cmocka_unit_test(an_output_is_a_view_of_an_input_that_was_copied),
        cmocka_unit_test(view_or_copy_is_a_branch_only_if_a_write_tells_them_apart),
        cmocka_unit_test(offsets_mean_the_same_as_in_eager_or_are_refused),
        cmocka_unit_test(modes_are_guards_only_where_they_matter),
        cmocka_unit_test(results_are_differentiable_in_inputs_and_captured_tensors),
        cmocka_unit_test(a_training_step_compiles_once_and_equals_eager),
        cmocka_unit_test(what_would_differ_from_eager_is_refused),
        cmocka_unit_test(an_artifact_writes_back_and_keeps_its_guards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
