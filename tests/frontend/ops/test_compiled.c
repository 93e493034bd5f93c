/* Every op's samples, compiled with all dims symbolic, against eager at several sizes. */
#include <dimguard/dimguard.h>

#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

typedef struct subject {
    sample_call call;
    int result_count;
} subject;

static void body(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const subject *tested = user;
    CATCH(frame)
        return;
    dg_tensors results = sample_apply(&tested->call, inputs);
    for (int i = 0; i < tested->result_count; i++)
        outputs[i] = results.items[i < results.count ? i : 0];
}

static int64_t longer(int64_t size)
{
    return size > 1 ? size + 7 : size;
}

static int64_t single(int64_t size)
{
    return size > 2 ? size : 1;
}

static int64_t emptied(int64_t size)
{
    return size == 2 ? 0 : size;
}

/* Both accept the inputs and agree, or both refuse them. */
static void compare(dg_model *model, dg_function *function, const sample *one,
                    int64_t (*resize)(int64_t size))
{
    sample_call call = sample_parse(one, resize);
    const char *label = arena_format(scratch(), "%s(%s)", one->op->name, call.spelled);
    int count = dg_model_get_info(model)->output_count;
    dg_tensor **wanted = ARENA_ARRAY(scratch(), dg_tensor *, count);
    dg_tensor **got = ARENA_ARRAY(scratch(), dg_tensor *, count);
    bool is_valid = dg_model_run_eager(model, call.tensors.items, wanted) == DG_OK;
    dg_status status = dg_call(function, call.tensors.items, got);
    if (is_valid != (status == DG_OK) || status == DG_ERROR_INTERNAL)
        fail_msg("%s is %svalid, and compiled it gives %s: %s", label, is_valid ? "" : "not ",
                 dg_status_name(status), dg_last_error()->message);
    for (int i = 0; is_valid && i < count; i++)
        assert_spelled_alike(spell_tensor(got[i]), spell_tensor(wanted[i]), label);
}

/* Only these ops mean something else at other sizes. */
static bool may_branch(const op_def *op)
{
    const char *name = arena_format(scratch(), " %s ", op_short_name(op));
    return strstr(" chunk split squeeze unbind view view_as ", name) != NULL;
}

static void check_sample(const sample *one)
{
    CATCH(frame)
        raise_again();
    assert_ok(dg_scope_begin());
    subject tested = {.call = sample_parse(one, NULL)};
    tested.result_count = sample_apply(&tested.call, tested.call.tensors.items).count;
    dg_model *model = NULL;
    dg_function *function = NULL;
    dg_options options = {.size = sizeof options, .policy = DG_POLICY_DYNAMIC, .threads = 1};
    assert_ok(dg_model_new(body, tested.call.tensors.count, tested.result_count, &tested, &model));
    assert_ok(dg_compile(model, &options, &function));

    compare(model, function, one, NULL);
    if (!may_branch(one->op))
        assert_int_equal(dg_function_variant(function, 0)->guards.count, 0);
    compare(model, function, one, longer);
    compare(model, function, one, single);
    compare(model, function, one, emptied);
    dg_function_free(function);
    dg_model_free(model);
    dg_scope_end();
}

TEST(compiled_samples_equal_eager_ones)
{
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++)
        check_sample(&samples.items[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(compiled_samples_equal_eager_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
