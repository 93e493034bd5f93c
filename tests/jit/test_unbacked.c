/* Sizes that depend on data. */
#include "tests/jit/harness.h"

static dg_tensor *positives(dg_tensor *x)
{
    return dg_masked_select(x, dg_gt(x, dg_float(0)));
}

static dg_tensor *places_of_positives(dg_tensor *x)
{
    return dg_nonzero(dg_gt(x, dg_float(0)));
}

static dg_tensor *distinct_floors(dg_tensor *x)
{
    return dg_softmax(dg_unique(dg_floor(x)), 0);
}

static dg_tensor *as_many_as_are_positive(dg_tensor *x)
{
    dg_int count = dg_item(dg_sum(dg_gt(x, dg_float(0)), DG_ALL_AXES, false));
    return dg_narrow(x, 0, 0, count);
}

static dg_tensor *twice_filtered(dg_tensor *x)
{
    return dg_cat(DG_TENSORS(positives(dg_sub(positives(x), dg_float(1))), x), 0);
}

TEST(one_variant_serves_every_count)
{
    dg_tensor *(*const models[])(dg_tensor *) = {positives, places_of_positives, distinct_floors,
                                                 as_many_as_are_positive, twice_filtered};
    for (int i = 0; i < COUNT_OF(models); i++) {
        subject f = compile_unary(models[i], OPTIONS(DIMS("x0[0]=0:40")));
        for (int n = 0; n <= 40; n += 1 + n / 3)
            assert_ok(call(f, sample(n)));
        assert_ok(call(f, dg_zeros(DG_SHAPE(7), DG_FLOAT32)));
        assert_int_equal(compiles(f), 1);
    }
}

static dg_tensor *within_its_range(dg_tensor *x)
{
    dg_int count = dg_size(positives(x), 0);
    return dg_int_ge(count, 0) && dg_int_le(count, dg_size(x, 0)) ? x : dg_neg(x);
}

TEST(a_count_has_the_range_that_follows_from_its_op)
{
    subject f = compile_unary(within_its_range, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(f, sample(6)));
    assert_int_equal(dg_function_variant(f.function, 0)->assertions.count, 0);
}

static dg_tensor *branches_on_count(dg_tensor *x)
{
    dg_tensor *kept = positives(x);
    return dg_int_ge(dg_size(kept, 0), 2) ? dg_select(kept, 0, 1) : dg_sum(x, DG_ALL_AXES, false);
}

TEST(an_undecidable_branch_says_which_check_would_settle_it)
{
    assert_status(call(compile_unary(branches_on_count, NULL), sample(6)), DG_ERROR_DATA_DEPENDENT);
    assert_contains(dg_last_error()->message, "u0 comes from data at tests/jit/test_unbacked.c:6;");
    assert_contains(dg_last_error()->message, "a check that u0 >= 2");
}

static dg_tensor *checks_then_branches(dg_tensor *x)
{
    dg_tensor *kept = positives(x);
    (void)dg_check(dg_compare(dg_size(kept, 0), DG_GE, 3), "three must be positive");
    return dg_int_ge(dg_size(kept, 0), 2) ? dg_select(kept, 0, 2) : NULL;
}

TEST(a_check_narrows_a_count_and_is_asserted_at_run_time)
{
    subject f = compile_unary(checks_then_branches, OPTIONS(DIMS("x0[0]=0:20")));
    assert_status(call(f, sample(9)), DG_ERROR_CONSTRAINT_VIOLATION);
    assert_string_equal(fix(), "--dim x0[0]=3:20");
    f = compile_unary(checks_then_branches, OPTIONS(DIMS("x0[0]=3:20")));
    assert_ok(call(f, sample(9)));
    assert_string_equal(expressions(&dg_function_variant(f.function, 0)->assertions), "u0 >= 3");
    for (int n = 3; n < 6; n++) {
        assert_status(call(f, dg_zeros(DG_SHAPE(n), DG_FLOAT32)), DG_ERROR_ASSERTION);
        assert_contains(dg_last_error()->message, "three must be positive");
    }
    assert_ok(call(f, sample(20)));
    assert_int_equal(compiles(f), 1);
}

static dg_tensor *looked_up(dg_tensor *ids)
{
    return dg_embedding(sample(5, 2), ids);
}

static dg_tensor *clamped_and_looked_up(dg_tensor *ids)
{
    return looked_up(dg_clamp(ids, dg_integer(0), dg_integer(4)));
}

TEST(an_index_from_data_is_checked_unless_it_is_proven)
{
    dg_tensor *ids = dg_tensor_new(DG_INT64, 1, (int64_t[]){3}, (int64_t[]){4, 5, -1});
    subject f = compile_unary(looked_up, NULL);
    assert_status(call(f, ids), DG_ERROR_INDEX);
    assert_ok(call(f, dg_zeros(DG_SHAPE(3), DG_INT64)));

    subject clamped = compile_unary(clamped_and_looked_up, NULL);
    assert_ok(call(clamped, ids));
    assert_int_equal(dg_function_variant(clamped.function, 0)->assertions.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_variant_serves_every_count),
        cmocka_unit_test(a_count_has_the_range_that_follows_from_its_op),
        cmocka_unit_test(an_undecidable_branch_says_which_check_would_settle_it),
        cmocka_unit_test(a_check_narrows_a_count_and_is_asserted_at_run_time),
        cmocka_unit_test(an_index_from_data_is_checked_unless_it_is_proven),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
