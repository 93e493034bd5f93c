/* Translation validation is an option. The linker lets this test give the minimiser a fault. */
#include <stdlib.h>

#include "guards/minimize/minimize.h"
#include "tests/jit/harness.h"
#include "tests/jit/models.h"

static bool loses_guards;

WRAPPED(guard_set, guards_minimize, const space *dims, const guard_vec *traced)
{
    guard_set set = real_guards_minimize(dims, traced);
    if (loses_guards)
        set.kept.count = 0;
    return set;
}

static dg_status prepare_with_lost_guards(bool validate)
{
    subject f = compile_unary(branch_on_three, OPTIONS(.validate = validate));
    loses_guards = true;
    dg_status status = dg_prepare(f.function, INPUTS(sample(4)));
    loses_guards = false;
    return status;
}

TEST(it_is_on_in_every_test_and_otherwise_on_request)
{
    assert_status(prepare_with_lost_guards(false), DG_ERROR_INTERNAL);
    unsetenv("DIMGUARD_VALIDATE");
    assert_ok(prepare_with_lost_guards(false));
    assert_status(prepare_with_lost_guards(true), DG_ERROR_INTERNAL);
    assert_contains(dg_last_error()->message, "translation validation failed");
}

/* All that the error of the second call says, after a first call of 8 elements. */
static const char *mistake(dg_tensor *(*body)(dg_tensor *), const dg_options *options, int64_t size)
{
    subject f = compile_unary(body, options);
    (void)call(f, sample(8));
    assert_int_not_equal(call(f, sample(size)), DG_OK);
    const dg_error *error = dg_last_error();
    return arena_format(scratch(), "%s: %s; %s; %s", dg_status_name(error->kind), error->message,
                        counterexample(), fix());
}

TEST(it_never_changes_the_error_of_a_mistake)
{
    unsetenv("DIMGUARD_VALIDATE");
    const struct {
        dg_tensor *(*body)(dg_tensor *);
        dg_options *options;
        int64_t size;
        const char *kind;
    } cases[] = {
        {branch_on_three, OPTIONS(DIMS("x0[0]=2:9")), 4, "constraint_violation:"},
        {branch_on_three, OPTIONS(DIMS("x0[0]=4:9")), 3, "constraint_violation:"},
        {branch_on_three, OPTIONS(DIMS("x0[0]=dynamic")), 3, "constraint_violation:"},
        {branch_on_three, OPTIONS(.max_variants = 1), 3, "variant_limit:"},
        {branch_on_three, OPTIONS(.no_recompile = true), 3, "recompile:"},
        {rows_of_four, OPTIONS(.policy = DG_POLICY_DYNAMIC), 5, "shape:"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *plain = mistake(cases[i].body, cases[i].options, cases[i].size);
        assert_contains(plain, cases[i].kind);
        cases[i].options->validate = true;
        assert_string_equal(mistake(cases[i].body, cases[i].options, cases[i].size), plain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_on_in_every_test_and_otherwise_on_request),
        cmocka_unit_test(it_never_changes_the_error_of_a_mistake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
