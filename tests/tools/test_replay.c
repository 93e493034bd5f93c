#include <dimguard/dimguard.h>

#include "frontend/model/model.h"
#include "jit/lifecycle.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

static const char *const dims[] = {"batch", "seq"};
static const int64_t sizes[] = {2, 9, 2, 11, 3, 11, 2, 9};

static dg_tensor *branch_on_batch(dg_tensor *x)
{
    return dg_int_eq(dg_size(x, 0), 3) ? dg_sin(x) : dg_cos(x);
}

static dg_tensor *square(dg_tensor *x)
{
    return dg_mul(x, x);
}

static void end_scope(void *unused)
{
    (void)unused;
    dg_scope_end();
}

/* Also opens a scope for the rest of the test. */
static dg_model *new_model(dg_tensor *(*body)(dg_tensor *), const char *shape)
{
    dg_model *model = NULL;
    assert_ok(dg_model_new_unary(body, &model));
    model_defer(scratch(), model);
    if (shape)
        assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, shape));
    assert_ok(dg_scope_begin());
    arena_defer(scratch(), end_scope, NULL);
    return model;
}

static const dg_stream *new_stream(const char *const *names)
{
    const dg_stream *stream = NULL;
    assert_ok(dg_stream_new(names, 2, sizes, 4, &stream));
    return stream;
}

static void count_progress(const char *policy, int done, int total, void *finished)
{
    (void)policy;
    *(int *)finished += done == total;
}

TEST(compares_the_policies_on_a_model_written_in_c)
{
    dg_model *model = new_model(square, "batch, seq");
    const char *bounds[] = {"batch=1:8", "seq=1:64"};
    dg_options declared = {.size = sizeof declared, .dims = bounds, .dim_count = 2};
    int finished = 0;
    dg_replay_options options = {
        .size = sizeof options, .compare = true, .on_progress = count_progress, .user = &finished};
    const dg_replay *replay = NULL;
    assert_ok(dg_replay_stream(model, &declared, new_stream(dims), &options, &replay));

    assert_int_equal(finished, 4);
    const int compiles[] = {1, 3, 3, 1};
    assert_int_equal(replay->run_count, COUNT_OF(compiles));
    for (int i = 0; i < COUNT_OF(compiles); i++)
        assert_int_equal(replay->runs[i]->compiles, compiles[i]);
    const dg_replay_run *by_size = replay->runs[1];
    assert_string_equal(by_size->policy, "static");
    assert_contains(by_size->calls[1]->reason, "seq == 9");
    assert_int_equal(by_size->calls[3]->variant, 0);
    assert_int_equal(by_size->shapes[0]->calls, 2);
}

static void make_zeros(const dg_dim_sizes *call, dg_tensor **inputs, void *user)
{
    (void)user;
    inputs[0] = dg_tensor_new(DG_FLOAT32, call->count, call->sizes, NULL);
}

TEST(a_model_that_does_not_describe_its_inputs_needs_them_made)
{
    dg_model *model = new_model(branch_on_batch, NULL);
    const dg_stream *stream = new_stream((const char *[]){"x0[0]", "x0[1]"});
    const dg_replay *replay = NULL;
    assert_status(dg_replay_stream(model, NULL, stream, NULL, &replay), DG_ERROR_INPUT);

    dg_replay_options options = {.size = sizeof options, .make_inputs = make_zeros};
    assert_ok(dg_replay_stream(model, NULL, stream, &options, &replay));
    assert_int_equal(replay->suggestion_variants, 2);
    const char *report = NULL;
    assert_ok(dg_report_replay(replay, NULL, &report));
    assert_contains(report, "--dim 'x0[0]=2:3' --dim 'x0[1]=9:11' --cover\n");
    assert_ok(dg_report_guards(replay->function, NULL, &report));
    assert_contains(report, "tests/tools/test_replay.c:");
}

TEST(a_stream_must_have_the_dims_of_the_model)
{
    dg_model *model = new_model(square, "batch, width");
    const dg_replay *replay = NULL;
    assert_status(dg_replay_stream(model, NULL, new_stream(dims), NULL, &replay),
                  DG_ERROR_ARGUMENT);
    assert_contains(dg_last_error()->message, "width");
}

TEST(wrong_arguments_are_errors)
{
    dg_model *model = new_model(square, "batch, seq");
    const dg_stream *stream = NULL;
    const char *report = NULL;
    assert_status(dg_stream_new(dims, 2, sizes, 0, &stream), DG_ERROR_ARGUMENT);
    assert_status(dg_stream_new(dims, 2, (int64_t[]){1, -1}, 1, &stream), DG_ERROR_ARGUMENT);
    assert_status(dg_stream_new((const char *[]){"n", "n"}, 2, sizes, 1, &stream),
                  DG_ERROR_ARGUMENT);
    assert_status(dg_stream_load(NULL, "log.csv", &stream), DG_ERROR_ARGUMENT);
    dg_report_options as_page = {.size = sizeof as_page, .format = DG_FORMAT_HTML};
    assert_status(dg_report_model(model, &as_page, &report), DG_ERROR_ARGUMENT);
    assert_status(dg_report_model(model, NULL, NULL), DG_ERROR_ARGUMENT);
    assert_status(dg_report_error(&(dg_error){.kind = DG_ERROR_SHAPE}, NULL, &report),
                  DG_ERROR_ARGUMENT);
    assert_status(dg_report_replay(NULL, NULL, &report), DG_ERROR_ARGUMENT);
}

TEST(a_view_is_saved_as_its_elements)
{
    new_model(square, NULL);
    const char *path = temporary_file("a.npy", "", 0);
    dg_tensor *rows = dg_reshape(dg_arange(0, 6, 1), DG_SHAPE(2, 3));
    assert_ok(dg_tensor_save(dg_transpose(rows, 0, 1), path));
    int64_t read[6];
    assert_ok(dg_read(dg_tensor_load(path), read, sizeof read));
    assert_memory_equal(read, ((int64_t[]){0, 3, 1, 4, 2, 5}), sizeof read);
    assert_status(dg_tensor_status(dg_tensor_load("/no/such.npy")), DG_ERROR_UNREADABLE);
}

TEST(a_stream_may_name_an_axis_from_the_back)
{
    dg_model *model = new_model(square, "batch, seq");
    const char *bounds[] = {"x[-1]=1:64"};
    dg_options declared = {.size = sizeof declared, .dims = bounds, .dim_count = 1};
    const dg_replay *replay = NULL;
    assert_ok(dg_replay_stream(model, &declared, new_stream((const char *[]){"batch", "x[-1]"}),
                               NULL, &replay));
    assert_string_equal(replay->suggestion[3], "x[-1]=9:11");
}

TEST(no_stream_is_drawn_under_an_assumption_that_is_never_true)
{
    const char *never[] = {"1 > 2"};
    dg_options declared = {.size = sizeof declared, .assumptions = never, .assumption_count = 1};
    dg_function *function = function_open(scratch(), new_model(square, NULL), &declared);
    const dg_stream *stream = NULL;
    assert_status(dg_stream_generate(function, DG_STREAM_UNIFORM, 1, 0, &stream), DG_ERROR_LIMIT);
}

TEST(variants_from_the_cache_get_the_same_advice)
{
    dg_model *model = new_model(square, "batch, seq");
    dg_options declared = {.size = sizeof declared, .cache_dir = temporary_folder()};
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        const dg_replay *replay = NULL;
        const char *report = NULL;
        assert_ok(dg_replay_stream(model, &declared, new_stream(dims), NULL, &replay));
        assert_int_equal(replay->runs[0]->compiles == 0, is_warm);
        assert_ok(dg_report_replay(replay, NULL, &report));
        assert_contains(report, "no recompile:\n  --dim batch=2:3 --dim seq=9:11\n");
    }
}

TEST(a_drawn_stream_meets_several_equations)
{
    const char *related[] = {"n=1:300", "twice=2*n", "thrice=3*n"};
    dg_options declared = {.size = sizeof declared, .dims = related, .dim_count = 3};
    dg_function *function =
        function_open(scratch(), new_model(square, "n, twice, thrice"), &declared);
    const dg_stream *stream = NULL;
    assert_ok(dg_stream_generate(function, DG_STREAM_UNIFORM, 9, 0, &stream));
    for (const int64_t *call = stream->sizes; call < stream->sizes + 27; call += 3)
        assert_true(call[1] == 2 * call[0] && call[2] == 3 * call[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compares_the_policies_on_a_model_written_in_c),
        cmocka_unit_test(a_model_that_does_not_describe_its_inputs_needs_them_made),
        cmocka_unit_test(a_stream_must_have_the_dims_of_the_model),
        cmocka_unit_test(wrong_arguments_are_errors),
        cmocka_unit_test(a_view_is_saved_as_its_elements),
        cmocka_unit_test(a_stream_may_name_an_axis_from_the_back),
        cmocka_unit_test(no_stream_is_drawn_under_an_assumption_that_is_never_true),
        cmocka_unit_test(variants_from_the_cache_get_the_same_advice),
        cmocka_unit_test(a_drawn_stream_meets_several_equations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
