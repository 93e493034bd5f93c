/* What a function tells of its dims and their bounds. */
#include "tests/jit/harness.h"
#include "tests/jit/models.h"

static subject declared(void)
{
    dg_model *model = model_of(joined, 2, NULL);
    assert_ok(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "free, set, step"));
    assert_ok(dg_model_describe_input(model, 1, "z", DG_FLOAT32, "derived, set, step"));
    return compile_model(model, OPTIONS(DIMS("step=2:9:3", "set=4,1", "derived=2*step+1")));
}

TEST(declared_dims_come_first_with_the_sizes_of_the_inputs)
{
    const dg_dim_sizes *dims = NULL;
    assert_ok(
        dg_function_dims(declared().function, INPUTS(sample(3, 4, 2), sample(5, 4, 2)), &dims));
    const char *names[] = {"step", "set", "derived", "free"};
    assert_int_equal(dims->count, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(dims->dims[i], names[i]);
    assert_memory_equal(dims->sizes, ((int64_t[]){2, 4, 5, 3}), sizeof(int64_t[4]));
}

TEST(each_kind_of_dim_has_its_bounds)
{
    static const struct {
        const char *name;
        dg_dim_bounds wanted;
    } cases[] = {{"free", {0, DG_UNBOUNDED, 1, 0, NULL}},
                 {"step", {2, 9, 3, 0, NULL}},
                 {"set", {1, 4, 1, 2, NULL}},
                 {"derived", {5, 17, 1, 0, NULL}}};
    subject f = declared();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const dg_dim_bounds *bounds = NULL;
        assert_ok(dg_function_bounds(f.function, cases[i].name, &bounds));
        assert_int_equal(bounds->min, cases[i].wanted.min);
        assert_int_equal(bounds->max, cases[i].wanted.max);
        assert_int_equal(bounds->step, cases[i].wanted.step);
        assert_int_equal(bounds->size_count, cases[i].wanted.size_count);
    }
}

TEST(a_relation_is_judged_only_if_all_its_dims_are_given)
{
    dg_function *function = declared().function;
    const char *const *dims = WORDS("derived", "step");
    assert_ok(dg_function_admits(function, &(dg_dim_sizes){2, dims, (int64_t[]){11, 5}}));
    assert_ok(dg_function_admits(function, &(dg_dim_sizes){1, dims, (int64_t[]){11}}));
    assert_status(dg_function_admits(function, &(dg_dim_sizes){2, dims, (int64_t[]){11, 8}}),
                  DG_ERROR_CONSTRAINT_VIOLATION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declared_dims_come_first_with_the_sizes_of_the_inputs),
        cmocka_unit_test(each_kind_of_dim_has_its_bounds),
        cmocka_unit_test(a_relation_is_judged_only_if_all_its_dims_are_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
