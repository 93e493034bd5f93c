#include "frontend/onnx/external.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/error.h"

enum {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};

void external_parse_entry(wire_message message, external_place *place)
{
    const char *key = "";
    const char *value = "";
    for (wire_field field; wire_next(&message, &field);) {
        if (field.number == ENTRY_KEY)
            key = wire_string(scratch(), &field);
        else if (field.number == ENTRY_VALUE)
            value = wire_string(scratch(), &field);
    }
    if (strcmp(key, "location") == 0)
        place->location = value;
    else if (strcmp(key, "offset") == 0)
        place->offset = value;
    else if (strcmp(key, "length") == 0)
        place->length = value;
}

/* The name is judged as it is written, so that a link placed in the folder may lead anywhere. */
static bool stays_in_folder(const char *location)
{
    return *location != '\0' && *location != '/' &&
           !strstr(arena_format(scratch(), "/%s/", location), "/../");
}

static file_bytes external_file(onnx_file *file, const char *tensor, const char *location)
{
    if (!stays_in_folder(location))
        wire_fail(file->path, "the data of '%s' lies at '%s', which is not inside its folder",
                  tensor, location);
    void **known = map_at_string(file->arena, &file->external_files, location);
    if (!*known) {
        const char *slash = strrchr(file->path, '/');
        int folder_length = slash ? (int)(slash + 1 - file->path) : 0;
        const char *path = arena_format(scratch(), "%.*s%s", folder_length, file->path, location);
        struct stat status;
        if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
            raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it is not a plain file", path);
        file_bytes bytes = file_copy_or_map(file->weights_arena, path);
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

file_bytes external_data(onnx_file *file, const char *tensor, const external_place *place,
                         size_t wanted)
{
    file_bytes whole = external_file(file, tensor, place->location);
    size_t offset = byte_count(file, place->offset, 0);
    size_t length = byte_count(file, place->length, 0);
    if (length == 0)
        length = wanted;
    if (offset > whole.size || length > whole.size - offset)
        wire_fail(file->path, "its external data %s ends before '%s' does", place->location,
                  tensor);
    return (file_bytes){whole.data + offset, length};
}
