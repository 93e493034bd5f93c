#include "tests/support/files.h"
#include "tests/support/testing.h"
#include "tools/io/shapes_file.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static const char *const dims[] = {"batch_size", "seq"};
static const int64_t no_defaults[] = {NO_DEFAULT_SIZE, NO_DEFAULT_SIZE};
static const shape_columns columns = {2, dims, .defaults = no_defaults};

static shapes_file read_log(const char *bytes, size_t size, const shape_columns *wanted)
{
    return shapes_file_read(scratch(), temporary_file("log", bytes, size), wanted);
}

static void expect_clean_result(const char *bytes, size_t size)
{
    shapes_file log = read_log(bytes, size, &columns);
    const int64_t wanted[] = {2, 9, 3, 1024};
    if (log.sizes.count != 4 || memcmp(log.sizes.items, wanted, sizeof wanted) != 0)
        fail_msg("misread: %s", bytes);
}

TEST(reads_files_as_people_save_them)
{
    const char *const logs[] = {
        "batch_size,seq\n2,9\n3,1024\n",
        "batch_size,seq\n2,9\n3,1024",
        "\357\273\277batch_size,seq\r\n2,9\r\n3,1024\r\n",
        "batch_size,seq\r2,9\r3,1024\r",
        "sep=;\nbatch_size;seq\n2,0;9,0\n3;1024\n",
        "batch_size\tseq\n2\t9\n3\t1024\n",
        "Sizes by batch_size and seq\nexported 2024-01-02,\n\nbatch_size,seq\n2,9\n3,1024\n",
        "batch_size,seq,,\n\n2,9,,\n,,,\n  \n3,1024,,late\n\n",
        ",time,seq,note,batch_size\n0,1.5,9,\"a, \"\"b\"\"\nc\",2\n1,2.5,1024,,3\n",
        " Batch Size , SEQ \n 2 , 9 \n3,\302\2401024\n",
        "\"batch_size\",\"seq\"\n\"2\",\"9\"\n\"3\",\"1024\"\n",
        "batch_size,seq\n2.0,9.00\n+3,1024.0\n",
        "# batch_size seq\n2.000000e+00 9.000000e+00\n3.000000e+00   1.024000e+03\n",
        "```csv\nbatch_size,seq\n2,9\n3,1024\n```\n",
        "// exported\n{\"batch_size\": 2, \"seq\": 9}\n{\"batch_size\": 3, \"seq\": 1024}",
        "# batch_size,seq\n2,9\n# later\n3,1024\n",
        "batch_size,seq\n2,9\nseq,batch_size\n1024,3\n",
        "| batch_size | seq |\n|---|---|\n| 2 | 9 |\n| 3 | 1024 |\n",
        "\"Bert\" sizes\nnote,batch_size,seq\n5\" disk,2,9\n{\"a\": 1},3,1024\n",
        "a batch_size seq\n  \"\" 2  9 \n\"x y\"  3 1024\n",
        "batch_size,seq\n\" 2\", \"9 \"\n\357\273\277batch_size,seq\n3,1024\342\200\213\n\032",
        "id,batch_size,seq,caf\xe9\n#1,2,9,x\n#2,3,1024,y\n",
        "{\"batch_size\": 2, \"seq\": 9}\n\n{\"seq\": 1024.0, \"Batch Size\": \"3\",\"at\":[1]}",
        "[\n {\"batch_size\": 2,\n  \"seq\": 9},\n {\"batch_size\": 3, \"seq\": 1024}\n]\n",
    };
    for (int i = 0; i < COUNT_OF(logs); i++)
        expect_clean_result(logs[i], strlen(logs[i]));
}

TEST(reads_utf16_and_utf32_by_their_byte_order_mark_alone)
{
    const char *plain = "batch_size\tseq\r\n2\t9\r\n3\t1024\r\n";
    for (int form = 0; form < 4; form++) {
        size_t width = form & 1 ? 4 : 2;
        size_t low = form & 2 ? width - 1 : 0;
        char wide[256] = {0};
        wide[low] = '\xff';
        wide[low ? low - 1 : 1] = '\xfe';
        for (size_t i = 0; plain[i]; i++)
            wide[(i + 1) * width + low] = plain[i];
        size_t size = (strlen(plain) + 1) * width;
        expect_clean_result(wide, size);

        assert_raises(DG_ERROR_DAMAGED, read_log(wide + width, size - width, &columns));
        assert_contains(dg_last_error()->message, "without a byte order mark");
        assert_raises(DG_ERROR_DAMAGED, read_log(wide, size - 1, &columns));
        assert_contains(dg_last_error()->message,
                        width == 2 ? "not valid UTF-16" : "not valid UTF-32");
    }
}

TEST(a_name_beyond_ascii_needs_a_unicode_encoding)
{
    const shape_columns wanted = {1, (const char *[]){"\303\251"}, .defaults = no_defaults};
    assert_int_equal(read_log(BYTES("\303\251\n7\n"), &wanted).sizes.items[0], 7);
    assert_int_equal(read_log(BYTES("\377\376\351\0\n\0007\0"), &wanted).sizes.items[0], 7);
    assert_raises(DG_ERROR_DAMAGED, read_log(BYTES("\351\n7\n"), &wanted));
    assert_contains(dg_last_error()->message, "not UTF-8");
}

TEST(names_the_row_and_the_cause_of_what_it_refuses)
{
    const char *const cases[][2] = {
        {"batch_size,seq\n2,9\n\n3,5.5\n", "row 4: seq is '5.5', which is not a whole number"},
        {"batch_size,seq\n-2,9\n", "row 2: batch_size is '-2'"},
        {"batch_size,seq\n2,\n", "row 2: seq has no value"},
        {"batch_size,seq\n2,1.024\n", "decimal point or a thousands separator"},
        {"batch_size;seq\n2;1,000\n", "decimal point or a thousands separator"},
        {"batch_size,seq\n2,1,024\n", "row 2: it has 3 cells and the header has 2"},
        {"batch_size,seq\n2,1.02E+03\n", "may have been rounded"},
        {"batch_size,seq\n2,9223372036854775808\n", "does not fit 64 bits"},
        {"day,batch_size,seq\n1,2,9\nTotal,2,9\n", "row 3: 'Total' looks like a sum"},
        {"batch_size,seq\n#N/A,\n", "row 2: batch_size is '#N/A'"},
        {"batch_size,seq,note\n2,9,\"open\n3,4,x\n", "row 2: a quote opens"},
        {"batch_size,seq,note\n2,9,\"a\" b\n3,4,\"x\"\n", "row 2: a quote opens"},
        {"batch_size,seq,note\n2,9,\"a\n3,4,\"x\"\n", "row 2: a quote opens"},
        {"batch_size,seq,note\n2,9,\"a\nb\"\n3,x\n", "row 4: seq is 'x'"},
        {"batch_size,seq\n2,\2409\n", "not UTF-8"},
        {"title\nbatch_size,length\n2,9\n",
         "row 2: the dim seq is missing; the row has batch_size"},
        {"2,9\n3,4\n", "row 1: the dim batch_size is missing"},
        {"batch_size,seq,seq\n2,9,8\n", "which column is seq"},
        {"batch_size,Seq,SEQ\n2,9,8\n", "which column is seq"},
        {"batch_size,seq\n", "holds no calls"},
        {"", "holds no calls"},
        {"{\"batch_size\": 2, \"seq\": 9}\n{\"batch_size\": 2}\n", "row 2: the dim seq is missing"},
        {"{\"batch_size\": 2, \"seq\": 9}\n{\"batch_size\": 2,\n", "row 2: this is not JSON"},
        {"{\"batch_size\": 2, \"seq\": 9, \"seq\": 8}\n", "duplicate"},
        {"{\"batch_size\": true, \"seq\": 9}\n", "batch_size is 'true'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_raises(DG_ERROR_DAMAGED, read_log(cases[i][0], strlen(cases[i][0]), &columns));
        assert_contains(dg_last_error()->message, cases[i][1]);
    }
    assert_raises(DG_ERROR_DAMAGED, read_log(BYTES("PK\3\4\24\0\0\0"), &columns));
    assert_contains(dg_last_error()->message, "not text");
}

TEST(tells_apart_dims_that_differ_only_in_case)
{
    const shape_columns wanted = {2, (const char *[]){"N", "n"}, .defaults = no_defaults};
    shapes_file log = read_log(BYTES("n,N\n1,2\n"), &wanted);
    assert_int_equal(log.sizes.items[0], 2);
    assert_int_equal(log.sizes.items[1], 1);
    assert_raises(DG_ERROR_DAMAGED, read_log(BYTES("n\n1\n"), &wanted));
}

TEST(fills_in_defaults_and_keeps_each_row_number)
{
    const shape_columns wanted = {2, dims, .defaults = (const int64_t[]){7, NO_DEFAULT_SIZE}};
    shapes_file log = read_log(BYTES("title\nseq\n9\n\n4\n"), &wanted);
    assert_memory_equal(log.sizes.items, ((int64_t[]){7, 9, 7, 4}), 4 * sizeof(int64_t));
    assert_memory_equal(log.line_numbers.items, ((int[]){3, 5}), 2 * sizeof(int));
}

TEST(reads_back_what_it_writes_whatever_the_names)
{
    const char *names[] = {"a, \"b\"", "x[0]"};
    const int64_t sizes[] = {0, 5, INT64_MAX, 1};
    const char *path = temporary_file("log.csv", "", 0);
    shapes_file_write(path, names, 2, sizes, 2);
    shapes_file log =
        shapes_file_read(scratch(), path, &(shape_columns){2, names, .defaults = no_defaults});
    assert_int_equal(log.line_numbers.count, 2);
    assert_memory_equal(log.sizes.items, sizes, sizeof sizes);
}

static bool is_read_or_refused(const char *path)
{
    CATCH(frame)
        return error_status() == DG_ERROR_DAMAGED;
    shapes_file log = shapes_file_read(scratch(), path, &columns);
    return log.sizes.count == 2 * log.line_numbers.count;
}

TEST(damaged_files_are_read_or_refused)
{
    const char *seeds[] = {"t\nbatch_size,seq,x\n2,9.0,\"a\"\n3,1e3,\n",
                           "{\"batch_size\": 2, \"seq\": 9}\n[{\"batch_size\": 2, \"seq\": 9}]"};
    const char letters[] = "\0\n\r\t ,;\"#{}[]e.0\xff\xfe\xd8\xc3";
    rng random = {1};
    for (int trial = 0; trial < 600; trial++) {
        char *bytes = arena_strdup(scratch(), seeds[trial % 2]);
        int64_t size = rng_between(&random, 1, (int64_t)strlen(bytes));
        for (int change = 0; change < 3; change++)
            bytes[rng_between(&random, 0, size - 1)] =
                letters[rng_between(&random, 0, sizeof letters - 2)];
        assert_true(is_read_or_refused(temporary_file("log", bytes, (size_t)size)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_files_as_people_save_them),
        cmocka_unit_test(reads_utf16_and_utf32_by_their_byte_order_mark_alone),
        cmocka_unit_test(a_name_beyond_ascii_needs_a_unicode_encoding),
        cmocka_unit_test(names_the_row_and_the_cause_of_what_it_refuses),
        cmocka_unit_test(tells_apart_dims_that_differ_only_in_case),
        cmocka_unit_test(fills_in_defaults_and_keeps_each_row_number),
        cmocka_unit_test(reads_back_what_it_writes_whatever_the_names),
        cmocka_unit_test(damaged_files_are_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
