#include "tools/io/shape_log.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "base/file_kind.h"
#include "base/text.h"
#include "tools/io/shape_log/reader.h"
#include "tools/io/unicode.h"

shape_log shape_log_read(arena *owner, const char *path, const shape_columns *columns)
{
    CATCH(frame)
        raise_again();
    log_reader reader = {.owner = owner, .path = path, .wanted = columns};
    reader.loose_dims = ARENA_ARRAY(scratch(), const char *, columns->count);
    for (int dim = 0; dim < columns->count; dim++)
        reader.loose_dims[dim] = log_loose_name(columns->dims[dim]);

    file_bytes bytes = file_read(scratch(), path);
    file_expect_no_pointer(bytes, path);
    const char *contents = unicode_decode(scratch(), bytes, path);
    if (log_is_json(contents))
        log_read_json(&reader, contents);
    else if (contents[strspn(contents, " \t\n")])
        log_read_csv(&reader, contents);
    if (reader.log.rows.count == 0)
        raise_error(DG_ERROR_DAMAGED, "%s holds no calls", path);
    return reader.log;
}

void shape_log_write(const char *path, const char *const *dims, int dim_count, const int64_t *sizes,
                     int call_count)
{
    text out = {.owner = scratch()};
    for (int dim = 0; dim < dim_count; dim++)
        text_format(&out, "%s%s", csv_quote(scratch(), dims[dim]),
                    dim + 1 < dim_count ? "," : "\n");
    for (int64_t i = 0; i < (int64_t)call_count * dim_count; i++)
        text_format(&out, "%" PRId64 "%s", sizes[i], (i + 1) % dim_count ? "," : "\n");
    file_write(path, &(file_bytes){(const unsigned char *)text_string(&out), out.length}, 1);
}
