#include "symbolic/env.h"
#include "symbolic/parse.h"
#include "symbolic/solve.h"
#include "tests/support/testing.h"

static sym_env *env;

/* Dims range from 0 up, and their examples are 6. */
static sym dim(const char *name, void *context)
{
    (void)context;
    const sym_symbol *known = sym_find_symbol(env, name);
    return known ? known->self : sym_new_backed(env, name, (sym_range){0, INT64_MAX}, 6);
}

static sym parse(const char *source)
{
    return sym_parse(source, dim, NULL);
}

static void start(void)
{
    env = sym_env_new(scratch());
}

TEST(forms_are_canonical)
{
    static const char *const cases[][2] = {
        {"(a + b) * s - b * s", "a * s"},
        {"(4 * n + 6) // 2", "2 * n + 3"},
        {"n // 2 // 3", "n // 6"},
        {"(b * s) % b", "0"},
        {"(a * s + b * s) % (a + b)", "0"},
        {"n % 12 % 4", "n % 4"},
        {"s == min(s, 512)", "s <= 512"},
        {"min(s, 512) == 1", "s == 1"},
        {"min(n, 9223372036854775807)", "n"},
        {"min(min(n, 8), 4)", "min(n, 4)"},
        {"max(max(n - 2, 0) - 2, 0)", "max(n - 4, 0)"},
        {"max(max(n - 2, 0) + 2, 0)", "max(n - 2, 0) + 2"},
        {"n // 2 <= n", "1"},
        {"not (a < b or a == 3)", "b <= a and a != 3"},
        {"1 <= n <= 5", "n >= 1 and n <= 5"},
        {"2 * n == 7", "0"},
        {"16 - a", "16 - a"},
        {"-7 // 2 + -7 % 2 * 10", "6"},
        {"x[0] + `a b` + `or`", "`x[0]` + `a b` + `or`"},
    };
    start();
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(sym_text(parse(cases[i][0])), cases[i][1]);
}

TEST(a_flat_index_splits_back_into_its_parts)
{
    start();
    sym s = parse("s");
    sym b = sym_new_index(env, "b", parse("n"));
    sym h = sym_new_index(env, "h", sym_const(12));
    sym i = sym_new_index(env, "i", s);
    sym flat = sym_add(sym_mul(sym_add(sym_scale(b, 12), h), s), i);
    assert_string_equal(sym_text(sym_mod_positive(flat, s)), "i");
    assert_string_equal(sym_text(sym_mod_positive(sym_div_positive(flat, s), sym_const(12))), "h");
    assert_string_equal(sym_text(sym_div_positive(flat, sym_scale(s, 12))), "b");
    sym joined = sym_add(sym_mul(sym_div_positive(b, s), s), sym_mod_positive(b, s));
    assert_string_equal(sym_text(sym_simplify(joined)), "b");
}

TEST(a_step_proves_divisibility)
{
    start();
    sym_assume(parse("n % 6 == 0"));
    assert_int_equal(sym_known_divisor(parse("2 * n")), 12);
    assert_string_equal(sym_text(sym_simplify(parse("3 * (n // 3)"))), "n");
}

TEST(z3_proves_what_intervals_cannot)
{
    start();
    sym_assume(parse("a <= b and b <= c"));
    assert_true(sym_prove(parse("a <= c")));
    assert_false(sym_prove(parse("a < c")));
    assert_false(sym_prove(parse("a == c")));
    assert_int_equal(sym_predicates(env)->count, 0);
}

TEST(the_verbs_record_only_what_is_not_proven)
{
    start();
    assert_false(sym_branch(parse("n == 3"), "first"));
    assert_false(sym_branch(parse("n == 3"), "again"));
    SYM_REQUIRE(parse("n <= 9"), "fits");
    assert_true(sym_branch(parse("n <= 10"), "implied"));
    assert_int_equal(sym_specialize(parse("2 * n"), "read"), 12);
    const sym_predicate_vec *predicates = sym_predicates(env);
    assert_int_equal(predicates->count, 3);
    assert_string_equal(sym_text(predicates->items[0].condition), "n != 3");
    assert_int_equal(predicates->items[1].kind, SYM_REQUIREMENT);
    assert_string_equal(sym_text(predicates->items[2].condition), "n == 6");
    assert_raises(DG_ERROR_SHAPE, SYM_REQUIRE(parse("m > 6"), "too small"));
    assert_true(sym_example_failed(env));
}

TEST(a_check_on_data_says_nothing_of_the_dims)
{
    start();
    sym n = parse("n");
    sym count = sym_new_unbacked(env, (sym_range){0, INT64_MAX});
    sym_assume(sym_le(count, n));
    assert_raises(DG_ERROR_DATA_DEPENDENT, sym_branch(parse("u0 >= 2"), "why"));
    SYM_REQUIRE(parse("u0 >= 5"), "five");
    assert_true(sym_branch(parse("u0 >= 2"), "why"));
    assert_false(sym_prove(parse("n >= 5")));
    assert_int_equal(sym_predicates(env)->items[0].kind, SYM_ASSERTION);
}

TEST(a_hard_question_ends_as_unknown)
{
    start();
    sym cubes = parse("a >= 1 and b >= 1 and a * a * a + b * b * b == c * c * c");
    assert_int_equal(sym_solve(cubes, NULL), SYM_UNKNOWN);
    assert_false(sym_prove(sym_not(cubes)));
}

TEST(an_overflow_is_never_a_value)
{
    start();
    int64_t value = 0;
    assert_false(sym_evaluate(parse("a * a"), (int64_t[]){INT64_MAX / 2}, &value));
    assert_raises(DG_ERROR_OVERFLOW, parse("4611686018427387904 * 4 * a"));
}

TEST(malformed_text_is_pointed_at)
{
    static const char *const cases[][2] = {
        {"a + * b", "column 5"}, {"a = 3", "'=='"},        {"a / 2", "'//'"},
        {"(a + 1", "column 7"},  {"a b", "column 3"},      {"abs(a)", "min and max"},
        {"`a", "never closed"},  {"a % 0", "by zero"},     {"1.5 < a", "whole number"},
        {"", "column 1"},        {"a and or", "column 7"}, {"99999999999999999999", "64 bits"},
    };
    start();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_raises(DG_ERROR_DECLARATION, parse(cases[i][0]));
        assert_contains(dg_last_error()->message, cases[i][1]);
    }
}

TEST(a_search_for_the_least_ends_though_the_solver_gives_up_just_below)
{
    start();
    sym least = parse("a");
    sym hard =
        parse("a == 2 or a >= 1 and b >= 1 and a * a * a + b * b * b * b * b == c * c * c * c * c");
    int64_t bound = 0;
    assert_int_equal(sym_minimum(hard, least, &bound), SYM_UNKNOWN);
    assert_in_range(bound, 0, 1);
}

TEST(what_should_be_implied_is_proven_required_or_asserted)
{
    start();
    SYM_REQUIRE(parse("n <= 9"), "fits");
    sym_expect_implied();
    SYM_REQUIRE(parse("n * n <= 81"), "follows");
    SYM_REQUIRE(parse("n <= 8"), "does not follow");
    SYM_REQUIRE(parse("a < 1 or b < 1 or a * a * a + b * b * b != c * c * c"), "is too hard");
    const sym_predicate_vec *predicates = sym_predicates(env);
    assert_int_equal(predicates->count, 3);
    assert_int_equal(predicates->items[1].kind, SYM_REQUIREMENT);
    assert_int_equal(predicates->items[2].kind, SYM_ASSERTION);
}

TEST(a_proof_follows_a_chain_of_facts_among_many_others)
{
    start();
    sym chain[3];
    for (int i = 0; i < 300; i++) {
        sym count = sym_new_unbacked(env, (sym_range){0, INT64_MAX});
        sym_assume(sym_ne(sym_mod(count, sym_const(7)), sym_const(3)));
        chain[i / 100] = count;
    }
    sym_assume(sym_lt(chain[0], chain[1]));
    sym_assume(sym_lt(chain[1], chain[2]));
    assert_true(sym_prove(sym_lt(sym_offset(chain[0], 1), chain[2])));
    assert_false(sym_prove(sym_lt(sym_offset(chain[0], 2), chain[2])));
}

TEST(borrowed_indices_repeat_only_after_they_are_returned)
{
    start();
    sym first = sym_borrow_index(env, "i", sym_const(8));
    sym second = sym_borrow_index(env, "i", sym_const(8));
    assert_false(sym_same(first, second));
    sym_return_indices(env);
    assert_true(sym_same(sym_borrow_index(env, "i", sym_const(8)), first));
    assert_int_equal(sym_range_of(sym_borrow_index(env, "i", sym_const(9))).max, 8);
    assert_false(sym_same(sym_borrow_index(env, "i", sym_const(8)), second));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forms_are_canonical),
        cmocka_unit_test(a_flat_index_splits_back_into_its_parts),
        cmocka_unit_test(a_step_proves_divisibility),
        cmocka_unit_test(z3_proves_what_intervals_cannot),
        cmocka_unit_test(the_verbs_record_only_what_is_not_proven),
        cmocka_unit_test(a_check_on_data_says_nothing_of_the_dims),
        cmocka_unit_test(a_hard_question_ends_as_unknown),
        cmocka_unit_test(an_overflow_is_never_a_value),
        cmocka_unit_test(malformed_text_is_pointed_at),
        cmocka_unit_test(a_search_for_the_least_ends_though_the_solver_gives_up_just_below),
        cmocka_unit_test(what_should_be_implied_is_proven_required_or_asserted),
        cmocka_unit_test(a_proof_follows_a_chain_of_facts_among_many_others),
        cmocka_unit_test(borrowed_indices_repeat_only_after_they_are_returned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
