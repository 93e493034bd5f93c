#include "tools/io/array_set.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <zip.h>

#include "base/error.h"
#include "base/file_kind.h"
#include "tools/io/npy.h"

#define SUFFIX ".npy"

static bool has_suffix(const char *file, const char *suffix)
{
    size_t length = strlen(file);
    return length >= strlen(suffix) && strcasecmp(file + length - strlen(suffix), suffix) == 0;
}

static void add_entry(arena *owner, array_set *set, const char *file, const char *origin,
                      int64_t member)
{
    size_t length = strlen(file) - (has_suffix(file, SUFFIX) ? strlen(SUFFIX) : 0);
    VEC_PUSH(owner, &set->entries, {arena_strndup(owner, file, length), origin, member});
}

static void close_folder(void *folder)
{
    closedir(folder);
}

static void list_folder(arena *owner, array_set *set, DIR *folder, const char *path)
{
    arena_defer(owner, close_folder, folder);
    set->is_folder = true;
    const char *slash = has_suffix(path, "/") ? "" : "/";
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        bool is_macos_metadata = strncmp(file->d_name, "._", 2) == 0;
        if (has_suffix(file->d_name, SUFFIX) && !is_macos_metadata)
            add_entry(owner, set, file->d_name,
                      arena_format(owner, "%s%s%s", path, slash, file->d_name), 0);
    }
}

static void close_archive(void *archive)
{
    zip_discard(archive);
}

static void finish_error(void *error)
{
    zip_error_fini(error);
}

static void list_archive(arena *owner, array_set *set, file_bytes bytes, const char *path)
{
    zip_error_t *error = ARENA_NEW(owner, zip_error_t);
    zip_error_init(error);
    arena_defer(owner, finish_error, error);
    zip_source_t *source = zip_source_buffer_create(bytes.data, bytes.size, 0, error);
    set->archive = source ? zip_open_from_source(source, ZIP_RDONLY, error) : NULL;
    if (!set->archive) {
        zip_source_free(source);
        raise_error(DG_ERROR_DAMAGED, "%s is cut short or not an .npz file: %s", path,
                    zip_error_strerror(error));
    }
    arena_defer(owner, close_archive, set->archive);
    for (int64_t member = 0; member < zip_get_num_entries(set->archive, 0); member++) {
        const char *file = zip_get_name(set->archive, (uint64_t)member, 0);
        if (file && has_suffix(file, ".pkl"))
            raise_error(DG_ERROR_UNSUPPORTED,
                        "%s holds pickled Python objects, which are never loaded; use numpy.savez",
                        path);
        if (file && has_suffix(file, SUFFIX))
            add_entry(owner, set, file, arena_format(owner, "%s in %s", file, path), member);
    }
}

static void open_file(arena *owner, array_set *set, const char *path)
{
    set->contents = file_read(owner, path);
    if (set->contents.size >= 2 && memcmp(set->contents.data, "PK", 2) == 0) {
        list_archive(owner, set, set->contents, path);
    } else if (has_suffix(path, SUFFIX)) {
        add_entry(owner, set, basename(path), path, 0);
    } else {
        if (!npy_has_signature(set->contents))
            file_expect_no_other_kind(set->contents, path, "an .npz or .npy file");
        raise_error(DG_ERROR_DAMAGED, "%s is not a folder, an .npz file or an .npy file", path);
    }
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const array_entry *)a)->origin, ((const array_entry *)b)->origin);
}

array_set array_set_open(arena *owner, const char *path)
{
    array_set set = {0};
    DIR *folder = opendir(path);
    if (folder) {
        list_folder(owner, &set, folder, path);
    } else if (errno != ENOTDIR) {
        raise_error(DG_ERROR_UNREADABLE, "cannot read %s: %s", path, strerror(errno));
    } else {
        open_file(owner, &set, path);
    }
    if (set.entries.count > 1)
        qsort(set.entries.items, (size_t)set.entries.count, sizeof(array_entry), compare_entries);
    return set;
}

const array_entry *array_set_find(const array_set *set, const char *name)
{
    const array_entry *found = NULL;
    for (int i = 0; i < set->entries.count; i++) {
        const array_entry *entry = &set->entries.items[i];
        if (strcmp(entry->name, name) != 0)
            continue;
        if (found)
            raise_error(DG_ERROR_DAMAGED, "both %s and %s hold the array %s", found->origin,
                        entry->origin, name);
        found = entry;
    }
    return found;
}

static void close_member(void *member)
{
    zip_fclose(member);
}

static file_bytes unpack(zip_t *archive, const array_entry *entry)
{
    zip_stat_t status;
    zip_file_t *member = NULL;
    if (zip_stat_index(archive, (uint64_t)entry->member, 0, &status) == 0)
        member = zip_fopen_index(archive, (uint64_t)entry->member, 0);
    if (!member)
        raise_error(DG_ERROR_DAMAGED, "cannot unpack %s: %s", entry->origin, zip_strerror(archive));
    arena_defer(scratch(), close_member, member);
    unsigned char *data = rt_buffer_defer(scratch(), rt_buffer_new(status.size))->data;
    unsigned char beyond = 0; /* libzip verifies the checksum only on a read past the end. */
    if (zip_fread(member, data, status.size) != (int64_t)status.size ||
        zip_fread(member, &beyond, 1) != 0)
        raise_error(DG_ERROR_DAMAGED, "%s is damaged: its bytes do not match its checksum or size",
                    entry->origin);
    return (file_bytes){data, status.size};
}

rt_tensor array_set_read(arena *owner, const array_set *set, const array_entry *entry)
{
    CATCH(frame)
        raise_again();
    file_bytes bytes = set->archive     ? unpack(set->archive, entry)
                       : set->is_folder ? file_read(scratch(), entry->origin)
                                        : set->contents;
    return npy_read(owner, bytes, entry->origin);
}
