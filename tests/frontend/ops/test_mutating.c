/* In-place and out= forms. */
#include "frontend/dispatch/op.h"
#include "tests/jit/harness.h"

#define assert_refused(tensor, kind) assert_status(dg_tensor_status(tensor), kind)

static int64_t version_of(dg_tensor *tensor)
{
    int64_t version = -1;
    assert_ok(dg_version_counter(tensor, &version));
    return version;
}

static dg_tensor *operand_for(const op_def *op, int index)
{
    dg_tensor *x = dg_add(dg_div(dg_abs(sample(3 + index, 3)), dg_float(4)), dg_float(0.25));
    x = dg_transpose(dg_narrow(x, 0, 0, 3), 0, 1);
    if (strstr(op->name, "bitwise"))
        return dg_to(dg_mul(x, dg_float(40)), DG_INT16);
    bool starts_at_one = strstr(op->name, "acosh") || strstr(op->name, "zeta");
    return starts_at_one ? dg_add(x, dg_float(1)) : x;
}

/* The count of its arguments if all are plain tensors, else 0. */
static int tensor_count(const op_def *op)
{
    int count = 0;
    for (const char *at = op->signature; (at = strstr(at + 1, "Tensor"));)
        count++;
    bool has_others = strstr(op->signature, "int ") || strstr(op->signature, "mask") ||
                      strstr(op->signature, "[]");
    return has_others ? 0 : count - 1;
}

/* False unless the op is a form of another, and takes plain tensors only. */
static bool compare_form(const op_def *op)
{
    if (!op->writes || !op->traits)
        return false;
    const op_def *functional = op_find(op->traits);
    assert_non_null(functional);
    int count = tensor_count(op);
    if (count < 1)
        return false;
    op_arg args[3] = {0};
    for (int i = 0; i < count; i++)
        args[i] = arg_tensor(operand_for(op, i));
    dg_tensor *target = args[op->has_out ? count - 1 : 0].tensor;
    dg_tensor *wanted = op_apply(op_internal_caller, functional, args, count - op->has_out);
    assert_ptr_equal(op_apply(op_internal_caller, op, args, count), target);
    assert_true(tensors_agree(target, dg_to(wanted, dg_dtype_of(target))));
    assert_int_equal(version_of(target), 1);
    return true;
}

TEST(each_form_stores_what_its_functional_op_gives)
{
    int compared = 0;
    for (int family = 0; op_families[family]; family++) {
        for (const op_def *const *op = op_families[family]; *op; op++)
            compared += compare_form(*op);
    }
    assert_true(compared > 125);
}

TEST(the_forms_with_other_arguments_do_too)
{
    dg_tensor *x = sample(2, 3);
    dg_tensor *mask = dg_gt(x, dg_float(0));
    dg_tensor *index = dg_to(mask, DG_INT64);
    dg_tensor *zeros = dg_zeros(DG_SHAPE(2, 3), DG_FLOAT32);
    assert_true(
        tensors_agree(dg_masked_fill_(dg_clone(x), mask, dg_float(0)), dg_neg(dg_relu(dg_neg(x)))));
    assert_true(tensors_agree(dg_clamp_(dg_clone(x), dg_float(0), NULL), dg_relu(x)));
    assert_true(
        tensors_agree(dg_scatter_(dg_clone(x), 0, index, zeros), dg_scatter(x, 0, index, zeros)));
    assert_true(
        tensors_agree(dg_scatter_add_(dg_clone(x), 0, index, x), dg_scatter_add(x, 0, index, x)));
    assert_true(
        tensors_agree(dg_cat_out(DG_TENSORS(x, x), 0, sample(4, 3)), dg_repeat(x, DG_SHAPE(2, 1))));
    assert_true(tensors_agree(dg_zero_(dg_clone(x)), zeros));
    assert_true(tensors_agree(dg_fill_(dg_clone(x), dg_integer(1)), dg_exp(zeros)));
    assert_true(
        tensors_agree(dg_copy_(dg_clone(index), dg_float(1.9)), dg_ones(DG_SHAPE(2, 3), DG_INT64)));
}

TEST(operands_are_read_before_anything_is_written)
{
    dg_tensor *x = dg_arange(0, 5, 1);
    dg_tensor *tail = dg_slice(x, 0, 1, 5, 1);
    dg_tensor *head = dg_slice(x, 0, 0, 4, 1);
    dg_add_(tail, head);
    assert_memory_equal(dg_data(x), ((int64_t[]){0, 1, 3, 5, 7}), 5 * sizeof(int64_t));
    dg_copy_(tail, head);
    assert_memory_equal(dg_data(x), ((int64_t[]){0, 0, 1, 3, 5}), 5 * sizeof(int64_t));
    assert_int_equal(version_of(head), 2);
}

static dg_tensor *assigns(dg_tensor *x)
{
    dg_tensor *own = dg_clone(x);
    dg_setitem(own, DG_INDICES(DG_AT(-1), DG_SLICE(1, DG_END, 1)), dg_integer(7));
    return dg_setitem(own, DG_INDICES(DG_BY(dg_lt(own, dg_integer(2)))), dg_float(-1));
}

TEST(a_subscript_can_be_assigned_to)
{
    dg_tensor *x = dg_reshape(dg_arange(0, 6, 1), DG_SHAPE(2, 3));
    assert_memory_equal(dg_data(assigns(x)), ((int64_t[]){-1, -1, 2, 3, 7, 7}),
                        6 * sizeof(int64_t));
    subject f = compile_unary(assigns, OPTIONS(DIMS("x0[0]=1:9")));
    assert_ok(call(f, x));
    assert_ok(call(f, dg_repeat(x, DG_SHAPE(3, 1))));
    assert_int_equal(compiles(f), 1);
}

TEST(a_refused_op_changes_nothing)
{
    dg_tensor *x = dg_arange(0, 3, 1);
    assert_refused(dg_add_(x, dg_float(0.5)), DG_ERROR_DTYPE);
    assert_refused(dg_div_(x, x), DG_ERROR_DTYPE);
    assert_refused(dg_add_(x, dg_ones(DG_SHAPE(2, 3), DG_INT64)), DG_ERROR_SHAPE);
    assert_refused(dg_copy_(x, dg_arange(0, 2, 1)), DG_ERROR_SHAPE);
    assert_refused(dg_fill_(x, dg_arange(0, 3, 1)), DG_ERROR_SHAPE);
    assert_refused(dg_add_out(dg_integer(1), dg_integer(1), x), DG_ERROR_SHAPE);
    assert_refused(dg_scatter_(x, 0, dg_arange(1, 4, 1), x), DG_ERROR_INDEX);
    assert_refused(dg_zero_(dg_expand(x, DG_SHAPE(2, 3))), DG_ERROR_OVERLAP);
    assert_refused(dg_add_(x, NULL), DG_ERROR_ARGUMENT);
    assert_refused(dg_zero_(dg_freeze(x)), DG_ERROR_FROZEN);
    assert_true(tensors_agree(x, dg_arange(0, 3, 1)));
    assert_int_equal(version_of(x), 0);
}

static dg_tensor *assigns_a_batch_of_one(dg_tensor *x)
{
    dg_tensor *rows = dg_zeros(DG_SHAPE(3, dg_size(x, 1)), DG_FLOAT32);
    dg_setitem(rows, DG_INDICES(DG_AT(0)), x);
    return dg_setitem(rows, DG_INDICES(DG_BY(dg_arange(1, 3, 1))), dg_unsqueeze(dg_neg(x), 1));
}

TEST(a_leading_axis_of_the_values_may_be_a_dim_that_is_1)
{
    subject f = compile_unary(assigns_a_batch_of_one, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(1, 4)));
    assert_status(call(f, sample(2, 4)), DG_ERROR_SHAPE);
    assert_contains(dg_last_error()->message, "only if the first have size 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_stores_what_its_functional_op_gives),
        cmocka_unit_test(the_forms_with_other_arguments_do_too),
        cmocka_unit_test(operands_are_read_before_anything_is_written),
        cmocka_unit_test(a_subscript_can_be_assigned_to),
        cmocka_unit_test(a_refused_op_changes_nothing),
        cmocka_unit_test(a_leading_axis_of_the_values_may_be_a_dim_that_is_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
