/* Whatever a model asks of its input, a call gives eager's answer or an error, never a stale one.
 */
#include "tests/jit/calls.h"

typedef int64_t (*question)(dg_tensor *x);

static int64_t dtype(dg_tensor *x)
{
    return dg_dtype_of(x);
}

static int64_t rank(dg_tensor *x)
{
    return dg_rank(x);
}

static int64_t stride(dg_tensor *x)
{
    return dg_int_value(dg_stride(x, 0));
}

static int64_t offset(dg_tensor *x)
{
    return dg_int_value(dg_storage_offset(x));
}

static int64_t is_contiguous(dg_tensor *x)
{
    return dg_shares_storage(dg_contiguous(x), x);
}

static int64_t requires_grad(dg_tensor *x)
{
    return dg_requires_grad(x);
}

static int64_t is_leaf(dg_tensor *x)
{
    return dg_is_leaf(x);
}

static int64_t is_inference(dg_tensor *x)
{
    return dg_is_inference(x);
}

static int64_t creation_meta(dg_tensor *x)
{
    return dg_creation_meta_of(x);
}

static int64_t version(dg_tensor *x)
{
    int64_t found = -1;
    (void)dg_version_counter(x, &found);
    return found;
}

static int64_t has_grad_fn(dg_tensor *x)
{
    const char *name = NULL;
    (void)dg_grad_fn(x, &name);
    return name != NULL;
}

static int64_t has_grad(dg_tensor *x)
{
    return dg_grad(x) != NULL;
}

static int64_t gpu(dg_tensor *x)
{
    return dg_gpu_of(x);
}

static void answers(dg_tensor *const *inputs, dg_tensor **outputs, void *asked)
{
    *outputs = dg_integer((*(question *)asked)(inputs[0]));
}

static dg_tensor *made_in_mode(dg_status (*begin)(bool), bool enabled, dg_tensor *base)
{
    assert_ok(begin(enabled));
    dg_tensor *made = base ? dg_view(base, DG_SHAPE(2, 3)) : sample(2, 3);
    assert_ok(dg_mode_end());
    return made;
}

static dg_tensor *with_grad(void)
{
    dg_tensor *x = leaf(sample(2, 3));
    assert_ok(dg_backward(total(x), NULL));
    return x;
}

/* Gives how many kinds of input were refused. */
static int refusals_of(question asked, const dg_options *options)
{
    dg_tensor *inputs[] = {
        sample(2, 3),
        dg_to(sample(2, 3), DG_FLOAT64),
        sample(2, 3, 1),
        dg_t(sample(3, 2)),
        dg_slice(sample(3, 3), 0, 1, 3, 1),
        dg_neg_(sample(2, 3)),
        leaf(sample(2, 3)),
        with_grad(),
        dg_sin(leaf(sample(2, 3))),
        dg_clone(leaf(sample(2, 3))),
        made_in_mode(dg_inference_mode_begin, true, NULL),
        made_in_mode(dg_inference_mode_begin, true, sample(6)),
        made_in_mode(dg_grad_mode_begin, false, sample(6)),
    };
    subject f = compile_model(model_of(answers, 1, (void *)&asked), options);
    int refusals = 0;
    for (int i = 0; i < COUNT_OF(inputs); i++) {
        dg_status status = call(f, inputs[i]);
        assert_int_not_equal(status, DG_ERROR_INTERNAL);
        refusals += status != DG_OK;
    }
    return refusals;
}

TEST(no_answer_outlives_the_input_that_it_was_true_of)
{
    static const struct {
        question asked;
        int refusals;
    } cases[] = {
        {dtype, 0},         {rank, 0},        {stride, 0},       {is_contiguous, 0},
        {requires_grad, 0}, {is_leaf, 0},     {is_inference, 0}, {creation_meta, 0},
        {offset, 1},        {has_grad_fn, 0}, {has_grad, 4},     {version, 13},
        {gpu, 13},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(refusals_of(cases[i].asked, OPTIONS(.policy = DG_POLICY_DYNAMIC)),
                         cases[i].refusals);
        assert_int_equal(refusals_of(cases[i].asked, OPTIONS(DIMS("x0[0]=2:9"))),
                         cases[i].refusals);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_answer_outlives_the_input_that_it_was_true_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
