/* Scopes, poison, and what may not be done with a fake tensor. */
#include "frontend/tensor/tensor.h"
#include "tests/jit/harness.h"
#include "tests/jit/models.h"

TEST(a_kept_tensor_outlives_its_scope)
{
    assert_ok(dg_scope_begin());
    dg_tensor *base = dg_tensor_new(DG_INT32, 2, (int64_t[]){2, 2}, (int32_t[]){1, 2, 3, 4});
    dg_tensor *view = dg_keep(dg_transpose(base, 0, 1));
    assert_ok(dg_scope_end());
    int32_t got[4];
    assert_ok(dg_read(view, got, sizeof got));
    assert_memory_equal(got, ((int32_t[]){1, 3, 2, 4}), sizeof got);
    assert_status(dg_read(view, got, sizeof got - 1), DG_ERROR_ARGUMENT);
    dg_release(view);
    assert_status(dg_scope_end(), DG_ERROR_ARGUMENT);
}

TEST(releasing_a_tensor_that_was_not_kept_leaves_it_to_its_scope)
{
    dg_tensor *number = dg_float(2);
    dg_release(dg_keep(number));
    dg_release(number);
    assert_contains(dg_last_error()->message, "no dg_keep holds");
    double value = 0;
    assert_ok(dg_read(number, &value, sizeof value));
    assert_true(value == 2);
}

TEST(the_first_error_sticks_and_is_passed_on)
{
    assert_ok(dg_scope_begin());
    dg_tensor *wrong = dg_add_at("first", sample(2), sample(3));
    dg_tensor *later = dg_reshape(sample(6), DG_SHAPE(dg_int_add(dg_size(wrong, 0), 1)));
    assert_status(dg_tensor_status(dg_size(sample(1), 5).expr ? dg_sin(later) : NULL),
                  DG_ERROR_SHAPE);
    assert_string_equal(dg_last_error()->where, "first");
    assert_status(dg_scope_end(), DG_ERROR_SHAPE);
    assert_string_equal(dg_last_error()->where, "first");
}

TEST(bad_tensors_are_refused)
{
    const int64_t huge = (int64_t)1 << 40;
    const struct {
        dg_tensor *tensor;
        dg_status kind;
    } cases[] = {
        {dg_tensor_new(DG_FLOAT32, 1, (int64_t[]){-1}, NULL), DG_ERROR_SHAPE},
        {dg_tensor_new(DG_FLOAT32, 2, (int64_t[]){huge, huge}, NULL), DG_ERROR_OVERFLOW},
        {dg_tensor_new(DG_FLOAT32, 1, (int64_t[]){huge}, NULL), DG_ERROR_MEMORY},
        {dg_tensor_new(DG_FLOAT32, DG_MAX_RANK + 1, (int64_t[DG_MAX_RANK + 1]){0}, NULL),
         DG_ERROR_LIMIT},
        {dg_tensor_new(DG_FLOAT32, 1, NULL, NULL), DG_ERROR_ARGUMENT},
        {dg_tensor_wrap(DG_FLOAT32, 1, (int64_t[]){2}, NULL, NULL), DG_ERROR_ARGUMENT},
        {dg_tensor_wrap(DG_INT8, 1, (int64_t[]){2}, (int64_t[]){-1}, &(int){0}), DG_ERROR_ARGUMENT},
        {dg_composite(WORDS("a", "a"), INPUTS(sample(1), sample(1)), 2), DG_ERROR_ARGUMENT},
        {dg_integer(dg_int_mul(huge, huge)), DG_ERROR_OVERFLOW},
        {dg_integer(dg_int_div(1, 0)), DG_ERROR_SHAPE},
        {dg_sin(NULL), DG_ERROR_ARGUMENT},
    };
    subject f = compile_unary(doubled, NULL);
    assert_ok(call(f, dg_select(sample(1), 0, 0)));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_status(dg_tensor_status(cases[i].tensor), cases[i].kind);
        assert_status(call(f, cases[i].tensor), cases[i].kind);
    }
    assert_status(call(f, NULL), DG_ERROR_INPUT);
}

static dg_tensor *escaped;
static dg_tensor *unfrozen;

static dg_tensor *keeps_its_input(dg_tensor *x)
{
    escaped = escaped ? escaped : dg_keep(x);
    return dg_is_fake(x) ? x : NULL;
}

static dg_tensor *reads_its_input(dg_tensor *x)
{
    (void)dg_data(x);
    return x;
}

static dg_tensor *reads_a_capture(dg_tensor *x)
{
    return dg_data(unfrozen) ? x : dg_neg(x);
}

static dg_tensor *fails_in_an_inner_scope(dg_tensor *x)
{
    (void)dg_scope_begin();
    (void)dg_matmul(x, sample(9, 9));
    (void)dg_scope_end();
    return x;
}

TEST(a_trace_cannot_be_cheated)
{
    dg_tensor *x = sample(2);
    assert_ok(dg_prepare(compile_unary(keeps_its_input, NULL).function, &x));
    assert_status(dg_tensor_status(dg_sin(escaped)), DG_ERROR_FOREIGN_FAKE);
    dg_release(escaped);

    unfrozen = sample(1);
    assert_status(call(compile_unary(reads_its_input, NULL), x), DG_ERROR_NO_DATA);
    assert_status(call(compile_unary(reads_a_capture, NULL), x), DG_ERROR_DATA_DEPENDENT);
    dg_freeze(unfrozen);
    assert_ok(call(compile_unary(reads_a_capture, NULL), x));
    assert_status(call(compile_unary(fails_in_an_inner_scope, NULL), x), DG_ERROR_SHAPE);
}

TEST(a_described_input_is_checked)
{
    dg_model *model = model_of(added, 2, NULL);
    assert_ok(dg_model_describe_input(model, 1, "bias", DG_FLOAT32, "n, 3"));
    assert_status(dg_model_describe_input(model, 0, "bias", DG_FLOAT32, ""), DG_ERROR_ARGUMENT);
    assert_status(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "2,,3"), DG_ERROR_ARGUMENT);
    subject f = compile_model(model, NULL);
    assert_status(dg_prepare(f.function, NULL), DG_ERROR_INPUT);
    assert_ok(call(f, sample(3), sample(2, 3)));
    assert_status(call(f, sample(3), sample(3)), DG_ERROR_SHAPE);
    assert_status(call(f, sample(1), sample(2, 4)), DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "'bias' must have the sizes [n, 3], but has [2, 4]");
    assert_status(call(f, sample(3), dg_to(sample(2, 3), DG_INT32)), DG_ERROR_DTYPE);
}

TEST(a_poison_size_may_outlive_its_scope)
{
    assert_ok(dg_scope_begin());
    dg_int outer = dg_size(sample(2), 5);
    assert_ok(dg_scope_begin());
    dg_int inner = dg_int_mul(INT64_MAX, 2);
    assert_status(dg_scope_end(), DG_ERROR_OVERFLOW);
    dg_size(sample(2), 7);
    assert_status(dg_tensor_status(dg_integer(inner)), DG_ERROR_OVERFLOW);
    assert_contains(dg_last_error()->message, "a scope that has ended");
    assert_status(dg_tensor_status(dg_integer(outer)), DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "no axis 5");
    assert_status(dg_scope_end(), DG_ERROR_SHAPE);
}

static dg_tensor *item_of(dg_tensor *x)
{
    return dg_to(dg_integer(dg_item(x)), DG_FLOAT64);
}

TEST(an_item_that_no_size_can_hold_is_an_error)
{
    dg_tensor *fits = dg_tensor_new(DG_UINT64, 0, NULL, &(uint64_t){INT64_MAX});
    dg_tensor *beyond = dg_tensor_new(DG_UINT64, 0, NULL, &(uint64_t){UINT64_MAX});
    assert_int_equal(dg_int_value(dg_item(fits)), INT64_MAX);
    assert_status(dg_tensor_status(item_of(beyond)), DG_ERROR_SHAPE);
    subject f = compile_unary(item_of, NULL);
    assert_ok(call(f, fits));
    assert_status(call(f, beyond), DG_ERROR_ASSERTION);
}

static dg_tensor *made_once;

static dg_tensor *makes_its_weight_once(dg_tensor *x)
{
    if (!made_once)
        made_once = dg_keep(dg_tensor_new(DG_FLOAT32, 0, NULL, &(float){2}));
    return dg_mul(x, made_once);
}

TEST(a_kept_tensor_that_was_compiled_in_cannot_change)
{
    subject f = compile_unary(makes_its_weight_once, NULL);
    assert_ok(call(f, sample(3)));
    assert_status(dg_tensor_status(dg_add_(made_once, dg_float(1))), DG_ERROR_FROZEN);
    assert_status(dg_tensor_status(dg_set_requires_grad(made_once, true)), DG_ERROR_FROZEN);
    assert_ok(call(f, sample(3)));
    assert_ok(call(f, sample(3, 2)));
    dg_release(made_once);
}

static dg_tensor *divides_by_its_count(dg_tensor *pair)
{
    return dg_div(dg_part(pair, "values"), dg_integer(dg_numel(pair)));
}

TEST(a_composite_can_be_counted_in_a_trace_and_in_fake_mode)
{
    dg_tensor *pair = dg_composite(WORDS("values", "scale"), INPUTS(sample(2, 3), sample(1)), 2);
    subject f = compile_unary(divides_by_its_count, NULL);
    assert_ok(call(f, pair));
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *fake = NULL;
    assert_ok(dg_model_run_eager(f.model, &pair, &fake));
    assert_ok(dg_mode_end());
    assert_int_equal(dg_int_value(dg_numel(dg_composite(WORDS("only"), &fake, 1))), 6);
}

TEST(marking_a_tensor_again_takes_no_more_memory)
{
    dg_tensor *x = bounded(sample(3), 1, 9);
    const void *first = x->marks[0];
    assert_ptr_equal(bounded(x, 1, 9)->marks[0], first);
    assert_ptr_not_equal(bounded(x, 1, 8)->marks[0], first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kept_tensor_outlives_its_scope),
        cmocka_unit_test(releasing_a_tensor_that_was_not_kept_leaves_it_to_its_scope),
        cmocka_unit_test(the_first_error_sticks_and_is_passed_on),
        cmocka_unit_test(bad_tensors_are_refused),
        cmocka_unit_test(a_trace_cannot_be_cheated),
        cmocka_unit_test(a_described_input_is_checked),
        cmocka_unit_test(a_poison_size_may_outlive_its_scope),
        cmocka_unit_test(an_item_that_no_size_can_hold_is_an_error),
        cmocka_unit_test(a_kept_tensor_that_was_compiled_in_cannot_change),
        cmocka_unit_test(a_composite_can_be_counted_in_a_trace_and_in_fake_mode),
        cmocka_unit_test(marking_a_tensor_again_takes_no_more_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
