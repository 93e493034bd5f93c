/* Looking at guards, proofs and recompiles through the C API and the environment. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "frontend/tensor/tensor.h"
#include "jit/inspect/record_sizes.h"
#include "tests/jit/harness.h"
#include "tests/jit/models.h"
#include "tests/support/files.h"

static subject named_n(dg_tensor *x, dg_model_fn body, const dg_options *options)
{
    dg_model *model = model_of(body, 1, NULL);
    assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "n"));
    subject f = compile_model(model, options);
    assert_ok(dg_prepare(f.function, x ? &x : NULL));
    return f;
}

static void ladder(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    dg_int n = dg_size(inputs[0], 0);
    int rung = dg_int_gt(n, 4);
    rung += dg_int_gt(n, 8);
    outputs[0] = dg_add(dg_narrow(inputs[0], 0, 0, 2), dg_integer(rung));
}

#define DYNAMIC OPTIONS(.policy = DG_POLICY_DYNAMIC)

TEST(a_guard_that_others_imply_is_dropped)
{
    const dg_variant_info *info =
        dg_function_variant(named_n(sample(9), ladder, DYNAMIC).function, 0);
    assert_string_equal(expressions(&info->guards), "n >= 9");
    assert_contains(info->guards.items[0]->where, "test_inspect.c:");
    assert_string_equal(expressions(&info->dropped), "n >= 5");
    assert_string_equal(info->dropped.items[0]->implied_by, "n >= 9");
}

TEST(what_the_bounds_decide_is_listed_on_request)
{
    subject f = named_n(NULL, ladder, OPTIONS(DIMS("n=2:4")));
    assert_int_equal(dg_function_variant(f.function, 0)->guards.count, 0);
    const dg_guard_list *settled = NULL;
    assert_ok(dg_function_settled(f.function, 0, &settled));
    assert_string_equal(expressions(settled), "n <= 4; n >= 2");
    assert_string_equal(settled->items[0]->implied_by, "2 <= n <= 4");
    assert_status(dg_function_settled(f.function, 1, &settled), DG_ERROR_ARGUMENT);
}

TEST(coverage_names_a_size_that_is_missed)
{
    subject f = named_n(sample(3), ladder, DYNAMIC);
    const dg_coverage *coverage = NULL;
    const int64_t missed[] = {5, 9};
    for (int i = 0; i < COUNT_OF(missed); i++) {
        assert_ok(dg_function_coverage(f.function, &coverage));
        assert_false(coverage->covered);
        assert_int_equal(coverage->missed.sizes[0], missed[i]);
        assert_ok(call(f, sample(missed[i])));
    }
    assert_ok(dg_function_coverage(f.function, &coverage));
    assert_true(coverage->covered);
}

static const dg_explanation *explain(subject f, int64_t n)
{
    const dg_explanation *explanation = NULL;
    assert_ok(dg_function_explain(f.function, &(dg_dim_sizes){1, WORDS("n"), &n}, &explanation));
    return explanation;
}

TEST(sizes_are_explained_without_a_call)
{
    subject f = named_n(sample(3), ladder, DYNAMIC);
    assert_ok(call(f, sample(9)));
    assert_int_equal(explain(f, 20)->variant, 1);
    assert_int_equal(explain(f, 6)->variant, -1);
    assert_string_equal(explain(f, 6)->failed[0]->expr, "n <= 4");
    assert_string_equal(explain(f, 6)->failed[1]->expr, "n >= 9");
    assert_string_equal(explain(f, 1)->unmet->expr, "n >= 2");
    assert_int_equal(compiles(f), 2);
}

TEST(a_proof_gives_shapes_and_worst_case_memory_without_code)
{
    dg_model *model = model_of(joined, 2, NULL);
    assert_ok(dg_model_describe_input(model, 0, NULL, DG_FLOAT32, "past, 8"));
    assert_ok(dg_model_describe_input(model, 1, NULL, DG_FLOAT32, "s, 8"));
    subject f =
        compile_model(model, OPTIONS(DIMS("past=0:15", "s=1:16"), ASSUME("past + s <= 16")));
    const dg_proof *proof = NULL;
    assert_ok(dg_prove(f.function, NULL, &proof));
    const dg_variant_info *info = proof->variants[0];
    assert_string_equal(info->outputs[0]->dims[0], "past + s");
    assert_int_equal(info->outputs[0]->sizes[1], 8);
    assert_int_equal(info->output_bytes, 16 * 8 * sizeof(float));
    assert_int_equal(compiles(f), 0);

    assert_ok(dg_prove(compile_model(model, DYNAMIC).function, NULL, &proof));
    assert_int_equal(proof->variants[0]->output_bytes, -1);
}

TEST(listings_show_the_guard_function_and_the_proofs)
{
    subject f = named_n(NULL, ladder, OPTIONS(DIMS("n=2:20"), .cover = true));
    const char *listing = NULL;
    assert_ok(dg_function_listing(f.function, DG_LISTING_GUARD_IR, &listing));
    assert_contains(listing, "icmp");
    assert_ok(dg_function_listing(f.function, DG_LISTING_PROOFS, &listing));
    assert_contains(listing,
                    "; Some variant accepts every declared size.\n(push)\n(declare-fun n!0");
    assert_null(strstr(listing, "(assert false)"));
}

static void note_compile(const dg_variant_info *info, void *notes)
{
    assert_true(info->seconds.total >= info->seconds.llvm && info->seconds.llvm > 0);
    VEC_PUSH(scope_arena(), (string_vec *)notes, info->reason);
}

TEST(a_callback_hears_of_each_compile)
{
    string_vec reasons = {0};
    subject f = named_n(sample(3), ladder, OPTIONS(.on_compile = note_compile, .user = &reasons));
    assert_ok(call(f, sample(3)));
    assert_ok(call(f, sample(4)));
    assert_int_equal(reasons.count, 2);
    assert_null(reasons.items[0]);
    assert_string_equal(reasons.items[1], "n == 3 is false at n=4");
}

TEST(the_environment_can_ask_for_a_log_and_a_record)
{
    const char *log = temporary_file("log", "", 0);
    const char *record = temporary_file("sizes.jsonl", "", 0);
    setenv("DIMGUARD_LOG", "recompiles,guards", 1);
    setenv("DIMGUARD_RECORD", record, 1);
    int terminal = dup(STDERR_FILENO);
    int file = open(log, O_WRONLY | O_CREAT, 0600);
    ENSURE(terminal >= 0 && file >= 0);
    dup2(file, STDERR_FILENO);
    subject f = named_n(sample(3), ladder, NULL);
    dg_status status = call(f, sample(3));
    status = status ? status : call(f, sample(6));
    dup2(terminal, STDERR_FILENO);
    close(terminal);
    close(file);
    unsetenv("DIMGUARD_LOG");
    unsetenv("DIMGUARD_RECORD");
    assert_ok(status);
    assert_contains(file_contents(log), "because n == 3 is false at n=6\n");
    assert_contains(file_contents(log), "dimguard guards: variant 1 guards n <= 8  (");
    assert_contains(file_contents(log), "tests/jit/test_inspect.c:");
    const char *tag = record_tag(scratch(), f.function);
    assert_string_equal(file_contents(record),
                        arena_format(scratch(),
                                     "{\"n\": 3, \"dimguard.model\": \"%s\"}\n"
                                     "{\"n\": 6, \"dimguard.model\": \"%s\"}\n",
                                     tag, tag));
}

TEST(sizes_without_names_or_values_are_refused)
{
    subject f = named_n(sample(3), ladder, OPTIONS(DIMS("n=2:4")));
    const int64_t three = 3;
    const dg_dim_sizes wrong[] = {
        {1, NULL, &three}, {1, WORDS(NULL), &three}, {1, WORDS("n"), NULL}, {-1, NULL, NULL}};
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        const dg_explanation *explanation = NULL;
        const char *report = NULL;
        dg_report_options asking = {
            .size = sizeof asking, .questions = &wrong[i], .question_count = 1};
        assert_status(dg_function_admits(f.function, &wrong[i]), DG_ERROR_ARGUMENT);
        assert_status(dg_function_explain(f.function, &wrong[i], &explanation), DG_ERROR_ARGUMENT);
        assert_status(dg_report_guards(f.function, &asking, &report), DG_ERROR_ARGUMENT);
    }
}

TEST(a_backward_pass_is_no_call_to_record)
{
    const char *record = temporary_file("sizes.jsonl", "", 0);
    setenv("DIMGUARD_RECORD", record, 1);
    dg_tensor *y = NULL;
    dg_function *function = compile_unary(doubled, NULL).function;
    dg_status status = dg_call(function, INPUTS(dg_set_requires_grad(sample(1), true)), &y);
    unsetenv("DIMGUARD_RECORD");
    assert_ok(status);
    assert_ok(dg_backward(y, NULL));
    assert_string_equal(file_contents(record),
                        arena_format(scratch(), "{\"x0[0]\": 1, \"dimguard.model\": \"%s\"}\n",
                                     record_tag(scratch(), function)));
}

TEST(two_models_written_in_c_each_read_their_own_calls_from_a_record)
{
    const char *record = temporary_file("sizes.jsonl", "", 0);
    setenv("DIMGUARD_RECORD", record, 1);
    subject both[] = {compile_unary(doubled, NULL), compile_unary(doubled, NULL)};
    unsetenv("DIMGUARD_RECORD");
    for (int i = 0; i < COUNT_OF(both); i++)
        assert_ok(call(both[i], sample(5 + i)));
    for (int i = 0; i < COUNT_OF(both); i++) {
        const dg_stream *stream = NULL;
        assert_ok(dg_stream_load(both[i].function, record, &stream));
        assert_int_equal(stream->call_count, 1);
        assert_int_equal(stream->sizes[0], 5 + i);
    }
}

TEST(coverage_knows_that_a_number_may_be_negative)
{
    subject f =
        compile_model(model_of(added, 2, NULL), OPTIONS(DIMS("x0[0]=1:4"), ASSUME("x1 < 0")));
    assert_ok(call(f, sample(2), dg_integer(-3)));
    const dg_coverage *coverage = NULL;
    assert_ok(dg_function_coverage(f.function, &coverage));
    assert_false(coverage->covered);
    assert_int_equal(coverage->missed.sizes[1], -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guard_that_others_imply_is_dropped),
        cmocka_unit_test(what_the_bounds_decide_is_listed_on_request),
        cmocka_unit_test(coverage_names_a_size_that_is_missed),
        cmocka_unit_test(sizes_are_explained_without_a_call),
        cmocka_unit_test(a_proof_gives_shapes_and_worst_case_memory_without_code),
        cmocka_unit_test(listings_show_the_guard_function_and_the_proofs),
        cmocka_unit_test(a_callback_hears_of_each_compile),
        cmocka_unit_test(the_environment_can_ask_for_a_log_and_a_record),
        cmocka_unit_test(sizes_without_names_or_values_are_refused),
        cmocka_unit_test(a_backward_pass_is_no_call_to_record),
        cmocka_unit_test(two_models_written_in_c_each_read_their_own_calls_from_a_record),
        cmocka_unit_test(coverage_knows_that_a_number_may_be_negative),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
