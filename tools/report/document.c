#include "tools/report/document.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/options.h"
#include "frontend/tensor/tensor.h"

dg_report_options report_options_read(const dg_report_options *given)
{
    dg_report_options options;
    options_read(&options, sizeof options, given, "dg_report_options");
    return options;
}

bool is_json_format(dg_format chosen)
{
    if (chosen != DG_FORMAT_TEXT && chosen != DG_FORMAT_JSON)
        raise_error(DG_ERROR_ARGUMENT, "this report comes only as text or JSON");
    return chosen == DG_FORMAT_JSON;
}

dg_status return_document(const char *document, const char **out)
{
    EXPECT_NOT_NULL(out);
    *out = arena_strdup(scope_arena(), document);
    return DG_OK;
}

dg_status dg_report_save(const char *document, const char *path)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(document);
    EXPECT_NOT_NULL(path);
    const char *slash = strrchr(path, '/');
    if (slash && slash != path)
        file_make_folders(arena_strndup(scratch(), path, (size_t)(slash - path)));
    file_write(path, &(file_bytes){(const unsigned char *)document, strlen(document)}, 1);
    return DG_OK;
}
