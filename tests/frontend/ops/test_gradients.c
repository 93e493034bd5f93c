/* Every op's gradient in float64, against PyTorch's recorded one and against finite differences. */
#include <math.h>

#include <dimguard/autograd.h>

#include "base/dtype.h"
#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

static bool is_float(const dg_tensor *tensor)
{
    return dtype_is_float(tensor->dtype);
}

/* The sample with its float tensors as float64. */
static sample_call parse_wide(const sample *one)
{
    sample_call call = sample_parse(one, NULL);
    for (dg_tensor **each = call.tensors.items; each < call.tensors.items + call.tensors.count;
         each++)
        *each = is_float(*each) ? dg_to(*each, DG_FLOAT64) : *each;
    return call;
}

static void for_each_sample(void (*check)(const sample *one, map *context), map *context)
{
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++) {
        assert_ok(dg_scope_begin());
        check(&samples.items[i], context);
        if (dg_scope_end() != DG_OK)
            fail_msg("%s: %s", sample_label(&samples.items[i]), dg_last_error()->message);
    }
}

static void check_stated(const sample *one, map *context)
{
    (void)context;
    sample_call call = sample_parse(one, NULL);
    const op_def *op = one->op;
    if (weighted_sum(sample_apply(&call, call.tensors.items)) && !op->gradient && !op->compose &&
        !why_no_gradient(op))
        fail_msg("%s gives floats, and has neither a gradient nor a reason to have none", op->name);
    assert_false(op->gradient && why_no_gradient(op));
}

TEST(each_float_op_has_a_gradient_or_a_reason)
{
    for_each_sample(check_stated, NULL);
}

/* `saved` has a 1 for each tensor, and then each result, that PyTorch keeps for this gradient. The
 * others count as changed in place, so that reading one is an error. */
static dg_tensor *gradient_from_saved(const sample *one, int wanted, const char *saved)
{
    sample_call call = parse_wide(one);
    dg_tensor **leaves = sample_leaves(&call, call.tensors.items);
    dg_tensors results = sample_apply(&call, leaves);
    dg_tensor *sum = weighted_sum(results);
    assert_int_equal(strlen(saved), call.tensors.count + results.count);
    for (int i = 0; saved[i]; i++) {
        dg_tensor *tensor =
            i < call.tensors.count ? leaves[i] : results.items[i - call.tensors.count];
        tensor->storage->version += saved[i] == '0';
    }
    return dg_gradients(sum, NULL, DG_TENSORS(leaves[wanted])).items[0];
}

static void check_recorded(const sample *one, map *recorded)
{
    char *rest = map_get_string(recorded, sample_label(one));
    sample_call call = sample_parse(one, NULL);
    if (why_no_gradient(one->op) || !weighted_sum(sample_apply(&call, call.tensors.items)))
        return;
    for (int i = 0; i < call.tensors.count; i++) {
        if (!is_float(call.tensors.items[i]))
            continue;
        if (!rest)
            raise_error(DG_ERROR_ARGUMENT, "%s is not recorded yet", sample_label(one));
        dg_tensor *got = gradient_from_saved(one, i, strsep(&rest, ":"));
        if (dg_tensor_status(got) != DG_OK)
            return;
        assert_spelled_alike(spell_tensor(got), strsep(&rest, " "), sample_label(one));
    }
}

TEST(gradients_are_those_of_pytorch_and_read_only_what_it_saves)
{
    map recorded = recorded_lines("recorded_gradients.txt");
    for_each_sample(check_recorded, &recorded);
}

static double *elements_of(const dg_tensor *tensor)
{
    return tensor->plain.data;
}

/* NaN if a result has been rounded to fewer bits, which leaves no slope to measure. */
static double sum_at(const sample_call *call)
{
    assert_ok(dg_scope_begin());
    dg_tensors results = sample_apply(call, call->tensors.items);
    dg_tensor *sum = weighted_sum(results);
    double value = sum && results.items[0]->dtype == DG_FLOAT64 ? *elements_of(sum) : NAN;
    assert_ok(dg_scope_end());
    return value;
}

/* Moves the float elements off ties and steps, and in later attempts into narrower domains. */
static void move_to_smooth_ground(const sample_call *call, int attempt)
{
    rng random = {7};
    for (int i = 0; i < call->tensors.count; i++) {
        const dg_tensor *tensor = call->tensors.items[i];
        for (int64_t k = 0; is_float(tensor) && k < rt_tensor_numel(&tensor->plain); k++) {
            double *element = &elements_of(tensor)[k];
            *element += rng_uniform(&random, 0.01, 0.03);
            if (attempt > 0)
                *element = fabs(*element) / 4 + (attempt - 1);
        }
    }
}

static void compare_with_differences(const sample *one, const sample_call *call, int wanted)
{
    const double step = 1e-6;
    dg_tensor **leaves = sample_leaves(call, call->tensors.items);
    dg_tensor *sum = weighted_sum(sample_apply(call, leaves));
    dg_tensor *got = dg_gradients(sum, NULL, DG_TENSORS(leaves[wanted])).items[0];
    tensor_expect_valid(got);
    const rt_tensor *input = &call->tensors.items[wanted]->plain;
    int64_t index[DG_MAX_RANK] = {0};
    for (int64_t k = 0; k < rt_tensor_numel(input); k++) {
        double *element = rt_tensor_element(input, index);
        double middle = *element;
        *element = middle + step;
        double rise = sum_at(call);
        *element = middle - step;
        rise -= sum_at(call);
        *element = middle;
        double slope = *(double *)rt_tensor_element(&got->plain, index);
        if (!(fabs(slope - rise / (2 * step)) <= 1e-6 * fmax(1, fabs(slope))))
            fail_msg("%s has the gradient %g at element %d of tensor %d, and the slope %g",
                     sample_label(one), slope, (int)k, wanted, rise / (2 * step));
        rt_next_index((int)input->rank, input->sizes, index);
    }
}

static void check_differences(const sample *one, map *measured)
{
    for (int attempt = 0; attempt < 3 && !why_no_gradient(one->op) && !strchr(one->text, '!');
         attempt++) {
        sample_call call = parse_wide(one);
        move_to_smooth_ground(&call, attempt);
        if (!isfinite(sum_at(&call)))
            continue;
        for (int i = 0; i < call.tensors.count; i++) {
            const dg_tensor *tensor = call.tensors.items[i];
            if (is_float(tensor) && rt_tensor_numel(&tensor->plain) > 0) {
                compare_with_differences(one, &call, i);
                *map_at_string(scratch(), measured, one->op->name) = measured;
            }
        }
        return;
    }
}

TEST(gradients_are_the_slopes_of_their_ops)
{
    map measured = {0};
    for_each_sample(check_differences, &measured);
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++) {
        const op_def *op = samples.items[i].op;
        if (op->gradient && !map_get_string(&measured, op->name))
            fail_msg("%s has no sample at which its slope can be measured", op->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_float_op_has_a_gradient_or_a_reason),
        cmocka_unit_test(gradients_are_those_of_pytorch_and_read_only_what_it_saves),
        cmocka_unit_test(gradients_are_the_slopes_of_their_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
