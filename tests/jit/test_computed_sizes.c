/* Sizes and indices that a model computes with tensor ops, against eager at every declared size. */
#include "tests/jit/harness.h"

#define MOST 6

static dg_tensor *size_of(dg_tensor *x, int axis)
{
    return dg_full(DG_SHAPE(1), dg_integer(dg_size(x, axis)), DG_INT64);
}

static dg_tensor *first_elements(dg_tensor *x, dg_tensor *count)
{
    return dg_narrow(dg_flatten(x, 0, 1), 0, 0, dg_item(dg_to(count, DG_INT64)));
}

/* As `shape[0] = 3` is exported. */
static dg_tensor *by_a_changed_shape(dg_tensor *x)
{
    dg_tensor *sizes = dg_cat(DG_TENSORS(size_of(x, 0), size_of(x, 1)), 0);
    dg_tensor *changed = dg_scatter(sizes, 0, dg_arange(0, 1, 1), dg_arange(3, 4, 1));
    return first_elements(x, dg_prod(changed, DG_ALL_AXES, false));
}

static dg_tensor *by_a_sum_of_floats(dg_tensor *x)
{
    dg_tensor *twos = dg_full(DG_SHAPE(dg_size(x, 0)), dg_float(2), DG_FLOAT32);
    return first_elements(x, dg_sum(twos, DG_ALL_AXES, false));
}

static dg_tensor *by_a_rounded_ratio(dg_tensor *x)
{
    dg_tensor *ratio = dg_div(dg_to(size_of(x, 0), DG_FLOAT32), dg_to(size_of(x, 1), DG_FLOAT32));
    return first_elements(x, dg_ceil(dg_mul(ratio, dg_float(2.3))));
}

static dg_tensor *by_a_negated_test(dg_tensor *x)
{
    dg_tensor *is_wide = dg_logical_not(dg_gt(size_of(x, 0), size_of(x, 1)));
    return first_elements(x,
                          dg_where(is_wide, dg_add(size_of(x, 1), dg_integer(1)), size_of(x, 0)));
}

/* The indices come from data, and only their bounds follow from the sizes. */
static dg_tensor *by_distance_from_the_end(dg_tensor *x)
{
    dg_tensor *order = dg_sort(dg_select(x, 1, 0), 0, false).indices;
    return dg_index_select(x, 0, dg_sub(dg_integer(dg_int_sub(dg_size(x, 0), 1)), order));
}

static dg_tensor *by_distance_past_the_end(dg_tensor *x)
{
    dg_tensor *order = dg_sort(dg_select(x, 1, 0), 0, false).indices;
    return dg_index_select(x, 0, dg_sub(dg_integer(dg_size(x, 0)), order));
}

static const dg_options *within(int least)
{
    const char **dims = ARENA_ARRAY(scratch(), const char *, 2);
    for (int axis = 0; axis < 2; axis++)
        dims[axis] = arena_format(scratch(), "x0[%d]=%d:%d", axis, least, MOST);
    return ARENA_COPY(scratch(), dg_options, OPTIONS(.dims = dims, .dim_count = 2), 1);
}

TEST(a_size_computed_by_ops_is_proven_or_refuted_without_a_run)
{
    static const struct {
        dg_tensor *(*body)(dg_tensor *);
        int least_valid;
    } cases[] = {
        {by_a_changed_shape, 3},
        {by_a_sum_of_floats, 2},
        {by_a_rounded_ratio, 2},
        {by_a_negated_test, 2},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        subject wide = compile_unary(cases[i].body, within(1));
        assert_status(call(wide, sample(MOST, MOST)), DG_ERROR_CONSTRAINT_VIOLATION);
        assert_string_equal(counterexample(), "x0[0]=1 x0[1]=1");
        assert_status(dg_tensor_status(cases[i].body(sample(1, 1))), DG_ERROR_SHAPE);

        subject f = compile_unary(cases[i].body, within(cases[i].least_valid));
        for (int rows = cases[i].least_valid; rows <= MOST; rows++) {
            for (int columns = cases[i].least_valid; columns <= MOST; columns++)
                assert_ok(call(f, sample(rows, columns)));
        }
        assert_int_equal(compiles(f), 1);
        assert_int_equal(dg_function_variant(f.function, 0)->assertions.count, 0);
    }
}

TEST(a_difference_of_bounded_indices_is_checked_unless_it_fits)
{
    subject fits = compile_unary(by_distance_from_the_end, within(1));
    for (int rows = 1; rows <= MOST; rows++)
        assert_ok(call(fits, sample(rows, 2)));
    assert_int_equal(dg_function_variant(fits.function, 0)->assertions.count, 0);
    assert_status(call(compile_unary(by_distance_past_the_end, within(1)), sample(3, 2)),
                  DG_ERROR_CONSTRAINT_VIOLATION);
    subject unbounded =
        compile_unary(by_distance_past_the_end, OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_status(call(unbounded, sample(3, 2)), DG_ERROR_INDEX);
}

static dg_tensor *by_a_step_beyond_any_size(dg_tensor *x)
{
    return dg_clone(dg_slice(x, 0, 2, DG_END, INT64_MAX));
}

TEST(a_huge_step_takes_at_most_one_element)
{
    subject f = compile_unary(by_a_step_beyond_any_size, within(0));
    for (int rows = 0; rows <= MOST; rows++) {
        dg_tensor *x = sample(rows, 3);
        dg_tensor *y = NULL;
        assert_ok(dg_call(f.function, &x, &y));
        assert_true(tensors_agree(y, dg_slice(x, 0, 2, 3, 1)));
    }
}

static dg_tensor *sine_at_a_sum_of_cubes(dg_tensor *x)
{
    dg_int gap = DG_INT(0);
    for (int axis = 0; axis < 3; axis++) {
        dg_int n = dg_size(x, axis);
        gap = dg_int_add(gap, dg_int_mul(dg_int_mul(n, n), dg_int_mul(n, axis < 2 ? 1 : -1)));
    }
    return dg_int_eq(gap, 0) ? dg_sin(x) : x;
}

TEST(a_branch_that_the_solver_cannot_decide_is_unproven)
{
    subject f = compile_unary(sine_at_a_sum_of_cubes,
                              OPTIONS(DIMS("x0[0]=1:", "x0[1]=1:", "x0[2]=1:"), .cover = true));
    assert_status(call(f, sample(1, 1, 1)), DG_ERROR_UNPROVEN);
    assert_contains(dg_last_error()->where, "test_computed_sizes.c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_size_computed_by_ops_is_proven_or_refuted_without_a_run),
        cmocka_unit_test(a_difference_of_bounded_indices_is_checked_unless_it_fits),
        cmocka_unit_test(a_huge_step_takes_at_most_one_element),
        cmocka_unit_test(a_branch_that_the_solver_cannot_decide_is_unproven),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
