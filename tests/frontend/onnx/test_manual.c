/* The manual's table of ops is the importer's. UPDATE_GOLDEN=1 rewrites it. */
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "frontend/onnx/families.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

#define DOCS_FOLDER TESTS_FOLDER "/../docs"
#define TABLE_HEAD "| Family | Ops |\n| --- | --- |\n"

static int compare_cells(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_row(text *table, const onnx_family *family)
{
    string_vec cells = {0};
    for (const onnx_op *op = family->ops; op->name; op++) {
        const char *colon = strrchr(op->name, ':');
        VEC_PUSH(scratch(), &cells,
                 arena_format(scratch(), "`%s`%s", colon ? colon + 1 : op->name, colon ? "†" : ""));
    }
    ENSURE(cells.items);
    qsort((void *)cells.items, (size_t)cells.count, sizeof *cells.items, compare_cells);
    text_format(table, "| %s |", family->title);
    for (int i = 0; i < cells.count; i++)
        text_format(table, " %s%s", cells.items[i], i + 1 < cells.count ? "," : " |\n");
}

TEST(the_manual_lists_exactly_the_supported_ops)
{
    const char *manual = file_contents(DOCS_FOLDER "/onnx.md");
    const char *start = strstr(manual, TABLE_HEAD);
    ENSURE(start);
    text wanted = {.owner = scratch()};
    text_add_bytes(&wanted, manual, (size_t)(start - manual));
    text_add(&wanted, TABLE_HEAD);
    for (const onnx_family *family = onnx_families; family->ops; family++)
        add_row(&wanted, family);
    text_add(&wanted, strstr(start, "\n\n") + 1);
    if (getenv("UPDATE_GOLDEN"))
        file_write_text(DOCS_FOLDER, "onnx.md", text_string(&wanted));
    assert_string_equal(file_contents(DOCS_FOLDER "/onnx.md"), text_string(&wanted));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_lists_exactly_the_supported_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
