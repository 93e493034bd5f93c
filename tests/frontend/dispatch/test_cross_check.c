/* The cross-check finds each way in which an op's real results may differ from its fake ones. */
#include "frontend/dispatch/op.h"
#include "tests/jit/harness.h"

typedef dg_tensor *(*formula)(dg_tensor *x);

static formula for_real;
static formula for_fake;

static dg_tensors run_two_ways(op_call *call)
{
    dg_tensor *x = call->args[0].tensor;
    dg_tensor *result = (dg_is_fake(x) ? for_fake : for_real)(x);
    return (dg_tensors){result != NULL, ARENA_COPY(scope_arena(), dg_tensor *, &result, 1)};
}

static dg_status cross_checked(const char *name, const char *signature, formula real, formula fake)
{
    const op_def *namesake = op_find(name);
    op_def op = {.name = name,
                 .signature = signature,
                 .run = run_two_ways,
                 .promises_strides = namesake && namesake->promises_strides};
    for_real = real;
    for_fake = fake;
    dg_tensor *x = sample(3, 3);
    assert_ok(dg_scope_begin());
    assert_ok(dg_cross_check_begin());
    (void)op_apply_list(DG_HERE, &op, OP_ARGS(arg_tensor(x)));
    assert_ok(dg_mode_end());
    return dg_scope_end();
}

static dg_tensor *copied(dg_tensor *x)
{
    return dg_clone(x);
}

static dg_tensor *nothing(dg_tensor *x)
{
    (void)x;
    return NULL;
}

static dg_tensor *widened(dg_tensor *x)
{
    return dg_to(x, DG_FLOAT64);
}

static dg_tensor *flattened(dg_tensor *x)
{
    return dg_flatten(dg_clone(x), 0, -1);
}

static dg_tensor *doubled(dg_tensor *x)
{
    return dg_cat(DG_TENSORS(x, x), 0);
}

static dg_tensor *shifted(dg_tensor *x)
{
    return dg_narrow(doubled(x), 0, 1, 3);
}

static dg_tensor *transposed(dg_tensor *x)
{
    return dg_transpose(dg_clone(x), 0, 1);
}

static dg_tensor *viewed(dg_tensor *x)
{
    return dg_view(x, DG_SHAPE(3, 3));
}

static dg_tensor *refused(dg_tensor *x)
{
    return dg_view(x, DG_SHAPE(2));
}

static dg_tensor *distinct(dg_tensor *x)
{
    return dg_unique(x);
}

static dg_tensor *too_many(dg_tensor *x)
{
    return flattened(doubled(x));
}

static dg_tensor *requiring_grad(dg_tensor *x)
{
    return dg_set_requires_grad(x, true);
}

/* The next two pairs differ only in strides: on an axis of size 1, and in an empty tensor. */
static dg_tensor *row(dg_tensor *x)
{
    return dg_narrow(dg_clone(x), 0, 0, 1);
}

static dg_tensor *turned_column(dg_tensor *x)
{
    return dg_t(dg_zeros(DG_SHAPE(dg_size(x, 1), 1), DG_FLOAT32));
}

static dg_tensor *no_rows(dg_tensor *x)
{
    return dg_narrow(dg_clone(x), 0, 0, 0);
}

static dg_tensor *no_turned_rows(dg_tensor *x)
{
    return dg_narrow(transposed(x), 0, 0, 0);
}

static dg_tensor *no_later_rows(dg_tensor *x)
{
    return dg_narrow(dg_clone(x), 0, 1, 0);
}

#define PLAIN "(Tensor self) -> Tensor"

TEST(each_difference_is_named)
{
    static const struct {
        formula real;
        formula fake;
        const char *words;
    } cases[] = {
        {copied, nothing, "0 fake results and 1 real"},
        {copied, widened, "differs in dtype"},
        {copied, flattened, "differs in rank"},
        {copied, doubled, "differs in sizes"},
        {too_many, distinct, "differs in sizes"},
        {copied, shifted, "differs in storage offset"},
        {no_rows, no_later_rows, "differs in storage offset"},
        {requiring_grad, copied, "differs in requires_grad"},
        {viewed, copied, "differs in aliasing"},
        {copied, refused, "fails on fake ones"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(cross_checked("test::op", PLAIN, cases[i].real, cases[i].real));
        assert_status(cross_checked("test::op", PLAIN, cases[i].real, cases[i].fake),
                      DG_ERROR_CROSS_CHECK);
        assert_contains(dg_last_error()->message, cases[i].words);
        assert_contains(dg_last_error()->message, "test::op");
    }
    assert_ok(cross_checked("test::op", PLAIN, distinct, distinct));
    assert_status(cross_checked("test::op", PLAIN, refused, refused), DG_ERROR_SHAPE);
}

TEST(strides_are_compared_where_they_are_promised)
{
    assert_ok(cross_checked("test::op", PLAIN, copied, transposed));
    assert_status(cross_checked("prims::op", PLAIN, copied, transposed), DG_ERROR_CROSS_CHECK);
    assert_status(cross_checked("test::op", "(Tensor(a) self) -> Tensor(a)", copied, transposed),
                  DG_ERROR_CROSS_CHECK);
    assert_contains(dg_last_error()->message,
                    "the fake is float32[3, 3] with strides [1, 3] and offset 0, and the real is "
                    "float32[3, 3] with strides [3, 1] and offset 0");
}

/* Subscripts by tensors come down to this op. */
TEST(indexing_promises_strides_too)
{
    assert_ok(cross_checked("aten::sin", PLAIN, copied, transposed));
    assert_status(cross_checked("dimguard::pick", PLAIN, copied, transposed), DG_ERROR_CROSS_CHECK);
}

TEST(only_significant_strides_are_compared)
{
    assert_ok(cross_checked("prims::op", PLAIN, row, turned_column));
    assert_ok(cross_checked("prims::op", PLAIN, no_rows, no_turned_rows));
}

TEST(a_checked_op_writes_once_and_is_recorded_once)
{
    dg_tensor *leaf = dg_set_requires_grad(sample(4), true);
    assert_ok(dg_cross_check_begin());
    dg_tensor *x = dg_clone(leaf);
    dg_mul_(dg_slice(x, 0, 1, 3, 1), dg_float(2));
    assert_ok(dg_backward(dg_sum(x, DG_ALL_AXES, false), NULL));
    assert_ok(dg_mode_end());
    dg_tensor *factors = dg_tensor_new(DG_FLOAT32, 1, (int64_t[]){4}, (float[]){1, 2, 2, 1});
    assert_true(tensors_agree(x, dg_mul(leaf, factors)));
    assert_true(tensors_agree(dg_grad(leaf), factors));
}

TEST(bad_lists_and_fake_operands_get_what_they_would_without_it)
{
    assert_ok(dg_fake_mode_begin(NULL));
    dg_tensor *fake = dg_ones(DG_SHAPE(3), DG_FLOAT32);
    assert_ok(dg_mode_end());
    assert_ok(dg_cross_check_begin());
    dg_status of_fake = dg_tensor_status(dg_sin(fake));
    dg_status of_list = dg_tensor_status(dg_cat(((dg_tensors){2, NULL}), 0));
    assert_ok(dg_mode_end());
    assert_ok(of_fake);
    assert_status(of_list, DG_ERROR_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_difference_is_named),
        cmocka_unit_test(strides_are_compared_where_they_are_promised),
        cmocka_unit_test(indexing_promises_strides_too),
        cmocka_unit_test(only_significant_strides_are_compared),
        cmocka_unit_test(a_checked_op_writes_once_and_is_recorded_once),
        cmocka_unit_test(bad_lists_and_fake_operands_get_what_they_would_without_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
