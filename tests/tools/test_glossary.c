#include "base/error.h"
#include "base/text.h"
#include "tests/support/testing.h"
#include "tools/formats/glossary.h"
#include "tools/formats/readable.h"

#define CLAMP "max(min(sequence, 512) - past, 0)"

static const char *explained(glossary *names, const char *words)
{
    const char *shortened = glossary_shorten(names, words);
    string_vec parts = glossary_definitions(names);
    return format("%s%s%s", shortened, parts.count ? "; " : "",
                  join(parts.items, parts.count, "; "));
}

static const char *steps(int count)
{
    text sum = {.owner = scratch()};
    for (int i = 1; i <= count; i++)
        text_format(&sum, "%s(n >= %d)", i > 1 ? " + " : "", i * i);
    return text_string(&sum);
}

TEST(short_expressions_and_prose_stay_as_they_are)
{
    const char *kept[] = {
        "",
        "to broadcast [b, " CLAMP "] with [b, n] (as `a``b` does), n == 1 or n == m",
        "((( min(a, max(`open",
        "assumed as 2* " CLAMP " + " CLAMP " + " CLAMP,
    };
    for (int i = 0; i < COUNT_OF(kept); i++)
        assert_string_equal(explained(&(glossary){0}, kept[i]), kept[i]);
}

TEST(a_repeated_part_is_named_once_for_a_whole_report)
{
    glossary names = {0};
    assert_string_equal(explained(&names, "sizes [b, " CLAMP " * " CLAMP " + batch_size] differ"),
                        "sizes [b, $1 * $1 + batch_size] differ; $1 = " CLAMP);
    assert_string_equal(explained(&names, "Add(y): " CLAMP " is false"), "Add(y): $1 is false");
}

TEST(parts_that_the_text_names_keep_their_precedence)
{
    assert_string_equal(explained(&(glossary){0}, "(_1 := a - b, max(_1, 0))[-1]"),
                        "max(a - b, 0)");
    assert_string_equal(
        explained(&(glossary){0},
                  "(_1 := a + b, _2 := min(sequence_length, _1 * 1000), _1 * _2 == _2 - 1)[-1]"),
        "(a + b) * $1 == $1 - 1; $1 = min(sequence_length, (a + b) * 1000)");
    assert_string_equal(explained(&(glossary){0}, "(_1 := a + b, _1 * _1)[-1]"),
                        "(a + b) * (a + b)");
}

TEST(a_table_shows_how_it_starts)
{
    assert_string_equal(explained(&(glossary){0}, format("%s <= m", steps(300))),
                        "$1 <= m; $1 = (n >= 1) + (n >= 4) + ... (300 terms in n)");
    assert_string_equal(explained(&(glossary){.is_unabridged = true}, steps(300)), steps(300));
}

TEST(a_deep_chain_takes_a_few_lines)
{
    text chain = {.owner = scratch()};
    text_add(&chain, "(_0 := n");
    for (int i = 0; i < 5000; i++)
        text_format(&chain, ", _%d := max(min(_%d, m) - 1, _%d // 2)", i + 1, i, i);
    text_add(&chain, ", _5000)[-1]");
    glossary names = {0};
    assert_string_equal(glossary_shorten(&names, text_string(&chain)),
                        "max(min($1, m) - 1, $1 // 2)");
    string_vec parts = glossary_definitions(&names);
    assert_int_equal(parts.count, 13);
    assert_string_equal(parts.items[12], "$13 = ... (an expression in n, m)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_expressions_and_prose_stay_as_they_are),
        cmocka_unit_test(a_repeated_part_is_named_once_for_a_whole_report),
        cmocka_unit_test(parts_that_the_text_names_keep_their_precedence),
        cmocka_unit_test(a_table_shows_how_it_starts),
        cmocka_unit_test(a_deep_chain_takes_a_few_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
