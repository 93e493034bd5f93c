#include "frontend/onnx/external.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file_kind.h"

void external_parse_entry(wire_message message, external_ref *ref)
{
    wire_entry entry = wire_parse_entry(message);
    if (strcmp(entry.key, "location") == 0)
        ref->location = entry.value;
    else if (strcmp(entry.key, "offset") == 0)
        ref->offset = entry.value;
    else if (strcmp(entry.key, "length") == 0)
        ref->length = entry.value;
}

static bool is_lexically_inside(const char *location)
{
    return *location != '\0' && *location != '/' &&
           !strstr(arena_format(scratch(), "/%s/", location), "/../");
}

/* The folder part of the path: empty, or ending in a slash. */
static const char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return arena_strndup(scratch(), path, slash ? (size_t)(slash + 1 - path) : 0);
}

/* The path with all symbolic links resolved. NULL, with errno set, if that fails. */
static const char *real_path(const char *path)
{
    char real[PATH_MAX];
    return arena_strdup(scratch(), realpath(path, real));
}

static bool lies_under(const char *real, const char *folder)
{
    folder = real_path(*folder ? folder : ".");
    size_t length = folder ? strlen(folder) : 0;
    return folder && strncmp(real, folder, length) == 0 && (length == 1 || real[length] == '/');
}

/* Whether the resolved path is in the same store as the resolved model. In the Hugging Face cache
 * the model is a symbolic link too. The real files are in CACHE/REPOSITORY/blobs, or in
 * CACHE/blobs/PREFIX if repositories may share them. */
static bool lies_with_real_model(const char *real, const char *model)
{
    const char *real_model = real_path(model);
    if (!real_model)
        return false;
    const char *store = arena_format(scratch(), "%s../../blobs", folder_of(real_model));
    return lies_under(real, folder_of(real_model)) ||
           (lies_under(real, store) &&
            real_path(arena_format(scratch(), "%s/.huggingface-shared-blobs", store)));
}

/* Confines external data to the model's folder. A downloaded model could otherwise read any of the
 * user's files. */
static void expect_inside(const onnx_file *file, const char *tensor, const char *path)
{
    const char *real = real_path(path);
    struct stat status;
    if (!real || stat(real, &status) != 0)
        raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it is not a plain file", path);
    if (!lies_under(real, folder_of(file->path)) && !lies_with_real_model(real, file->path))
        raise_at(NULL, DG_ERROR_UNREADABLE,
                 "the data of '%s' lies at %s, and a link leads from there out of the model's "
                 "folder, to %s; "
                 "if that file is the model's, copy it there",
                 tensor, path, real);
}

static file_bytes external_file(onnx_file *file, const char *tensor, const char *location)
{
    if (!is_lexically_inside(location))
        wire_fail(file->path, "the data of '%s' lies at '%s', which is not inside its folder",
                  tensor, location);
    void **known = map_at_string(file->arena, &file->external_files, location);
    if (!*known) {
        const char *path = arena_format(scratch(), "%s%s", folder_of(file->path), location);
        expect_inside(file, tensor, path);
        file_bytes bytes = model_files_read(file->files, file->weights_arena, path);
        file_expect_no_lfs_pointer(bytes, path);
        VEC_PUSH(file->arena, &file->external_locations, arena_strdup(file->arena, location));
        *known = ARENA_COPY(file->arena, file_bytes, &bytes, 1);
    }
    return *(const file_bytes *)*known;
}

static size_t byte_count(const onnx_file *file, const char *digits, size_t otherwise)
{
    if (!digits)
        return otherwise;
    char *end = NULL;
    errno = 0;
    long long count = strtoll(digits, &end, 10);
    if (errno != 0 || end == digits || *end != '\0' || count < 0)
        wire_fail(file->path, "'%s' is not a number of bytes", digits);
    return (size_t)count;
}

file_bytes external_data(onnx_file *file, const char *tensor, const external_ref *ref,
                         size_t wanted)
{
    file_bytes whole = external_file(file, tensor, ref->location);
    size_t offset = byte_count(file, ref->offset, 0);
    size_t length = byte_count(file, ref->length, 0);
    if (length == 0)
        length = wanted;
    if (offset > whole.size || length > whole.size - offset)
        wire_fail(file->path, "its external data %s ends before '%s' does", ref->location, tensor);
    return (file_bytes){whole.data + offset, length};
}
