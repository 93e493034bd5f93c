/* Programs that were built against older or newer headers than the library. */
#include "tests/jit/harness.h"

static dg_tensor *by_size(dg_tensor *x)
{
    return dg_int_eq(dg_size(x, 0), 3) ? dg_sin(x) : dg_cos(x);
}

TEST(fields_past_an_older_struct_keep_their_defaults)
{
    dg_options options = *OPTIONS(DIMS("x0[0]=2:5"), .cover = true);
    assert_ok(call(compile_unary(by_size, &options), sample(4)));
    options.size = offsetof(dg_options, cover);
    assert_status(call(compile_unary(by_size, &options), sample(4)), DG_ERROR_CONSTRAINT_VIOLATION);
}

TEST(a_newer_option_is_refused_only_if_it_is_set)
{
    struct {
        dg_options known;
        int64_t newer;
    } options = {{.size = sizeof options}, 0};
    subject f = compile_unary(by_size, &options.known);
    assert_ptr_equal(dg_function_model(f.function), f.model);
    options.newer = 1;
    dg_function *refused = NULL;
    assert_status(dg_compile(f.model, &options.known, &refused), DG_ERROR_UNSUPPORTED);
    assert_contains(dg_last_error()->message, dg_version());
}

TEST(statistics_fill_only_what_both_sides_know)
{
    subject f = compile_unary(by_size, NULL);
    assert_ok(call(f, sample(4)));
    dg_stats older = {.size = offsetof(dg_stats, calls), .calls = -1};
    assert_ok(dg_function_stats(f.function, &older));
    assert_int_equal(older.compiles, 1);
    assert_int_equal(older.calls, -1);

    struct {
        dg_stats known;
        int64_t newer;
    } stats = {{.size = sizeof stats}, -1};
    assert_ok(dg_function_stats(f.function, &stats.known));
    assert_int_equal(stats.known.calls, 1);
    assert_int_equal(stats.newer, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_past_an_older_struct_keep_their_defaults),
        cmocka_unit_test(a_newer_option_is_refused_only_if_it_is_set),
        cmocka_unit_test(statistics_fill_only_what_both_sides_know),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
