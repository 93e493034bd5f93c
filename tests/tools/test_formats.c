#include "base/error.h"
#include "tests/support/testing.h"
#include "tools/formats/escape.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/formats/table.h"
#include "tools/replay/timing.h"
#include "tools/report/html/chart.h"

TEST(figures_have_three_digits_and_a_unit)
{
    assert_string_equal(format_seconds(0), "0 s");
    assert_string_equal(format_seconds(9.5e-9), "9.50 ns");
    assert_string_equal(format_seconds(0.01234), "12.3 ms");
    assert_string_equal(format_seconds(0.99999), "1.00 s");
    assert_string_equal(format_seconds(4000), "4000 s");
    assert_string_equal(format_bytes(-1), "unbounded");
    assert_string_equal(format_bytes(1023), "1023 B");
    assert_string_equal(format_bytes(3 << 19), "1.50 MiB");
    assert_string_equal(format_bytes(INT64_MAX), "8.00 EiB");
}

TEST(percentiles_are_by_nearest_rank)
{
    double values[200];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = 200 - i;
    assert_true(percentile(values, 200, 50) == 100);
    assert_true(percentile(values, 200, 99) == 198);
    assert_true(percentile(values, 200, 100) == 200);
    assert_true(percentile(values, 3, 99) == 3);
    assert_true(median(values, 3) == 2);
    assert_true(median(values, 4) == 2.5);
}

TEST(names_stay_text_in_every_format)
{
    const char *name = "é<b>&\033[2J\n\377\302\233";
    assert_string_equal(printable(name), "é<b>&\\x1b[2J\\x0a\\xff\\xc2\\x9b");
    assert_string_equal(html_escape("<b a='\"'>&"), "&lt;b a=&#39;&#34;&#39;&gt;&#38;");
    assert_string_equal(format_command_line((const char *[]){"n=1:4", "it's $x", "\\'\n", ""}, 4),
                        "n=1:4 'it'\\''s $x' $'\\\\\\'\\x0a' ''");
    json_t *document = document_new();
    put_sizes(document, "dims", &(dg_dim_sizes){1, &name, (int64_t[]){7}});
    assert_string_equal(document_text(document),
                        "{\"dims\": {\"\\u00E9<b>&\\u001B[2J\\n\\uFFFD\\u009B\": 7}}\n");
}

TEST(tables_align_by_characters)
{
    table rows = {.columns = "prp", .footnote = "and more"};
    TABLE_ROW(&rows, "a", "1.00 µs", "a last cell widens nothing");
    TABLE_ROW(&rows, "long", "2 s", NULL);
    text out = {.owner = scratch()};
    table_write_text(&rows, " ", &out);
    assert_string_equal(text_string(&out), " a     1.00 µs  a last cell widens nothing\n"
                                           " long      2 s\n"
                                           " and more\n");
}

TEST(ticks_are_round_numbers)
{
    assert_int_equal(round_step(0, 10), 1);
    assert_int_equal(round_step(511, 12), 50);
    assert_int_equal(round_step(INT64_MAX, 8), 2000000000000000000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_have_three_digits_and_a_unit),
        cmocka_unit_test(percentiles_are_by_nearest_rank),
        cmocka_unit_test(names_stay_text_in_every_format),
        cmocka_unit_test(tables_align_by_characters),
        cmocka_unit_test(ticks_are_round_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
