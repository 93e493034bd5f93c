/* What dg_opcheck finds. test_fake_rules.c has the wrong rules. */
#include "tests/frontend/custom/kit.h"

static dg_status checked(dg_fake_fn rule, const dg_op_options *options)
{
    dg_value x = dg_box_tensor(dg_transpose(sample(3, 4), 0, 1));
    dg_tensor *before = dg_clone(x.tensor);
    dg_status status = dg_opcheck(op_with(rule, options), &x, 1);
    dg_error found = status ? *error_keep(scratch(), dg_last_error()) : (dg_error){0};
    assert_true(tensors_agree(x.tensor, before));
    return status ? error_set(&found) : DG_OK;
}

static KERNEL(negating_kernel)
{
    return dg_tensor_status(dg_neg_(dg_op_tensor(context, &args[0])));
}

static KERNEL(adding_kernel)
{
    return dg_op_return(context,
                        dg_add(dg_op_tensor(context, &args[0]), dg_op_tensor(context, &args[1])));
}

static FAKE_RULE(broadcasts)
{
    return dg_op_return(context, dg_add(args[0].tensor, args[1].tensor));
}

TEST(sound_ops_pass)
{
    assert_ok(
        checked(like_first, OP(scale_kernel, .schema = SCALE_SCHEMA, .tags = DG_TAG_POINTWISE)));
    assert_ok(checked(up_to_all, OP(positive_kernel)));
    assert_ok(checked(no_results, OP(negating_kernel, MUTATES("x0"))));
    dg_op *add = op_with(broadcasts, OP(adding_kernel, .tags = DG_TAG_POINTWISE));
    dg_tensor *pairs[][2] = {{sample(5, 1), sample(2, 1, 7)},
                             {sample(0, 3), sample(3)},
                             {sample(4), dg_sum(sample(2), DG_ALL_AXES, false)}};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        assert_ok(dg_opcheck(
            add, (dg_value[]){dg_box_tensor(pairs[i][0]), dg_box_tensor(pairs[i][1])}, 2));
}

TEST(the_sample_and_the_results_must_match_the_schema)
{
    assert_fails(checked(like_first, OP(scale_kernel, .schema = "(Tensor x, float by) -> Tensor")),
                 DG_ERROR_OP_ARGUMENTS, "`by` is missing");
    assert_fails(checked(like_first, OP(positive_kernel, .schema = "(Tensor x) -> ()")),
                 DG_ERROR_KERNEL, "must give 0 new results");
    assert_status(checked(NULL, OP(positive_kernel)), DG_ERROR_NO_FAKE_RULE);
    dg_value x = dg_box_tensor(sample(1));
    assert_fails(dg_opcheck(dg_op_find("aten::sin"), &x, 1), DG_ERROR_ARGUMENT, "a custom op");
}

TEST(an_undeclared_mutation_is_found)
{
    assert_fails(checked(no_results, OP(negating_kernel, .schema = "(Tensor state) -> ()")),
                 DG_ERROR_UNDECLARED_MUTATION, "changed `state`; list it in `mutates_args`");
}

static KERNEL(viewing_kernel)
{
    return dg_op_return(context, dg_select(dg_op_tensor(context, &args[0]), 0, 1));
}

static KERNEL(repeating_kernel)
{
    dg_tensor *result = dg_neg(dg_op_tensor(context, &args[0]));
    dg_op_return(context, result);
    return dg_op_return(context, result);
}

static FAKE_RULE(returns_its_argument)
{
    return dg_op_return(context, args[0].tensor);
}

TEST(aliases_are_found)
{
    assert_fails(checked(like_first, OP(viewing_kernel)), DG_ERROR_UNDECLARED_ALIAS,
                 "in the kernel");
    assert_fails(checked(like_first, OP(repeating_kernel)), DG_ERROR_UNDECLARED_ALIAS, "result 1");
    assert_fails(checked(returns_its_argument, OP(scale_kernel, .schema = SCALE_SCHEMA)),
                 DG_ERROR_UNDECLARED_ALIAS, "in the fake rule");

    dg_tensor *x = floats(1, 2);
    dg_tensor *result = apply(op_with(NULL, OP(viewing_kernel)), x);
    assert_false(dg_shares_storage(x, result));
    assert_floats(dg_unsqueeze(result, 0), 2);
}

static KERNEL(drifting_kernel)
{
    static int calls;
    return dg_op_return(context, dg_add(dg_op_tensor(context, &args[0]), dg_integer(calls++)));
}

static KERNEL(running_kernel)
{
    return dg_op_return(context, dg_cumsum(dg_op_tensor(context, &args[0]), 0));
}

TEST(wrong_tags_are_found)
{
    assert_fails(checked(like_first, OP(drifting_kernel)), DG_ERROR_WRONG_TAG,
                 "tag it DG_TAG_NONDETERMINISTIC");
    assert_ok(checked(like_first,
                      OP(drifting_kernel, .tags = DG_TAG_NONDETERMINISTIC | DG_TAG_POINTWISE)));
    assert_fails(checked(like_first, OP(running_kernel, .tags = DG_TAG_POINTWISE)),
                 DG_ERROR_WRONG_TAG, "remove DG_TAG_POINTWISE");
    assert_status(checked(up_to_all, OP(positive_kernel, .tags = DG_TAG_POINTWISE)),
                  DG_ERROR_WRONG_TAG);
}

static FAKE_RULE(needs_plain_sizes)
{
    if (!dg_is_proven(dg_compare(dg_size(args[0].tensor, 0), DG_EQ, 4)))
        return dg_op_return(context, dg_zeros(DG_SHAPE(1), DG_FLOAT32));
    return like_first(context, args, count, user);
}

TEST(the_rule_is_tried_on_symbolic_sizes_too)
{
    assert_fails(checked(needs_plain_sizes, OP(scale_kernel, .schema = SCALE_SCHEMA)),
                 DG_ERROR_FAKE_RULE, "promised float32[1]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_ops_pass),
        cmocka_unit_test(the_sample_and_the_results_must_match_the_schema),
        cmocka_unit_test(an_undeclared_mutation_is_found),
        cmocka_unit_test(aliases_are_found),
        cmocka_unit_test(wrong_tags_are_found),
        cmocka_unit_test(the_rule_is_tried_on_symbolic_sizes_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
