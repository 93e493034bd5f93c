#include "tools/io/shapes_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/file_kind.h"
#include "base/memory.h"
#include "base/text.h"
#include "tools/io/shapes_file/reader.h"
#include "tools/io/unicode.h"

/* Line endings, and characters that look like a space or are invisible, in UTF-8. */
static const char *const replacements[][2] = {
    {"\r\n", "\n"},        {"\r", "\n"},         {"\xc2\xa0", " "}, /* No-break spaces. */
    {"\xe2\x80\xaf", " "}, {"\xef\xbb\xbf", ""}, /* A byte order mark, also where files were
                                                    concatenated. */
    {"\xe2\x80\x8b", ""},                        /* Zero-width characters and direction marks. */
    {"\xe2\x80\x8c", ""},  {"\xe2\x80\x8d", ""}, {"\xe2\x80\x8e", ""},
    {"\xe2\x80\x8f", ""},  {"\x1a", ""}, /* Ctrl-Z, which Windows's `copy` appends. */
};

/* Works in place, since no replacement is longer than what it replaces. */
static char *normalize_whitespace(char *contents)
{
    for (int i = 0; i < COUNT_OF(replacements); i++) {
        const char *from = replacements[i][0];
        char *out = contents;
        const char *in = contents;
        for (const char *match; (match = strstr(in, from)); in = match + strlen(from)) {
            memmove(out, in, (size_t)(match - in));
            out = mempcpy(out + (match - in), replacements[i][1], strlen(replacements[i][1]));
        }
        memmove(out, in, strlen(in) + 1);
    }
    return contents;
}

shapes_file shapes_file_read(arena *owner, const char *path, const shape_columns *columns)
{
    CATCH(frame)
        raise_again();
    shapes_file_reader reader = {.owner = owner, .path = path, .wanted = columns};
    reader.normalized_dims = ARENA_ARRAY(scratch(), const char *, columns->count);
    for (int dim = 0; dim < columns->count; dim++)
        reader.normalized_dims[dim] = shapes_file_normalize_name(columns->dims[dim]);

    file_bytes bytes = file_read(scratch(), path);
    file_expect_no_lfs_pointer(bytes, path);
    const char *contents = normalize_whitespace(unicode_decode(scratch(), bytes, path));
    if (shapes_file_is_json(contents))
        shapes_file_read_json(&reader, contents);
    else if (contents[strspn(contents, " \t\n")])
        shapes_file_read_csv(&reader, contents);
    if (reader.result.line_numbers.count == 0)
        raise_error(DG_ERROR_DAMAGED, "%s holds no calls", path);
    return reader.result;
}

void shapes_file_write(const char *path, const char *const *dims, int dim_count,
                       const int64_t *sizes, int call_count)
{
    text out = {.owner = scratch()};
    for (int dim = 0; dim < dim_count; dim++)
        text_format(&out, "%s%s", csv_quote(scratch(), dims[dim]),
                    dim + 1 < dim_count ? "," : "\n");
    for (int64_t i = 0; i < (int64_t)call_count * dim_count; i++)
        text_format(&out, "%" PRId64 "%s", sizes[i], (i + 1) % dim_count ? "," : "\n");
    file_write(path, &(file_bytes){(const unsigned char *)text_string(&out), out.length}, 1);
}
