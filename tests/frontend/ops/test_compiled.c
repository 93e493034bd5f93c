/* Every op's samples and their gradients, compiled with all dims symbolic, against eager at several
 * sizes. */
#include <dimguard/dimguard.h>

#include "base/dtype.h"
#include "frontend/ops/elementwise/pointwise.h"
#include "frontend/trace/trace.h"
#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

typedef struct subject {
    sample_call call;
    bool differentiates;
    int result_count;
} subject;

static int predicates_so_far(void)
{
    return trace_graph() ? sym_predicates(trace_graph()->env)->count : 0;
}

/* What the solver leaves open is an assertion, which `compare` would see fail. */
static void expect_only_assertions(int first_predicate)
{
    for (int i = first_predicate; i < predicates_so_far(); i++) {
        const sym_predicate *predicate = &sym_predicates(trace_graph()->env)->items[i];
        if (predicate->kind != SYM_ASSERTION)
            raise_error(DG_ERROR_INTERNAL, "the gradient needs %s", sym_text(predicate->condition));
    }
}

/* The op's results, and then the gradient for each float tensor if it has one. */
static sample_tensors outputs_of(const subject *tested, dg_tensor *const *inputs)
{
    dg_tensor **leaves = sample_leaves(&tested->call, inputs);
    dg_tensors results = sample_apply(&tested->call, leaves);
    sample_tensors outputs = {0};
    for (int i = 0; i < results.count; i++)
        VEC_PUSH(scratch(), &outputs, dg_detach(results.items[i]));
    sample_tensors floats = {0};
    for (int i = 0; i < tested->call.tensors.count; i++) {
        if (dtype_is_float(leaves[i]->dtype))
            VEC_PUSH(scratch(), &floats, leaves[i]);
    }
    dg_tensor *sum = tested->differentiates ? weighted_sum(results) : NULL;
    if (!sum || !dg_requires_grad(sum))
        return outputs;
    int before = predicates_so_far();
    dg_tensors gradients = dg_gradients(sum, NULL, ((dg_tensors){floats.count, floats.items}));
    expect_only_assertions(before);
    for (int i = 0; i < gradients.count; i++)
        VEC_PUSH(scratch(), &outputs, gradients.items[i]);
    return outputs;
}

static void body(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const subject *tested = user;
    CATCH(frame) {
        scope_note_error();
        return;
    }
    sample_tensors made = outputs_of(tested, inputs);
    for (int i = 0; i < tested->result_count; i++)
        outputs[i] = made.items[i < made.count ? i : 0];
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
    int result_count = is_valid ? sample_apply(&call, call.tensors.items).count : 0;
    for (int i = 0; is_valid && i < count; i++) {
        if (i < result_count)
            assert_spelled_alike(spell_tensor(got[i]), spell_tensor(wanted[i]), label);
        else
            assert_gradients_alike(got[i], wanted[i], label);
    }
}

/* Only these ops mean something else at other sizes, or unroll a loop to differentiate it. */
static bool may_branch(const op_def *op)
{
    const char *name = arena_format(scratch(), " %s ", op_short_name(op));
    return strstr(" chunk split squeeze unbind view view_as logcumsumexp recurrent ", name) != NULL;
}

/* An elementwise op's gradient is made of such ops, whose own samples vary the dtypes and values.
 */
static bool compiles_gradient(const sample *one)
{
    bool is_first = strncmp(one->op->samples, one->text, strlen(one->text)) == 0;
    return !why_no_gradient(one->op) && (is_first || one->op->decompose != pointwise_decompose);
}

static void check_sample(const sample *one)
{
    CATCH(frame)
        raise_again();
    assert_ok(dg_scope_begin());
    subject tested = {sample_parse(one, NULL), compiles_gradient(one), 0};
    tested.result_count = outputs_of(&tested, tested.call.tensors.items).count;
    dg_model *model = NULL;
    dg_function *function = NULL;
    dg_options options = {.size = sizeof options, .policy = DG_POLICY_DYNAMIC, .threads = 1};
    assert_ok(dg_model_new(body, tested.call.tensors.count, tested.result_count, &tested, &model));
    assert_ok(dg_compile(model, &options, &function));

    compare(model, function, one, NULL);
    const dg_variant_info *first = dg_function_variant(function, 0);
    if (!may_branch(one->op) && (!first || first->guards.count > 0))
        fail_msg("%s needs a guard", sample_label(one));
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
