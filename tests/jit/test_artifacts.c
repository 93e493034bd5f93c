#include <unistd.h>

#include "base/file.h"
#include "frontend/model/model.h"
#include "runtime/cpu.h"
#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/jit/serving.h"
#include "tests/support/allocations.h"
#include "tests/support/files.h"

static const char *saved(subject f)
{
    const char *path = temporary_file("model.dimguard", "", 0);
    assert_ok(dg_function_save(f.function, path));
    return path;
}

/* The artifact's function, to be compared with the original model. */
static subject reloaded(subject f)
{
    dg_model *model = NULL;
    assert_ok(dg_model_load(saved(f), &model));
    model_defer(scratch(), model);
    return (subject){f.model, compile_model(model, NULL).function};
}

static void layer(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    dg_tensor *hidden = dg_linear(branch_on_three(inputs[0]), weight, dg_select(weight, 1, 0));
    outputs[0] = dg_masked_select(hidden, dg_gt(hidden, dg_float(0)));
}

static subject compiled_layer(const dg_options *options)
{
    subject f = compile_model(model_of(layer, 1, dg_freeze(sample(20, 8))), options);
    assert_ok(dg_prepare(f.function, INPUTS(bounded(sample(4, 8), 1, 9))));
    return f;
}

TEST(an_artifact_serves_the_same_sizes_and_no_others)
{
    subject f = reloaded(reloaded(compiled_layer(OPTIONS(.cover = true))));
    for (int n = 1; n <= 9; n++) {
        assert_ok(call(f, sample(n, 8)));
        assert_int_equal(dg_last_call()->variant, n == 3);
    }
    assert_int_equal(compiles(f), 0);
    assert_status(call(f, sample(10, 8)), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_status(call(f, sample(4, 7)), DG_ERROR_RECOMPILE);
    assert_contains(dg_last_error()->message, "`x0[1]` == 8 is false");
    const dg_variant_info *info = dg_function_variant(f.function, 1);
    assert_string_equal(expressions(&info->guards), "`x0[1]` == 8; `x0[0]` == 3");
    assert_string_equal(info->guards.items[1]->where, where_it_branches);
    assert_status(dg_refresh(f.function), DG_ERROR_UNSUPPORTED);
}

TEST(an_artifact_copies_an_input_in_another_layout)
{
    subject f = compile_unary(doubled, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(2, 3)));
    assert_ok(call(reloaded(f), dg_transpose(sample(4, 5), 0, 1)));
}

static void close_artifact(void *artifact)
{
    dg_artifact_free(artifact);
}

static dg_artifact *opened(subject f)
{
    dg_artifact *artifact = NULL;
    assert_ok(dg_artifact_load(saved(f), NULL, &artifact));
    arena_defer(scratch(), close_artifact, artifact);
    return artifact;
}

static dg_buffer buffer_of(const dg_tensor *tensor)
{
    dg_buffer buffer = {dg_dtype_of(tensor), dg_rank(tensor), .data = dg_data(tensor)};
    int64_t *strides = ARENA_ARRAY(scratch(), int64_t, DG_MAX_RANK);
    for (int axis = 0; axis < buffer.rank; axis++) {
        buffer.sizes[axis] = dg_size(tensor, axis).value;
        strides[axis] = dg_stride(tensor, axis).value;
    }
    buffer.strides = strides;
    return buffer;
}

/* Calls through the runtime alone. If that succeeds, asserts that eager gives the same. */
static dg_status serve(subject f, dg_artifact *artifact, dg_tensor *const *inputs)
{
    dg_buffer given[2];
    for (int i = 0; i < dg_artifact_get_info(artifact)->input_count; i++)
        given[i] = buffer_of(inputs[i]);
    dg_buffer *output = new_buffers(1);
    dg_status status = dg_artifact_call(artifact, given, output);
    if (status == DG_OK) {
        dg_tensor *wanted = NULL;
        assert_ok(dg_model_run_eager(f.model, inputs, &wanted));
        assert_true(tensors_agree(tensor_over(output), wanted));
    }
    return status;
}

TEST(the_runtime_enforces_the_same_bounds_and_names_the_guard)
{
    subject f = compiled_layer(OPTIONS(.cover = true));
    dg_artifact *artifact = opened(f);
    for (int n = 1; n <= 9; n++)
        assert_ok(serve(f, artifact, INPUTS(sample(n, 8))));
    assert_ok(serve(f, artifact, INPUTS(dg_transpose(sample(8, 5), 0, 1))));

    assert_status(call(f, sample(10, 8)), DG_ERROR_CONSTRAINT_VIOLATION);
    const dg_error *wanted = error_keep(scratch(), dg_last_error());
    assert_status(serve(f, artifact, INPUTS(sample(10, 8))), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_string_equal(dg_last_error()->message, wanted->message);
    assert_string_equal(dg_last_error()->where, wanted->where);
    assert_string_equal(counterexample(), "x0[0]=10");

    assert_status(serve(f, artifact, INPUTS(sample(4, 7))), DG_ERROR_RECOMPILE);
    assert_contains(dg_last_error()->message, "`x0[1]` == 8 is false at x0[1]=7");
    assert_status(serve(f, artifact, INPUTS(sample(4))), DG_ERROR_SHAPE);
    assert_status(serve(f, artifact, INPUTS(dg_gt(sample(4, 8), dg_float(0)))), DG_ERROR_DTYPE);
}

static void product(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_mul(inputs[0], inputs[1]);
}

TEST(the_runtime_checks_shared_dims_and_fixed_sizes)
{
    dg_model *model = model_of(product, 2, NULL);
    assert_ok(dg_model_describe_input(model, 0, "a", DG_FLOAT32, "n, 3"));
    assert_ok(dg_model_describe_input(model, 1, "b", DG_FLOAT32, "n, 3"));
    subject f = compile_model(model, OPTIONS(DIMS("n=0:9")));
    assert_ok(dg_prepare(f.function, NULL));
    dg_artifact *artifact = opened(f);
    assert_string_equal(dg_artifact_get_info(artifact)->inputs[1]->dims[0], "n");
    assert_ok(serve(f, artifact, INPUTS(sample(0, 3), sample(0, 3))));
    assert_status(serve(f, artifact, INPUTS(sample(2, 3), sample(1, 3))), DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "'n' is 2 at a[0] but 1 at b[0]");
    assert_status(serve(f, artifact, INPUTS(sample(2, 3), sample(2, 1))), DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "b[1] is 1, not 3");

    dg_buffer inputs[] = {buffer_of(sample(2, 3)), buffer_of(sample(2, 3))};
    dg_buffer *output = new_buffers(1);
    assert_ok(dg_artifact_call(artifact, inputs, output));
    int64_t before = allocations_made();
    assert_ok(dg_artifact_call(artifact, inputs, output));
    assert_int_equal(allocations_made(), before);
}

TEST(the_runtime_takes_a_number_as_a_buffer_of_rank_0)
{
    subject f = compile_model(model_of(product, 2, NULL), OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(4), dg_integer(3)));
    assert_ok(serve(f, opened(f), INPUTS(sample(6), dg_integer(-5))));
    assert_ok(call(f, sample(4), sample(4)));
    dg_artifact *artifact = NULL;
    assert_status(dg_artifact_load(saved(f), NULL, &artifact), DG_ERROR_UNSUPPORTED);
}

TEST(what_cannot_be_saved_is_refused)
{
    const char *path = temporary_file("old", "old", 3);
    subject f = compile_model(model_of(layer, 1, sample(20, 8)), NULL);
    assert_status(dg_function_save(f.function, path), DG_ERROR_ARGUMENT);
    assert_ok(call(f, sample(4, 8)));
    assert_status(dg_function_save(f.function, path), DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "dg_freeze");
    assert_string_equal(file_contents(path), "old");
}

static void expect_refused(const char *path, const unsigned char *bytes, size_t size)
{
    file_write(path, &(file_bytes){bytes, size}, 1);
    dg_model *model = NULL;
    assert_int_equal(dg_status_exit_code(dg_model_load(path, &model)), 3);
    dg_artifact *artifact = NULL;
    assert_int_equal(dg_status_exit_code(dg_artifact_load(path, NULL, &artifact)), 3);
}

TEST(a_cut_or_flipped_artifact_is_refused)
{
    const char *path = saved(compiled_layer(OPTIONS(.cover = true)));
    file_bytes whole = file_map(scratch(), path);
    unsigned char *bytes = arena_copy(scratch(), whole.data, whole.size);
    rng random = {1};
    for (int i = 0; i < 200; i++) {
        size_t place = i < 64 ? (size_t)i : (size_t)rng_between(&random, 0, whole.size - 1);
        unsigned char bit = (unsigned char)(1 << rng_between(&random, 0, 7));
        expect_refused(path, bytes, place);
        bytes[place] ^= bit;
        expect_refused(path, bytes, whole.size);
        bytes[place] ^= bit;
    }
}

TEST(code_for_another_cpu_is_saved_but_not_run)
{
    const char *other = rt_cpu_missing_feature("x86_64") ? "x86-64-v3" : "aarch64";
    subject f = reloaded(compiled_layer(OPTIONS(.cover = true, .target = other)));
    assert_status(call(f, sample(4, 8)), DG_ERROR_DEVICE);
    dg_artifact *artifact = NULL;
    assert_status(dg_artifact_load(saved(f), NULL, &artifact), DG_ERROR_DEVICE);
    /* No CPU has both AMD's old extension and Intel's new one. */
    assert_non_null(rt_cpu_missing_feature("x86_64 xop avx512fp16"));
}

static dg_tensor *negates_a_row_and_a_column(dg_tensor *x)
{
    dg_neg_(dg_select(x, 0, 1));
    return dg_clone(dg_neg_(dg_select(x, 1, 2)));
}

TEST(an_artifact_stores_the_views_that_it_changes_in_any_layout)
{
    subject f = compile_unary(negates_a_row_and_a_column, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(dg_prepare(f.function, INPUTS(sample(2, 3))));
    dg_tensor *x = dg_transpose(sample(5, 4), 0, 1);
    dg_tensor *wanted = dg_clone(x);
    negates_a_row_and_a_column(wanted);
    dg_buffer input = buffer_of(x);
    assert_ok(dg_artifact_call(opened(f), &input, new_buffers(1)));
    assert_true(tensors_agree(x, wanted));
}

TEST(a_loaded_artifact_needs_its_file_no_more_and_nothing_is_written_over_it)
{
    service *served = service_new(NULL);
    assert_true(service_answers(served, 0));
    const char *path = temporary_file("model.dimguard", "", 0);
    dg_buffer input = {DG_FLOAT32, 2, {1, 64}, .data = dg_data(served->inputs[0])};
    dg_buffer *output = new_buffers(1);
    for (int shares = 0; shares < 2; shares++) {
        assert_ok(dg_function_save(served->function, path));
        dg_artifact *artifact = NULL;
        dg_artifact_options options = {sizeof options, .share_weights = shares};
        assert_ok(dg_artifact_load(path, &options, &artifact));
        assert_int_equal(strstr(file_contents("/proc/self/maps"), path) != NULL, shares);
        assert_status(dg_tensor_save(served->weight, path), DG_ERROR_UNWRITABLE);
        assert_status(dg_report_save("a report", path), DG_ERROR_UNWRITABLE);
        if (!shares)
            assert_int_equal(truncate(path, 0), 0);
        assert_ok(dg_artifact_call(artifact, &input, output));
        assert_true(service_is_right(served, 0, output->data));
        dg_artifact_free(artifact);
    }
    dg_model *model = NULL;
    dg_load_options options = {sizeof options, .onnx_only = true};
    assert_status(dg_model_load_with(path, &options, &model), DG_ERROR_UNSUPPORTED);
    assert_contains(dg_last_error()->message, "a dimguard artifact");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_artifact_serves_the_same_sizes_and_no_others),
        cmocka_unit_test(an_artifact_copies_an_input_in_another_layout),
        cmocka_unit_test(the_runtime_enforces_the_same_bounds_and_names_the_guard),
        cmocka_unit_test(the_runtime_checks_shared_dims_and_fixed_sizes),
        cmocka_unit_test(the_runtime_takes_a_number_as_a_buffer_of_rank_0),
        cmocka_unit_test(what_cannot_be_saved_is_refused),
        cmocka_unit_test(a_cut_or_flipped_artifact_is_refused),
        cmocka_unit_test(code_for_another_cpu_is_saved_but_not_run),
        cmocka_unit_test(an_artifact_stores_the_views_that_it_changes_in_any_layout),
        cmocka_unit_test(a_loaded_artifact_needs_its_file_no_more_and_nothing_is_written_over_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
