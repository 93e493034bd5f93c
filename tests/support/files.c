#include "tests/support/files.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/file.h"

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

static void remove_folder(void *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *temporary_folder(void)
{
    const char *parent = getenv("TMPDIR");
    char *path = arena_format(scratch(), "%s/dimguard-XXXXXX", parent ? parent : "/tmp");
    ENSURE(mkdtemp(path));
    arena_defer(scratch(), remove_folder, path);
    return path;
}

const char *temporary_file(const char *name, const void *bytes, size_t size)
{
    const char *path = arena_format(scratch(), "%s/%s", temporary_folder(), name);
    file_write(path, &(file_bytes){bytes, size}, 1);
    return path;
}

const char *file_contents(const char *path)
{
    file_bytes bytes = file_map(scratch(), path);
    return arena_strndup(scratch(), (const char *)bytes.data, bytes.size);
}
