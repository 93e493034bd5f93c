/* Each of the library's allocations fails in turn: alone, and then with all that follow it.
 * DIMGUARD_SOAK=1 tries every one even where a stage has thousands. */
#include <stdlib.h>

#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/support/allocations.h"
#include "tests/support/files.h"

#define TRIALS_A_STAGE 150

/* Returns from the caller if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        dg_status failure = call;                                                                  \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

/* What a stage starts from, and what it makes. It uses only the public API. */
typedef struct fixture {
    const char *folder;
    const char *artifact_path;
    const char *array_path;
    dg_model *model;
    dg_tensor *x;
    dg_tensor *wanted;
    dg_function *compiled;

    dg_model *made_model;
    dg_function *made_function;
    dg_artifact *made_artifact;
    dg_buffer made_buffer;
    dg_tensor *answer; /* If it gives one. */
} fixture;

typedef dg_status (*stage)(fixture *);

static const dg_options *options_of(const fixture *s)
{
    static dg_options options;
    static const char *const dims[] = {"x0[0]=1:9"};
    options =
        *OPTIONS(.dims = dims, .dim_count = 1, .cover = true, .threads = 1, .cache_dir = s->folder);
    return &options;
}

static dg_status run_eagerly(fixture *s)
{
    return dg_model_run_eager(s->model, &s->x, &s->answer);
}

/* A compile that fails must leave the function usable: `recover` calls it again. */
static dg_status compile_and_call(fixture *s)
{
    TRY(dg_compile(s->model, options_of(s), &s->made_function));
    return dg_call(s->made_function, &s->x, &s->answer);
}

static dg_status call_with_a_copied_input(fixture *s)
{
    dg_tensor *strided = dg_transpose(dg_contiguous(dg_transpose(s->x, 0, 1)), 0, 1);
    return dg_call(s->compiled, &strided, &s->answer);
}

static dg_status explain_a_violation(fixture *s)
{
    const dg_proof *proof = NULL;
    TRY(dg_compile(s->model, OPTIONS(DIMS("x0[0]=1:9")), &s->made_function));
    dg_status status = dg_prove(s->made_function, &s->x, &proof);
    dg_function_free(s->made_function);
    s->made_function = NULL;
    return status == DG_ERROR_CONSTRAINT_VIOLATION ? DG_OK : status;
}

static dg_status report(fixture *s)
{
    const char *page = NULL;
    dg_report_options options = {.size = sizeof options, .format = DG_FORMAT_HTML};
    TRY(dg_report_guards(s->compiled, &options, &page));
    options.format = DG_FORMAT_JSON;
    return dg_report_guards(s->compiled, &options, &page);
}

static dg_status save_and_load(fixture *s)
{
    TRY(dg_function_save(s->compiled, s->artifact_path));
    TRY(dg_model_load(s->artifact_path, &s->made_model));
    TRY(dg_compile(s->made_model, NULL, &s->made_function));
    return dg_call(s->made_function, &s->x, &s->answer);
}

static dg_status serve(fixture *s)
{
    TRY(dg_artifact_load(s->artifact_path, NULL, &s->made_artifact));
    dg_buffer input = {DG_FLOAT32, 2, {4, 8}, .data = dg_data(s->x)};
    TRY(dg_artifact_call(s->made_artifact, &input, &s->made_buffer));
    s->answer = tensor_over(&s->made_buffer);
    return dg_tensor_status(s->answer);
}

static dg_status write_and_read_an_array(fixture *s)
{
    TRY(dg_tensor_save(s->wanted, s->array_path));
    s->answer = dg_tensor_load(s->array_path);
    return dg_tensor_status(s->answer);
}

static dg_status prove_an_onnx_file(fixture *s)
{
    TRY(dg_model_load(TESTS_FOLDER "/frontend/onnx/mixed.onnx", &s->made_model));
    TRY(dg_compile(s->made_model, NULL, &s->made_function));
    const dg_proof *proof = NULL;
    return dg_prove(s->made_function, NULL, &proof);
}

static void recover(fixture *s, stage run)
{
    if (run == compile_and_call && s->made_function)
        assert_ok(dg_call(s->made_function, &s->x, &s->answer));
    else
        s->answer = NULL;
}

/* What is live, once the thread's latest error is a known one. */
static int64_t settled(void)
{
    assert_status(dg_refresh(NULL), DG_ERROR_ARGUMENT);
    return allocations_live();
}

/* Gives the allocations that the stage asked for. */
static int64_t attempt(const fixture *start, stage run, int64_t successes, int64_t failures)
{
    CATCH(frame)
        raise_again();
    fixture s = *start;
    assert_ok(dg_scope_begin());
    int64_t before = allocations_made();
    allocations_fail(successes, failures);
    dg_status status = run(&s);
    allocations_fail(0, 0);
    int64_t made = allocations_made() - before;
    /* A failure can go unnoticed, as when the cache cannot be read. */
    if (status != DG_OK && (status != DG_ERROR_MEMORY || failures == 0))
        fail_msg("allocation %d: %s", (int)successes, dg_last_error()->message);
    if (status != DG_OK)
        recover(&s, run);
    assert_true(!s.answer || tensors_agree(s.answer, s.wanted));
    dg_scope_end();
    dg_buffer_release(&s.made_buffer);
    dg_artifact_free(s.made_artifact);
    dg_function_free(s.made_function);
    dg_model_free(s.made_model);
    return made;
}

static void fail_each(const fixture *start, stage run)
{
    attempt(start, run, 0, 0);
    int64_t count = attempt(start, run, 0, 0);
    int64_t live = settled();
    int64_t stride = getenv("DIMGUARD_SOAK") ? 1 : 1 + count / TRIALS_A_STAGE;
    print_message("%d allocations, in strides of %d\n", (int)count, (int)stride);
    assert_true(count > 0);
    for (int64_t n = 0; n < count; n += stride) {
        for (int lasts = 0; lasts < 2; lasts++) {
            attempt(start, run, n, lasts ? INT64_MAX : 1);
            if (settled() != live)
                fail_msg("failing allocation %d leaks %d", (int)n, (int)(settled() - live));
        }
    }
    attempt(start, run, 0, 0);
}

static void layer(dg_tensor *const *inputs, dg_tensor **outputs, void *weight)
{
    outputs[0] = dg_matmul(branch_on_three(inputs[0]), weight);
}

static const fixture *prepared(void)
{
    fixture *s = ARENA_NEW(scratch(), fixture);
    s->folder = temporary_folder();
    s->artifact_path = arena_format(scratch(), "%s/model.dimguard", s->folder);
    s->array_path = arena_format(scratch(), "%s/y.npy", s->folder);
    s->model = model_of(layer, 1, dg_freeze(sample(8, 2)));
    s->x = sample(4, 8);
    assert_ok(dg_model_run_eager(s->model, &s->x, &s->wanted));
    s->compiled = compile_model(s->model, options_of(s)).function;
    assert_ok(dg_prepare(s->compiled, &s->x));
    assert_ok(dg_function_save(s->compiled, s->artifact_path));
    return s;
}

#define STAGE_TEST(name)                                                                           \
    TEST(failing_to_##name)                                                                        \
    {                                                                                              \
        fail_each(prepared(), name);                                                               \
    }

STAGE_TEST(run_eagerly)
STAGE_TEST(compile_and_call)
STAGE_TEST(call_with_a_copied_input)
STAGE_TEST(explain_a_violation)
STAGE_TEST(report)
STAGE_TEST(save_and_load)
STAGE_TEST(serve)
STAGE_TEST(write_and_read_an_array)
STAGE_TEST(prove_an_onnx_file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failing_to_run_eagerly),
        cmocka_unit_test(failing_to_compile_and_call),
        cmocka_unit_test(failing_to_call_with_a_copied_input),
        cmocka_unit_test(failing_to_explain_a_violation),
        cmocka_unit_test(failing_to_report),
        cmocka_unit_test(failing_to_save_and_load),
        cmocka_unit_test(failing_to_serve),
        cmocka_unit_test(failing_to_write_and_read_an_array),
        cmocka_unit_test(failing_to_prove_an_onnx_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
